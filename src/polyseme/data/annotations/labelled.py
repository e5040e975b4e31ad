"""Tables of one or two texts and a label."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple

from polyseme.data import jsonl
from polyseme.data.annotations.exports import is_json, read_objects
from polyseme.data.annotations.records import (
    NO_LABEL,
    UNKNOWN_LAYOUT,
    Faults,
    Layout,
    Record,
    opening_lines,
)
from polyseme.data.formats import TABLE_FORMATS, detect_format
from polyseme.data.options import ReadOptions
from polyseme.data.tables import Hints, Row, Table, open_table
from polyseme.data.tables.typed import ABSENT, cell_text
from polyseme.data.texts.passage import ID_COLUMN, TEXT_COLUMNS, Content
from polyseme.data.texts.source import Source
from polyseme.errors import DataError, UsageError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn
from polyseme.files import StrPath

USUAL_TEXTS: dict[int, list[tuple[str, ...]]] = {
    1: [(name,) for name in (*TEXT_COLUMNS, "review")],
    2: [
        *(("premise", "hypothesis"), ("sentence1", "sentence2"), ("sentence_A", "sentence_B")),
        *(("text1", "text2"), ("text_a", "text_b")),
    ],
}
_USUAL_LABELS = (
    *("gold_label", "entailment_judgment", "label", "sentiment", "class", "target"),
    *("labels", "cats", "choice"),
)
_USUAL_IDS = (ID_COLUMN, "pairID", "pair_ID")
_SAMPLE_ROWS = 1000
_SEVERAL_LABELS = "this row has several labels, and the task gives one. Such rows are left out"


class _Entry(NamedTuple):
    where: str
    values: list[Any]  # one for each column
    given: dict[str, Any]  # as the file has them


def read_labelled(
    path: StrPath,
    options: ReadOptions,
    *,
    n_texts: int,
    needs_label: bool,
    trained: Layout = UNKNOWN_LAYOUT,
    leaves_out_undecided: bool = False,
    keeps_tokens: bool = False,
) -> Iterator[Record]:
    """Where labels are needed, rows without one are left out. Otherwise every row is a record.

    Args:
        leaves_out_undecided: whether SNLI's marks for pairs with no agreed label count as none.
        keeps_tokens: whether a list of tokens stays one. Otherwise it is joined by spaces.
    """
    if options.text and len(options.text) != n_texts:
        times = "once" if n_texts == 1 else "twice: for the first text, then for the second"
        raise UsageError(f"Give {argument('text')} {times}.")
    hints = Hints(
        named=[*options.text, *filter(None, [options.target])],
        usual=[*chain.from_iterable(USUAL_TEXTS[n_texts]), *_USUAL_LABELS, *trained.names()],
        is_likely=needs_label and not trained.width,
        keeps_empty_rows=not needs_label,
    )
    faults = Faults()
    with ExitStack() as stack:
        if is_json(path, options):
            table, entries = _json_entries(path, options, faults if needs_label else None)
        else:
            table = stack.enter_context(open_table(path, options, hints))
            entries = _table_entries(table)
        if sample := list(islice(entries, _SAMPLE_ROWS)):
            columns = _Columns(table, sample, options, trained, n_texts, needs_label)
            layout, id_at = columns.layout(), _find_usual(table, _USUAL_IDS)
            undecided = columns.undecided() if leaves_out_undecided else None
        for where, values, given in chain(sample, entries):
            texts = tuple(_content(table, values, at, where, keeps_tokens) for at in columns.texts)
            labels = [None] if columns.label is None else _labels(values[columns.label])
            if len(labels) != 1:
                faults.add(where, _SEVERAL_LABELS if labels else NO_LABEL)
            elif undecided and labels == [undecided]:
                faults.add(
                    where, f"the label {undecided} marks a disputed pair. Such rows are left out"
                )
            else:
                row_id = None if id_at is None else values[id_at]
                row_id = row_id.strip() or None if isinstance(row_id, str) else row_id
                yield Record(texts, labels[0], where, row_id, layout, given)
    faults.warn()


def read_unlabelled(
    path: StrPath, options: ReadOptions, trained: Layout, *, keeps_tokens: bool = True
) -> Iterator[Record]:
    """Any input of `embed`. A table's records keep their rows."""
    names = [*trained.text_names, *chain(*USUAL_TEXTS[1])]
    kind = detect_format(path, options, opening_lines(path, options), names)
    if kind in TABLE_FORMATS or is_json(path, options):
        known = trained if trained.text_names or not keeps_tokens else UNKNOWN_LAYOUT
        return read_labelled(
            path, options, n_texts=1, needs_label=False, trained=known, keeps_tokens=keeps_tokens
        )
    passages = Source(path, replace(options, target=None))
    return (Record((own.content,), None, f"{path}:{own.line}", own.id) for own in passages)


def row_cells(table: Table, row: Row) -> dict[str, Any]:
    """By the names of the columns. One with no name, or an earlier one's, gets its number."""
    values = row.values or ([""] * table.width if row.is_empty else table.whole(row).cells)
    cells: dict[str, Any] = {}
    for at, value in enumerate(values[: table.width]):
        name = table.columns[at] if table.columns else ""
        cells[name if name and name not in cells else f"{name or 'column'}_{at}"] = value
    return cells


def _table_entries(table: Table) -> Iterator[_Entry]:
    for row in table:
        cells = row_cells(table, row)
        yield _Entry(f"{table.name}:{row.line}", list(cells.values()), cells)


def _json_entries(
    path: StrPath, options: ReadOptions, faults: Faults | None
) -> tuple[Table, Iterator[_Entry]]:
    """The columns are the keys of the first objects."""
    items = read_objects(path, options, faults)
    sample = list(islice(items, _SAMPLE_ROWS))
    keys = list(dict.fromkeys(key for item in sample for key in item.fields))
    table = Table(name=str(path), columns=[*map(str.strip, keys)], width=len(keys), rows=iter(()))
    return table, (
        _Entry(where, [fields.get(key, ABSENT) for key in keys], given)
        for where, fields, given in chain(sample, items)
    )


def _content(table: Table, values: list[Any], at: int, where: str, keeps_tokens: bool) -> Content:
    if (value := values[at]) is ABSENT:
        raise DataError(f"{where}: there is no field {table.columns[at]!r}.")
    is_tokens = isinstance(value, list) and all(isinstance(word, str) for word in value)
    if isinstance(value, list | dict) and not is_tokens:
        raise DataError(f"{where}: expected a string or a list of strings, found {value!r:.40}.")
    return value if is_tokens and keeps_tokens else cell_text(value)


def _labels(value: Any) -> list[Any]:
    """Annotation tools give a list, Label Studio's inside `choices`, and spaCy a score for each."""
    if isinstance(value, str) and value.startswith('{"choices"'):
        with suppress(DataError):
            value = jsonl.parse(value, "")
    if isinstance(value, dict):
        value = value.get("choices") or [name for name, score in value.items() if score == 1]
    texts = (cell_text(own).strip() for own in (value if isinstance(value, list) else [value]))
    return [text for text in dict.fromkeys(texts) if text not in ("", "?")]


class _Columns:
    """Found by the flags, by training's names or the usual ones, by training's places, or else as
    the longest cells and the fewest distinct ones."""

    def __init__(
        self,
        table: Table,
        sample: Sequence[_Entry],
        options: ReadOptions,
        trained: Layout,
        n_texts: int,
        needs_label: bool,
    ) -> None:
        if table.width < n_texts + needs_label:
            wanted = ("a text", "two texts")[n_texts - 1] + " and a label" * needs_label
            raise DataError(
                f"{sample[0].where}: expected {wanted} in separate columns, found "
                f"{' '.join(map(cell_text, sample[0].values))[:40]!r}. If they are there, use "
                f"{argument('delimiter')}."
            )
        self._table, self._sample, self._trained = table, sample, trained
        self._guesses: list[str] = []
        label = (
            table.require(options.target, argument("target"))
            if options.target and needs_label
            else None
        )
        if label is None:
            label = _find_usual(table, [*filter(None, [self._trained.label_name]), *_USUAL_LABELS])
        texts = [table.require(column, argument("text")) for column in options.text]
        self.texts = texts or self._named_texts(n_texts) or self._likely_texts(n_texts, label)
        self.label = (self._likely_label() if label is None else label) if needs_label else None
        if len({*self.texts, self.label}) <= n_texts:
            raise UsageError(f"{table.name}: the texts and the label must be in different columns.")
        if self._guesses:
            warn(f"{table.name}: taking {', and '.join(self._guesses)}.")

    def layout(self) -> Layout:
        names = self._table.columns
        return Layout(
            text_names=[names[at] for at in self.texts] if names else [],
            label_name=names[self.label] if names and self.label is not None else None,
            text_places=self.texts,
            label_place=self.label,
            width=self._table.width,
        )

    def undecided(self) -> str | None:
        """SNLI's label for pairs that its annotators didn't agree on, in either published form."""
        labels = set() if self.label is None else set(self._cells(self.label))
        if labels - {"-1", ""} == {"0", "1", "2"}:
            return "-1"
        return None if "+" in labels else "-"

    def _named_texts(self, n_texts: int) -> list[int]:
        for names in self._trained.text_names, *USUAL_TEXTS[n_texts]:
            found = [at for at in map(self._table.find_name, names) if at is not None]
            if len(found) == n_texts:
                return found
        return []

    def _likely_texts(self, n_texts: int, label: int | None) -> list[int]:
        trained, width = self._trained, self._table.width
        if width == trained.width and label not in trained.text_places:
            texts = trained.text_places
        elif width == trained.width - 1 and not self._table.columns:  # it lacks only the labels
            texts = [at - (at > (trained.label_place or 0)) for at in trained.text_places]
        else:
            others = [at for at in range(width) if at != label or width == n_texts]
            texts = sorted(sorted(others, key=lambda at: -self._n_letters(at))[:n_texts])
        if width > n_texts and (width != trained.width or self._table.columns):
            named = " and ".join(map(self._called, texts))
            self._guesses.append(f"{named} as the text ({argument('text')})")
        return texts

    def _likely_label(self) -> int:
        trained, table = self._trained, self._table
        label = trained.label_place
        is_as_trained = table.width == trained.width and label not in self.texts
        if label is None or not is_as_trained:
            counts = {at: len(set(self._cells(at))) for at in range(table.width)}
            others = (at for at in counts if at not in self.texts)
            label = min(others, key=lambda at: (counts[at] < 2, counts[at]))
        if table.columns or not is_as_trained:
            self._guesses.append(f"{self._called(label)} as the label ({argument('target')})")
        return label

    def _cells(self, at: int) -> list[str]:
        return [cell_text(entry.values[at]).strip() for entry in self._sample]

    def _n_letters(self, at: int) -> int:
        values = (entry.values[at] for entry in self._sample)
        return sum(len(value) for value in values if isinstance(value, str))

    def _called(self, at: int) -> str:
        return repr(self._table.columns[at]) if self._table.columns else f"column {at}"


def _find_usual(table: Table, names: Sequence[str]) -> int | None:
    return next((at for at in map(table.find_name, names) if at is not None), None)
