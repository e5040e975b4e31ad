"""Delimited tables, as spreadsheets and programs save them, read a row at a time."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from polyseme.data.table.dialect import NO_DELIMITER, SAMPLE_LINES, Dialect, guess_dialect
from polyseme.data.table.header import Head, Hints, find_head
from polyseme.data.table.table import Row, Table
from polyseme.errors import DataError, warn

_ESCAPED_CELL = re.compile(r'"(?:[^"]*"")+[^"]*"')


def read_delimited(
    lines: Iterable[str],
    name: str,
    hints: Hints,
    *,
    delimiter: str | None = None,
    likely_delimiter: str | None = None,
    header: bool | None = None,
    quoting: bool | None = None,
) -> Table:
    """Empty rows are left out, except within a table of one column, where they are empty cells.

    Args:
        delimiter, header, quoting: guessed from the first lines, where they are None.
        likely_delimiter: the guess, unless the header shows another.
    """
    rest = iter(lines)
    sample = list(islice(rest, SAMPLE_LINES))
    names = [*hints.names(), *hints.usual]
    dialect = guess_dialect(sample, names, delimiter, quoting, likely_delimiter)
    head = find_head(_parse(sample, name, dialect, strict=False), name, hints, header)
    if head.width == 1 and delimiter is None:
        dialect = dialect._replace(delimiter=NO_DELIMITER)
    elif head.width == 1 and delimiter != NO_DELIMITER and "," in sample[0]:
        warn(f"{name} has no {delimiter!r} between cells, so whole lines are taken as texts.")
    rows = _body(chain(sample, rest), name, dialect, head, hints.keeps_empty_rows)
    if quoting is None and not dialect.quoting:
        rows = _watch_for_quotes(rows, name)
    decimal = "." if dialect.delimiter == "," else None
    return Table(name=name, columns=head.columns, width=head.width, rows=rows, decimal=decimal)


def _body(
    lines: Iterable[str], name: str, dialect: Dialect, head: Head, keeps_empty: bool
) -> Iterator[Row]:
    empty: list[int] = []  # held back, since those at the end of a file are not cells
    for row in _parse(lines, name, dialect, strict=True):
        if row.line < head.first_line:
            continue
        if not row.is_empty or (head.width == 1 and row.cells) or (keeps_empty and row.cells[1:]):
            if any(map(str.strip, row.cells[head.width :])):
                raise DataError(
                    f"{name}:{row.line}: this row has {len(row.cells)} cells, and the table "
                    f"{head.width}. Put quotes around a cell that has {dialect.delimiter!r} in "
                    "it, or set --delimiter or --quoting."
                )
            yield from (Row(line, [""]) for line in empty)
            empty.clear()
            yield row
        elif head.width == 1:
            empty.append(row.line)


def _watch_for_quotes(rows: Iterator[Row], name: str) -> Iterator[Row]:
    for row in rows:
        yield row
        if any(map(_ESCAPED_CELL.fullmatch, row.cells)):
            warn(
                f"{name}:{row.line}: quotes are being read as text. If they enclose cells, "
                "use --quoting."
            )
            yield from rows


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
            "If the quotes are just text, use --no-quoting."
        ) from error
