"""Tables of one or two texts and a label."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from polyseme.data.annotations.records import Layout, Record, RecordOptions
from polyseme.data.passage import ID_COLUMN, TEXT_COLUMNS
from polyseme.data.table import Hints, Row, Table, open_table
from polyseme.data.table.typed import ABSENT
from polyseme.errors import DataError, UsageError
from polyseme.errors.warnings import warn
from polyseme.files import StrPath

USUAL_TEXTS: dict[int, list[tuple[str, ...]]] = {
    1: [(name,) for name in (*TEXT_COLUMNS, "review")],
    2: [
        *(("premise", "hypothesis"), ("sentence1", "sentence2"), ("sentence_A", "sentence_B")),
        *(("text1", "text2"), ("text_a", "text_b")),
    ],
}
_USUAL_LABELS = ("gold_label", "entailment_judgment", "label", "sentiment", "class", "target")
_USUAL_IDS = (ID_COLUMN, "pairID", "pair_ID")
_SAMPLE_ROWS = 1000


def read_labelled(
    path: StrPath, options: RecordOptions, *, n_texts: int, needs_label: bool
) -> Iterator[Record]:
    """Where labels are needed, empty rows and those that SNLI marks as disputed are left out."""
    return (
        record
        for record, _ in labelled_rows(path, options, n_texts=n_texts, needs_label=needs_label)
    )


def labelled_rows(
    path: StrPath,
    options: RecordOptions,
    *,
    n_texts: int,
    needs_label: bool,
    extra: str | None = None,
) -> Iterator[tuple[Record, str]]:
    """Each record, with its cell in the column `extra` if the table has one."""
    if options.text and len(options.text) != n_texts:
        times = "once" if n_texts == 1 else "twice: for the premise, then for the hypothesis"
        raise UsageError(f"Give --text {times}.")
    trained = options.trained
    hints = Hints(
        named=[*options.text, *filter(None, [options.label])],
        usual=[*chain.from_iterable(USUAL_TEXTS[n_texts]), *_USUAL_LABELS, *trained.names()],
        is_likely=needs_label and not trained.width,
        keeps_empty_rows=not needs_label,
    )
    with open_table(path, options.for_table(), hints) as table:
        if not (sample := list(islice(table, _SAMPLE_ROWS))):
            return
        columns = _Columns(table, sample, options, n_texts, needs_label)
        texts, label, layout = columns.texts, columns.label, columns.layout()
        id_at, disputed = _find_usual(table, _USUAL_IDS), columns.disputed()
        extra_at = table.find_name(extra) if extra else None
        n_disputed = 0
        for row in chain(sample, table):
            is_blank = row.is_empty and not any(cell is ABSENT for cell in row.cells)
            cells = [""] * table.width if is_blank else table.whole(row).cells
            where = f"{table.name}:{row.line}"
            if lacking := [at for at in texts if cells[at] is ABSENT]:
                raise DataError(f"{where}: there is no field {table.columns[lacking[0]]!r}.")
            if (found := None if label is None else cells[label].strip()) == "":
                raise DataError(f"{where}: the label is missing. Fill it in, or remove the row.")
            if disputed and found == disputed:
                n_disputed += 1
            elif not table.skips_header(row):
                row_id = None if id_at is None else cells[id_at].strip() or None
                record = Record(tuple(cells[at] for at in texts), found, where, row_id, layout)
                yield record, "" if extra_at is None else cells[extra_at]
        if n_disputed:
            warn(f"{table.name}: leaving out {n_disputed:,} disputed rows, labelled {disputed}.")


class _Columns:
    """Found by the flags, by training's names or the usual ones, by training's places, or else as
    the longest cells and the fewest distinct ones."""

    def __init__(
        self,
        table: Table,
        sample: Sequence[Row],
        options: RecordOptions,
        n_texts: int,
        needs_label: bool,
    ) -> None:
        if table.width < n_texts + needs_label:
            wanted = ("a text", "two texts")[n_texts - 1] + " and a label" * needs_label
            raise DataError(
                f"{table.name}:{sample[0].line}: expected {wanted} in separate columns, found "
                f"{' '.join(sample[0].cells)[:40]!r}. If they are there, use --delimiter."
            )
        self._table, self._sample, self._trained = table, sample, options.trained
        self._guesses: list[str] = []
        label = table.require(options.label, "--target") if options.label and needs_label else None
        if label is None:
            label = _find_usual(table, [*filter(None, [self._trained.label_name]), *_USUAL_LABELS])
        texts = [table.require(column, "--text") for column in options.text]
        self.texts = texts or self._named_texts(n_texts) or self._likely_texts(n_texts, label)
        self.label = (self._likely_label() if label is None else label) if needs_label else None
        if len({*self.texts, self.label}) <= n_texts:
            raise UsageError(f"{table.name}: --text and --target must name different columns.")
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

    def disputed(self) -> str | None:
        """SNLI's label for pairs that its annotators didn't agree on, in either published form."""
        if self.label is None or len(self.texts) < 2:
            return None
        if self.label == self._table.find_name("gold_label"):
            return "-"
        return "-1" if set(self._cells(self.label)) - {"-1"} == {"0", "1", "2"} else None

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
            texts = sorted(sorted(others, key=lambda at: -sum(map(len, self._cells(at))))[:n_texts])
        if width > n_texts and (width != trained.width or self._table.columns):
            self._guesses.append(f"{' and '.join(map(self._called, texts))} as the text (--text)")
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
            self._guesses.append(f"{self._called(label)} as the label (--target)")
        return label

    def _cells(self, at: int) -> list[str]:
        return [row.cells[at].strip() for row in self._sample if at < len(row.cells)]

    def _called(self, at: int) -> str:
        return repr(self._table.columns[at]) if self._table.columns else f"column {at}"


def _find_usual(table: Table, names: Sequence[str]) -> int | None:
    return next((at for at in map(table.find_name, names) if at is not None), None)
