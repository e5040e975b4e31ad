"""Where a table starts, and whether it has a header."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from statistics import median, multimode
from typing import NamedTuple

from polyseme.data.table.table import INDEX, MISSING, Row, fold
from polyseme.errors import warn

LONGEST_PREAMBLE = 20  # lines above a header

_COLUMN_NAME = re.compile(r"[^\W\d][\w ()/#%-]{0,30}(\.\w+)*")
_NUMBER = re.compile(r"\s*[-+]?[.,]?[0-9][0-9.,eE+-]*\s*")


class Hints(NamedTuple):
    """What the caller knows of the header."""

    named: Collection[str] = ()  # columns that the user asked for, by name or by number
    usual: Collection[str] = ()  # names that count in a row that is fuller than all above it
    is_likely: bool = True  # False if a first row of words is more likely to be data
    keeps_empty_rows: bool = False  # True if every row is to be answered in its place

    def names(self) -> list[str]:
        return [column for column in self.named if not INDEX.fullmatch(column)]


class Head(NamedTuple):
    columns: list[str]
    width: int
    first_line: int  # of the data


def has_name(cells: Iterable[str], names: Collection[str]) -> bool:
    return not set(map(fold, cells)).isdisjoint(map(fold, names))


def is_header(line: str, names: Collection[str]) -> bool:
    """Before the delimiter is known. Prose too may have such a name between its commas."""
    cells = re.split("[,;\t|]", line.replace('"', ""))
    has_phrase = any(len(cell.split()) > 1 and not has_name([cell], names) for cell in cells)
    return has_name(cells, names) and not (", " in line and has_phrase)


def find_head(sample: Iterable[Row], name: str, hints: Hints, header: bool | None) -> Head:
    """`header` says whether there is one; None leaves that to the sample."""
    rows = [row for row in sample if not row.is_empty]
    if not rows:
        return Head([], 0, 1)
    width = max(multimode(len(row.cells) for row in rows))
    top = None if header is False else _find_named(rows, hints, width)
    n_titles = _count_titles(rows, width)
    if top is None and header is not False:
        top = _guess(rows[n_titles:], name, width, hints, is_certain=bool(header))
    if top is not None:
        if top != rows[0]:
            warn(f"{name}: skipping what is above the header, which is on line {top.line}.")
        return Head([cell.strip() for cell in top.cells], len(top.cells), top.line + 1)
    first = next(row for row in rows[n_titles:] if len(row.cells) > 1 or width < 3)
    if first == rows[0]:
        return Head([], width, 1)
    warn(f"{name}: skipping what is above the table, which starts on line {first.line}.")
    return Head([], width, first.line)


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
        stands_out = at or " " in first or _NUMBER.fullmatch(last)
        if not (is_sparse and stands_out) or _NUMBER.fullmatch(first) or firsts[row.cells[0]] > 1:
            return at
    return 0


def _find_named(rows: list[Row], hints: Hints, width: int) -> Row | None:
    fullest, title = 0, None
    for row in rows[:LONGEST_PREAMBLE]:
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
    if _stands_over_numbers(top, below) or (are_words and not recurs and hints.is_likely):
        warn(f"{name}:{top.line}: taking this as a header. If it is data, use --no-header.")
        return top
    if hints.is_likely:
        warn(f"{name}:{top.line}: taking this as data. If it is a header, use --header.")
    return None


def _stands_over_numbers(top: Row, below: list[Row]) -> bool:
    """True if there are columns of numbers, and over each is a word that isn't a missing value."""
    columns = zip(top.cells, *(row.cells for row in below[:100]), strict=False)
    heads = [head for head, *cells in columns if cells and all(map(_NUMBER.fullmatch, cells))]
    return not any(map(_NUMBER.fullmatch, heads)) and any(h.strip() not in MISSING for h in heads)
