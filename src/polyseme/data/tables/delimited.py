"""Delimited tables, as spreadsheets and programs save them, read a row at a time."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from polyseme.data.options import ReadOptions
from polyseme.data.tables.dialect import NO_DELIMITER, Dialect, detect_dialect
from polyseme.data.tables.header import LONGEST_PREAMBLE, Hints, find_header
from polyseme.data.tables.quotes import watch_for_quoting, watch_for_stray_quotes
from polyseme.data.tables.table import SAMPLE_CELLS, SAMPLE_ROWS, Row, Table
from polyseme.errors import DataError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn


def read_delimited(
    lines: Iterable[str], name: str, format: str, options: ReadOptions, hints: Hints
) -> Table:
    """Blank lines are left out, except within a table of one column, where they are empty cells."""
    rest = iter(lines)
    sample = list(islice(rest, SAMPLE_ROWS))
    dialect = detect_dialect(sample, format, options, [*hints.names(), *hints.usual])
    width = 1 + max((line.count(dialect.delimiter) for line in sample), default=0)
    n_rows = max(SAMPLE_CELLS // width, 2 * LONGEST_PREAMBLE) + (options.skip_rows or 0)
    first_rows = list(islice(_parse(sample, name, dialect, strict=False), n_rows))
    header = find_header(first_rows, name, options, hints)
    if header.width == 1 and options.delimiter is None:
        dialect = dialect._replace(delimiter=NO_DELIMITER)
    elif header.width == 1 and options.delimiter != NO_DELIMITER and "," in sample[0]:
        warn(
            f"{name} has no {options.delimiter!r} between cells, so whole lines are taken as texts."
        )
    rows = header.body(_parse(chain(sample, rest), name, dialect, strict=True), name)
    if options.quoting is None and dialect.quoting:
        rows = watch_for_stray_quotes(rows, first_rows[header.n_rows :], name, dialect.delimiter)
    elif options.quoting is None:
        rows = watch_for_quoting(rows, name)
    return Table(
        name=name,
        format=format,
        columns=header.columns,
        width=header.width,
        rows=_checked(rows, name, dialect, header.width, hints.keeps_empty_rows),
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
