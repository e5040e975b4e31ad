"""Semantic roles in the columns of PropBank and CoNLL-2012: one of brackets for each predicate."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from polyseme.data.annotations import conll
from polyseme.data.annotations.records import Record, RecordOptions, opening_lines, read_unlabelled
from polyseme.errors import DataError, UsageError
from polyseme.errors.arguments import check_choice
from polyseme.errors.warnings import warn
from polyseme.files import StrPath, TextFile, format_suffix
from polyseme.metrics.spans import Span

PREDICATE = "V"
OWN_LABELS = (PREDICATE, f"C-{PREDICATE}")  # the predicate's words, which are no argument

_CELL = re.compile(r"((?:\([^()*\s]+)*)\*(\)*)")
_ENTITY_COLUMN = 10  # of CoNLL-2012: brackets too, just before the predicates'
_SURVEYED = 200  # sentences that show whether a file marks its predicates


class Frame(NamedTuple):
    predicate: int | None  # its first token; None if the file doesn't say
    spans: tuple[Span, ...]  # of tokens, with the predicate's own


def read_frames(path: StrPath, options: RecordOptions, *, needs_label: bool) -> Iterator[Record]:
    """A target is a sentence's frames, in order, or None where a file marks no predicates.

    Where no labels are needed, any input of `embed` will do too.
    """
    if len(options.text) > 1 or options.label:
        raise UsageError("--text, given once, names the words' column. Roles need no --target.")
    name, column = str(path), next(iter(options.text), None)
    kind = options.format or ("conll" if needs_label or _has_columns(path, options) else None)
    if needs_label:
        check_choice("--format", kind, ["conll"])
    if kind != "conll":
        yield from read_unlabelled(path, options, kind, column)
        return
    sentences = conll.read_sentences(TextFile(path, encoding=options.encoding), name, is_even=False)
    opening = list(islice(sentences, _SURVEYED))
    word = conll.column_index(column, conll.word_column(opening), name)
    is_marked = needs_label or any(_role_columns(rows, word) for rows in opening)
    unmarked = []
    for rows in chain(opening, sentences):
        where, words = f"{name}:{rows[0].line}", conll.column(rows, word, name)
        frames = [_read_frame(rows, at, name) for at in _role_columns(rows, word)]
        unmarked += [where for frame in frames if frame.predicate is None]
        frames.sort(key=lambda frame: len(rows) if frame.predicate is None else frame.predicate)
        yield Record((words,), frames if is_marked else None, where)
    if unmarked:
        warn(
            f"{unmarked[0]}: a column of this sentence has no (V*). Such frames are skipped, and "
            f"a score counts their arguments as missed ({len(unmarked):,} in this file)."
        )


def _has_columns(path: StrPath, options: RecordOptions) -> bool:
    rows = [line.split() for line in opening_lines(path, options) if not line.startswith("#")]
    n_bracketed = sum(any(map(_CELL.fullmatch, cells[1:])) for cells in rows)
    has_opening = any(re.match(r"\(\w.*\*", cell) for cells in rows for cell in cells[1:])
    is_named = format_suffix(path).endswith("conll")
    return is_named or (has_opening and n_bracketed > 0.5 * len(rows))


def _role_columns(rows: Sequence[conll.Row], word: int) -> range:
    """The last run of columns with stars. CoNLL-2012's coreference may come after it."""

    def is_starred(at: int) -> bool:
        return at > word and 2 * sum("*" in row.cells[at] for row in rows) >= len(rows)

    # A spreadsheet pads every sentence to the widest.
    width = max(at + 1 for row in rows for at, cell in enumerate(row.cells) if cell)
    start = stop = width if is_starred(width - 1) else width - 1
    while is_starred(start - 1):
        start -= 1
    if start < stop and (start == _ENTITY_COLUMN or stop == start + 1 < width):
        start += not any(f"({PREDICATE}*" in row.cells[start] for row in rows)
    return range(start, stop)


def _read_frame(rows: Sequence[conll.Row], at: int, name: str) -> Frame:
    spans, opened = [], []
    for token, (cells, line) in enumerate(rows):
        if not (match := _CELL.fullmatch(cells[at])):
            raise DataError(
                f"{name}:{line}: expected a cell such as (ARG0*, * or *) in column {at}, found "
                f"{cells[at]!r:.40}."
            )
        opened += [(token, label) for label in match[1].split("(")[1:]]
        for _ in match[2]:
            if not opened:
                raise DataError(f"{name}:{line}: column {at} closes a bracket that isn't open.")
            start, label = opened.pop()
            spans.append(Span(start, token + 1, label))
    if opened:
        start, label = opened[-1]
        raise DataError(
            f"{name}:{rows[start].line}: the bracket ({label} in column {at} is never closed."
        )
    spans.sort(key=lambda span: (span.start, -span.stop))
    return Frame(next((s.start for s in spans if s.label == PREDICATE), None), tuple(spans))
