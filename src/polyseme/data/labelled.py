"""Tables of one or two texts and a label."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from polyseme.data.passage import ID_COLUMN, TEXT_COLUMNS
from polyseme.data.records import Record, RecordOptions
from polyseme.data.table import Hints, Row, Table, open_table
from polyseme.errors import DataError, UsageError, warn
from polyseme.files import StrPath

_USUAL_TEXTS: dict[int, list[tuple[str, ...]]] = {
    1: [(name,) for name in (*TEXT_COLUMNS, "review")],
    2: [
        *(("premise", "hypothesis"), ("sentence1", "sentence2"), ("sentence_A", "sentence_B")),
        *(("text1", "text2"), ("text_a", "text_b")),
    ],
}
_USUAL_LABELS = ("gold_label", "entailment_judgment", "label", "sentiment", "class", "target")
_USUAL_IDS = (ID_COLUMN, "pairID", "pair_ID")
_SAMPLE_ROWS = 1000


def usual_names(n_texts: int) -> list[str]:
    return [*chain.from_iterable(_USUAL_TEXTS[n_texts]), *_USUAL_LABELS]


def read_labelled(
    path: StrPath, options: RecordOptions, *, n_texts: int, needs_label: bool
) -> Iterator[Record]:
    """Rows that SNLI marks as disputed are left out, where labels are needed."""
    if options.text and len(options.text) != n_texts:
        times = "once" if n_texts == 1 else "twice: for the premise, then for the hypothesis"
        raise UsageError(f"Give --text {times}.")
    named = [*options.text, *filter(None, [options.label])]
    told = [*options.told_text, *filter(None, [options.told_label])]
    usual = [*usual_names(n_texts), *Hints(told).names()]
    with open_table(path, options.for_table(), Hints(named, usual)) as table:
        sample = list(islice(table, _SAMPLE_ROWS))
        if not sample:
            return
        texts, label = _find_columns(table, sample, options, n_texts, needs_label)
        id_at = _find_usual(table, _USUAL_IDS)
        n_disputed = 0
        for row in chain(sample, table):
            line, cells = row
            if len(cells) < table.width and (not table.columns or any(table.columns[len(cells) :])):
                raise table.short_row(row)
            where, found = f"{table.name}:{line}", None if label is None else cells[label].strip()
            if found == "":
                raise DataError(f"{where}: the label is missing. Fill it in, or remove the row.")
            if found == "-" and label == table.find_name("gold_label"):
                n_disputed += 1
            elif table.width == 1 or cells != table.columns:  # joined files repeat their header
                row_id = None if id_at is None else cells[id_at].strip()
                yield Record(tuple(cells[at] for at in texts), found, where, row_id)
        if n_disputed:
            warn(f"{table.name}: leaving out {n_disputed:,} rows whose gold_label is -.")


def _find_columns(
    table: Table, sample: Sequence[Row], options: RecordOptions, n_texts: int, needs_label: bool
) -> tuple[list[int], int | None]:
    """By the flags, by the usual names, or else the longest cells and the fewest distinct ones."""
    if table.width < n_texts + needs_label:
        wanted = ("a text", "two texts")[n_texts - 1] + " and a label" * needs_label
        raise DataError(
            f"{table.name}:{sample[0].line}: expected {wanted} in separate columns, found "
            f"{' '.join(sample[0].cells)[:40]!r}. If the columns weren't found, use --delimiter."
        )
    texts = [table.require(column, "--text") for column in options.text]
    # Where the label's column is gone, the others' numbers may have changed.
    find = table.find if table.width > n_texts else table.find_name
    for names in () if texts else filter(None, [options.told_text, *_USUAL_TEXTS[n_texts]]):
        if None not in (found := list(map(find, names))):
            texts = [at for at in found if at is not None]
            break
    label = table.require(options.label, "--label") if options.label and needs_label else None
    if label is None and options.told_label:
        label = find(options.told_label)
    label = _find_usual(table, _USUAL_LABELS) if label is None else label
    guesses = []

    def cells(at: int) -> list[str]:
        return [row.cells[at].strip() for row in sample if at < len(row.cells)]

    def called(at: int) -> str:
        return repr(table.columns[at]) if table.columns else f"column {at}"

    if not texts:
        others = [at for at in range(table.width) if at != label]
        texts = sorted(sorted(others, key=lambda at: -sum(map(len, cells(at))))[:n_texts])
        if table.width > n_texts:
            guesses.append(f"{' and '.join(map(called, texts))} as the text (--text)")
    if needs_label and label is None:
        counts = {at: len(set(cells(at))) for at in range(table.width) if at not in texts}
        label = min(counts, key=lambda at: (counts[at] < 2, counts[at]))
        guesses.append(f"{called(label)} as the label (--label)")
    if len({*texts, label}) <= n_texts and (needs_label or len(set(texts)) < n_texts):
        raise UsageError(f"{table.name}: --text and --label must name different columns.")
    if guesses:
        warn(f"{table.name}: taking {', and '.join(guesses)}.")
    return texts, label if needs_label else None


def _find_usual(table: Table, names: Sequence[str]) -> int | None:
    return next((at for at in map(table.find_name, names) if at is not None), None)
