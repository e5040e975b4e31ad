"""Delimited tables, as spreadsheets and programs save them, read a row at a time."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from polyseme.data.options import ReadOptions
from polyseme.data.tables.dialect import NO_DELIMITER, Dialect, detect_dialect, swallowed_rows
from polyseme.data.tables.header import Hints, find_head
from polyseme.data.tables.table import SAMPLE_ROWS, Row, Table
from polyseme.errors import DataError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn

_ESCAPED_CELL = re.compile(r'"(?:[^"]*"")+[^"]*"')
_DIGITS = re.compile("[0-9]+")
_LONGEST_CATEGORY = 30


def read_delimited(
    lines: Iterable[str], name: str, format: str, options: ReadOptions, hints: Hints
) -> Table:
    """Blank lines are left out, except within a table of one column, where they are empty cells."""
    rest = iter(lines)
    sample = list(islice(rest, SAMPLE_ROWS))
    dialect = detect_dialect(sample, format, options, [*hints.names(), *hints.usual])
    first_rows = list(_parse(sample, name, dialect, strict=False))
    head = find_head(first_rows, name, options, hints)
    if head.width == 1 and options.delimiter is None:
        dialect = dialect._replace(delimiter=NO_DELIMITER)
    elif head.width == 1 and options.delimiter != NO_DELIMITER and "," in sample[0]:
        warn(
            f"{name} has no {options.delimiter!r} between cells, so whole lines are taken as texts."
        )
    rows = head.body(_parse(chain(sample, rest), name, dialect, strict=True), name)
    if options.quoting is None and dialect.quoting:
        rows = _watch_for_stray_quotes(rows, first_rows[head.n_rows :], name, dialect.delimiter)
    elif options.quoting is None:
        rows = _watch_for_quoting(rows, name)
    return Table(
        name=name,
        format=format,
        columns=head.columns,
        width=head.width,
        rows=_checked(rows, name, dialect, head.width, hints.keeps_empty_rows),
        decimal="." if dialect.delimiter == "," else None,
    )


def _checked(
    rows: Iterable[Row], name: str, dialect: Dialect, width: int, keeps_empty: bool
) -> Iterator[Row]:
    blank_lines: list[int] = []  # held back, since those at the end of a file are not cells
    for row in rows:
        if row.is_empty and row.cells[1:] and keeps_empty:
            row = Row(row.line, (row.cells + [""] * width)[:width])
        elif row.is_empty and not (width == 1 and row.cells):
            blank_lines += [row.line] * (width == 1)
            continue
        elif any(map(str.strip, row.cells[width:])):
            raise DataError(
                f"{name}:{row.line}: this row has {len(row.cells)} cells, and the table {width}. "
                f"Put quotes around a cell that has {dialect.delimiter!r} in it, or set "
                f"{argument('delimiter')} or {argument('quoting')}."
            )
        yield from (Row(line, [""]) for line in blank_lines)
        blank_lines.clear()
        yield row


def _watch_for_quoting(rows: Iterator[Row], name: str) -> Iterator[Row]:
    for row in rows:
        yield row
        if any(map(_ESCAPED_CELL.fullmatch, row.cells)):
            warn(
                f"{name}:{row.line}: quotes are being read as text. If they enclose cells, "
                f"use {argument('quoting', True)}."
            )
            yield from rows


def _watch_for_stray_quotes(
    rows: Iterator[Row], sample: list[Row], name: str, delimiter: str
) -> Iterator[Row]:
    """Two stray quotation marks make one valid cell of all the rows between them."""
    usual: set[tuple[int, str]] = set()
    has_warned = False
    for row in rows:
        for at, cell in enumerate(row.cells) if "\n" in "".join(row.cells) else ():
            if not (inner := swallowed_rows(row.cells, at, delimiter)):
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
            if not has_warned:
                warn(message)
                has_warned = True
        yield row


def _shapes(cells: list[str]) -> set[tuple[int, str]]:
    """Each short cell with its column, in a form that all numbers, ids or dates share."""
    return {
        (at, _DIGITS.sub("0", cell.strip()))
        for at, cell in enumerate(cells)
        if 0 < len(cell.strip()) <= _LONGEST_CATEGORY
    }


def _parse(lines: Iterable[str], name: str, dialect: Dialect, *, strict: bool) -> Iterator[Row]:
    reader = dialect.reader(lines, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"{name}:{line}: a quoted cell doesn't end as it should. "
            f"If the quotes are just text, use {argument('quoting', False)}."
        ) from error
