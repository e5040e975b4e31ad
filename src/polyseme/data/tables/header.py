"""Where a table's header and its data start."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import islice, takewhile
from statistics import median, multimode
from typing import NamedTuple

from polyseme.data.columns import INDEX, has_name
from polyseme.data.options import ReadOptions
from polyseme.data.tables.numbers import NUMBER
from polyseme.data.tables.subheaders import MOST_SUBHEADERS, count_subheaders
from polyseme.data.tables.table import MISSING, Row
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn

LONGEST_PREAMBLE = 20  # lines above a header

_COLUMN_NAME = re.compile(r"[^\W\d][\w ()/#%-]{0,30}(\.\w+)*")


class Hints(NamedTuple):
    """What the caller knows of the header."""

    named: Collection[str] = ()  # columns that the user asked for, by name or by number
    usual: Collection[str] = ()  # names that count in a row that is fuller than all above it
    is_likely: bool = True  # False if a first row of words is more likely to be data
    keeps_empty_rows: bool = False  # True if every row is to be answered in its place

    def names(self) -> list[str]:
        return [column for column in self.named if not INDEX.fullmatch(column)]


class TableHeader(NamedTuple):
    columns: list[str]
    width: int
    n_rows: int  # above the data, empty ones included

    def body(self, rows: Iterable[Row], name: str) -> Iterator[Row]:
        """The rows of data, without the repeats of the header that joined files have."""
        for row in islice(rows, self.n_rows, None):
            if len(self.columns) > 1 and row.cells == self.columns:
                warn(f"{name}:{row.line}: skipping a repeat of the header.")
            else:
                yield row


def find_header(sample: list[Row], name: str, options: ReadOptions, hints: Hints) -> TableHeader:
    """`sample` is the file's first rows, empty ones included."""
    n_skipped = options.skip_rows or 0
    rows = [row for row in sample if not row.is_empty]
    if not rows:
        return TableHeader([], 0, 0)
    places = {row.line: at for at, row in enumerate(sample)}
    unskipped = [row for row in rows if places[row.line] >= n_skipped] or rows
    width = max(multimode(len(row.cells) for row in unskipped))
    top = None
    if options.header is not False:
        top = _find_named(rows[: LONGEST_PREAMBLE + n_skipped], hints, width)
    if top is None and width > 1:  # of the rows to skip, the first to fill the width is the header
        is_short = (len(row.cells) != width or 2 * row.n_filled <= width for row in rows)
        rows = rows[min(sum(takewhile(bool, is_short)), len(rows) - len(unskipped)) :]
    n_titles = _count_titles(rows, width)
    if top is None and options.header is not False:
        top = _guess(rows[n_titles:], name, width, hints, is_certain=bool(options.header))
    first = top or next(
        (row for row in rows[n_titles:] if len(row.cells) > 1 or width < 3), rows[n_titles]
    )
    at = places[first.line]
    if any(not row.is_empty for row in sample[n_skipped:at]):
        what = "header, which is" if top else "table, which starts"
        warn(f"{name}: skipping what is above the {what} on line {first.line}.")
    if top is None:
        return TableHeader([], width, max(at if first != rows[0] else 0, n_skipped))
    if options.skip_rows is None or 0 < n_skipped <= at:
        n_skipped = at + count_subheaders(sample[at + 1 :], name, n_above=at)
    return TableHeader([cell.strip() for cell in top.cells], len(top.cells), max(at, n_skipped) + 1)


def _count_titles(rows: list[Row], width: int) -> int:
    """Rows at the top with a few words at the left, whether or not a spreadsheet padded them."""
    fullness = median(row.n_filled for row in rows)
    firsts = Counter(row.cells[0] for row in rows)
    for at, row in enumerate(rows[:LONGEST_PREAMBLE]):
        # A padded row may be data with cells missing, so it needs to be emptier.
        is_padded = len(row.cells) >= width
        beyond = row.cells[1 if is_padded and not at else 2 :]
        is_sparse = row.n_filled < fullness - is_padded and not any(map(str.strip, beyond))
        first, last = row.cells[0].strip(), rows[-1].cells[0]
        stands_out = at or " " in first or NUMBER.fullmatch(last)
        if not (is_sparse and stands_out) or NUMBER.fullmatch(first) or firsts[row.cells[0]] > 1:
            return at
    return 0


def _find_named(rows: list[Row], hints: Hints, width: int) -> Row | None:
    fullest, title = 0, None
    for row in rows:
        is_usual = row.n_filled > fullest and has_name(row.cells, hints.usual)
        if is_usual or has_name(row.cells, hints.names()):
            # A title may be a column's name too: "Species", above a table of species.
            if title is None and row.n_filled == 1 < width:
                title = row
            elif title is None or len(row.cells) == width:
                return row
        fullest = max(fullest, row.n_filled)
    return title


def _guess(rows: list[Row], name: str, width: int, hints: Hints, *, is_certain: bool) -> Row | None:
    """The first row below any title, if it stands over numbers or looks like nothing but names."""
    at = next((at for at, row in enumerate(rows) if row.n_filled >= min(width, 2)), 0)
    top, below = rows[at], rows[at + 1 :]
    if is_certain:
        return top
    names = [cell.strip() for cell in top.cells if cell.strip()]
    recurs = any(
        cell and cell == other
        for row in below
        for cell, other in zip(top.cells, row.cells, strict=False)
    )
    are_words = all(_COLUMN_NAME.fullmatch(n) and n.count(" ") < 3 for n in names)
    is_first_of_several = len(below) > 8 and _stands_over_numbers(top, below[MOST_SUBHEADERS:])
    is_plausible = is_first_of_several or (are_words and hints.is_likely)
    if _stands_over_numbers(top, below) or (is_plausible and not recurs):
        fix = argument("header", False)
        warn(f"{name}:{top.line}: taking this as a header. If it is data, use {fix}.")
        return top
    if hints.is_likely:
        fix = argument("header", True)
        warn(f"{name}:{top.line}: taking this as data. If it is a header, use {fix}.")
    return None


def _stands_over_numbers(top: Row, below: list[Row]) -> bool:
    """True if there are columns of numbers, and over each is a word that isn't a missing value."""
    columns = zip(top.cells, *(row.cells for row in below[:100]), strict=False)
    heads = [head for head, *cells in columns if cells and all(map(NUMBER.fullmatch, cells))]
    return not any(map(NUMBER.fullmatch, heads)) and any(h.strip() not in MISSING for h in heads)
