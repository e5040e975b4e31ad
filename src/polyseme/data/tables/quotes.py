"""Telling quotation marks that enclose cells from those that are only text."""

import csv
import re
from collections.abc import Iterator

from polyseme.data.tables.table import SAMPLE_ROWS, Row
from polyseme.errors import DataError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn

_QUOTED_CELL = re.compile(r'(?:^|\t)"[^"\t]*"(?:\t|$)')
_ESCAPED_CELL = re.compile(r'"(?:[^"]*"")+[^"]*"')
_DIGITS = re.compile("[0-9]+")
_LONGEST_CATEGORY = 30


def tabs_are_quoted(sample: list[str]) -> bool:
    """Files with tabs are often written with no quoting at all, and then quotes are text.

    So quoting needs the sample to obey its rules, and a sign that a program applied them: a cell
    that needed its quotes, or quotes on nearly every row.
    """
    rows: list[list[str]] = []
    try:
        rows.extend(csv.reader(sample, delimiter="\t", skipinitialspace=True, strict=True))
    except csv.Error as error:
        if not (len(sample) == SAMPLE_ROWS and "end of data" in str(error)):
            return False
    literal = {cell.strip() for line in sample for cell in line.split("\t")}
    for row in rows:
        for at, cell in enumerate(row):
            is_needed = re.search("[\t\n]", cell) or ('"' in cell and cell.strip() not in literal)
            if is_needed and not _rows_inside(row, at, "\t"):
                return True
    return 2 * sum(bool(_QUOTED_CELL.search(line)) for line in sample) >= len(sample)


def watch_for_quoting(rows: Iterator[Row], name: str) -> Iterator[Row]:
    for row in rows:
        yield row
        if any(map(_ESCAPED_CELL.fullmatch, row.cells)):
            warn(
                f"{name}:{row.line}: quotes are being read as text. If they enclose cells, "
                f"use {argument('quoting', True)}."
            )
            yield from rows


def watch_for_stray_quotes(
    rows: Iterator[Row], sample: list[Row], name: str, delimiter: str
) -> Iterator[Row]:
    """Two stray quotation marks make one valid cell of all the rows between them."""
    usual: set[tuple[int, str]] = set()
    # A program that quoted a cell for its delimiter would have doubled any stray mark.
    is_settled = any(delimiter in cell and "\n" not in cell for row in sample for cell in row.cells)
    for row in rows:
        for at, cell in enumerate(row.cells) if "\n" in "".join(row.cells) else ():
            if not (inner := _rows_inside(row.cells, at, delimiter)):
                continue
            usual = usual or {shape for known in sample for shape in _shapes(known.cells)}
            message = (
                f"{name}:{row.line}: a quotation mark here makes one cell of this line and the "
                f"next {cell.count(chr(10))}, which could be rows. If quotes are just text, use "
                f"{argument('quoting', False)}. If it is one cell, use {argument('quoting', True)}."
            )
            # Compare the cells beside the quoted one with their columns.
            if at:
                beside = [cells[:at] for cells in inner]
            else:
                lines = [line.split(delimiter) for line in cell.split("\n")[:-1] if line]
                beside = [["", *cells[len(cells) + 1 - len(row.cells) :]] for cells in lines]
            if beside and all(usual & _shapes(cells) for cells in beside):
                raise DataError(message)
            if not is_settled:
                warn(message)
                is_settled = True
        yield row


def _shapes(cells: list[str]) -> set[tuple[int, str]]:
    """Each short cell with its column, in a form that all numbers, ids or dates share."""
    return {
        (at, _DIGITS.sub("0", cell.strip()))
        for at, cell in enumerate(cells)
        if 0 < len(cell.strip()) <= _LONGEST_CATEGORY
    }


def _rows_inside(cells: list[str], at: int, delimiter: str) -> list[list[str]]:
    """The rows that a cell's later lines would be, if its quotes were stray ones.

    There are none unless each of its lines would have enough cells for a row.
    """
    first, *others = [line.split(delimiter) for line in cells[at].split("\n")]
    if not others:
        return []
    others[-1] += cells[at + 1 :]
    rows = [row for row in others if row != [""]]
    is_whole = at + len(first) >= len(cells) and all(len(row) >= len(cells) for row in rows)
    return rows if is_whole else []
