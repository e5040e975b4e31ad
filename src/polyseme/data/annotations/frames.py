"""Semantic roles in the columns of PropBank and CoNLL-2012: one of brackets for each predicate."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from polyseme.data.annotations import conll
from polyseme.data.annotations.labelled import read_unlabelled
from polyseme.data.annotations.records import (
    UNKNOWN_LAYOUT,
    Faults,
    Layout,
    Record,
    opening_lines,
    text_column,
)
from polyseme.data.options import ReadOptions
from polyseme.errors import UsageError
from polyseme.errors.arguments import argument, check_choice
from polyseme.files import StrPath, TextFile, format_suffix
from polyseme.metrics.spans import Span

PREDICATE = "V"
OWN_LABELS = (PREDICATE, f"C-{PREDICATE}")  # the predicate's words, which are no argument

ENTITY_COLUMN = 10  # of CoNLL-2012: brackets too, just before the predicates'

_NO_PREDICATE = (
    "a column of this sentence has no (V*). Such frames are skipped, and a score counts their "
    "arguments as missed"
)


class Frame(NamedTuple):
    predicate: int | None  # its first token; None if the file doesn't say
    spans: tuple[Span, ...]  # of tokens, with the predicate's own


def read_frames(
    path: StrPath, options: ReadOptions, *, needs_label: bool, trained: Layout = UNKNOWN_LAYOUT
) -> Iterator[Record]:
    """A target is a sentence's frames, in order, or None where a file marks no predicates.

    Where no labels are needed, any input of `embed` will do too.
    """
    if options.target:
        raise UsageError(
            f"Roles are read from all columns of brackets: leave out {argument('target')}."
        )
    name, faults = str(path), Faults()
    kind = options.format or ("conll" if needs_label or _has_columns(path, options) else None)
    if needs_label:
        check_choice(argument("format"), kind, ["conll"])
    if kind != "conll":
        yield from read_unlabelled(path, options, trained)
        return
    blocks = conll.read_blocks(TextFile(path, encoding=options.encoding), options)
    sentences = conll.ColumnFile(blocks, name, options, is_even=False)
    word = sentences.index(text_column(options), sentences.word_column())
    is_marked = needs_label or any(_role_columns(rows, word) for rows in sentences.opening)
    for rows in sentences:
        where, words, frames = f"{name}:{rows[0].line}", conll.words(rows, word, name), []
        for at in _role_columns(rows, word):
            spans = conll.bracketed_spans(rows, at, name)
            predicate = next((span.start for span in spans if span.label == PREDICATE), None)
            frames.append(Frame(predicate, tuple(spans)))
            if predicate is None:
                faults.add(where, _NO_PREDICATE)
        frames.sort(key=lambda frame: len(rows) if frame.predicate is None else frame.predicate)
        yield Record((words,), frames if is_marked else None, where)
    faults.warn()


def _has_columns(path: StrPath, options: ReadOptions) -> bool:
    rows = [line.split() for line in opening_lines(path, options) if not line.startswith("#")]
    n_bracketed = sum(any(map(conll.BRACKETS.fullmatch, cells[1:])) for cells in rows)
    has_opening = any(re.match(r"\(\w.*\*", cell) for cells in rows for cell in cells[1:])
    is_named = format_suffix(path).endswith("conll")
    return is_named or (has_opening and n_bracketed > 0.5 * len(rows))


def _role_columns(rows: Sequence[conll.WordRow], word: int) -> range:
    """The last run of columns with stars. CoNLL-2012's coreference may come after it."""

    def is_starred(at: int) -> bool:
        return at > word and 2 * sum("*" in row.cells[at] for row in rows) >= len(rows)

    # A spreadsheet pads every sentence to the widest.
    width = max(at + 1 for row in rows for at, cell in enumerate(row.cells) if cell)
    start = stop = width if is_starred(width - 1) else width - 1
    while is_starred(start - 1):
        start -= 1
    if start < stop and (start == ENTITY_COLUMN or stop == start + 1 < width):
        start += not any(f"({PREDICATE}*" in row.cells[start] for row in rows)
    return range(start, stop)
