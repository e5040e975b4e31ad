"""Delimited tables, as spreadsheets and programs save them, read a row at a time."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple

from polyseme.data.passage import ID_COLUMN, TEXT_COLUMNS, Passage
from polyseme.errors import DataError, UsageError, warn

if TYPE_CHECKING:
    from _csv import Reader

_DELIMITERS = (",", ";", "\t", "|")
_NO_DELIMITER = "\0"  # never in text, so that a whole line is one cell
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 50_000
_LONGEST_PREAMBLE = 20
_LONGEST_CELL = 2**31 - 1
_INDEX = re.compile(r"-?[0-9]+")
_COLUMN_NAME = re.compile(r"[^\W\d][\w ()/#%-]{0,30}(\.\w+)*")


class Row(NamedTuple):
    line: int
    cells: list[str]


class Table:
    """Iterating gives the rows under the header, without the empty ones.

    Args:
        expected: names that mark a row as the header, whatever title lies above it.
        delimiter, header, quoting: guessed from the first lines, where they are None.
    """

    def __init__(
        self,
        lines: Iterable[str],
        name: str,
        *,
        expected: Collection[str] = (),
        delimiter: str | None = None,
        header: bool | None = None,
        quoting: bool | None = None,
    ) -> None:
        self.name = name
        rest = iter(lines)
        sample = list(islice(rest, _SAMPLE_LINES))
        self._lines = chain(sample, rest)
        self._delimiter, self._quoting = _guess_dialect(sample, expected, delimiter, quoting)
        rows = list(self._parse(sample, strict=False))
        top = None if header is False else _find_header(rows, expected)
        if top is None and header and rows:
            top = rows[0]
        if top and header is None and not _has_name(top.cells, expected):
            warn(
                f"{name}:{top.line}: taking this line as a header. If it is data, use --no-header."
            )
        self._header_line = top.line if top else 0
        self.columns = [cell.strip() for cell in top.cells] if top else []
        self.width = len((top or rows[0]).cells) if rows else 0
        if top and self.width == 1 and delimiter is None:
            self._delimiter = _NO_DELIMITER

    def find(self, column: str) -> int | None:
        """The index of a column, given its name or its number from 0 (-1 is the last)."""
        for names, wanted in (self.columns, column), (_folded(self.columns), column.casefold()):
            if names.count(wanted) > 1:
                raise DataError(
                    f"{self.name} has several columns called {column!r}. Give its number, from 0."
                )
            if wanted in names:
                return names.index(wanted)
        if _INDEX.fullmatch(column) and -self.width <= int(column) < self.width:
            return int(column) % self.width
        return None

    def require(self, column: str, flag: str) -> int:
        if (index := self.find(column)) is None:
            known = ", ".join(map(repr, self.columns)) or f"0 to {self.width - 1}, with no header"
            raise DataError(
                f"{self.name} has no column {column!r}. Its columns are {known}. "
                f"Name one with {flag}."
            )
        return index

    def __iter__(self) -> Iterator[Row]:
        for row in self._parse(self._lines, strict=True):
            if row.line <= self._header_line:
                continue
            if any(cell.strip() for cell in row.cells[self.width :]):
                raise DataError(
                    f"{self.name}:{row.line}: this row has {len(row.cells)} cells, and the table "
                    f"{self.width}. Put quotes around a cell that has {self._delimiter!r} in it, "
                    "or set --delimiter."
                )
            yield row

    def _parse(self, lines: Iterable[str], *, strict: bool) -> Iterator[Row]:
        reader = _reader(lines, self._delimiter, self._quoting, strict=strict)
        line = 1
        try:
            for cells in reader:
                if cells == [""] or any(cell.strip() for cell in cells):  # `""` is an empty text
                    yield Row(line, cells)
                line = reader.line_num + 1
        except csv.Error as error:
            raise DataError(
                f"{self.name}:{line}: a quoted cell doesn't end as it should ({error}). "
                "If the quotes are just text, use --no-quoting."
            ) from error


def read_table(table: Table, *, column: str | None, id_column: str | None) -> Iterator[Passage]:
    """The texts in one column."""
    if not table.width:
        return
    if column is None:
        usual = (name for name in TEXT_COLUMNS if table.find(name) is not None)
        column = next(usual, "0" if table.width == 1 else TEXT_COLUMNS[0])
    text_at = table.require(column, "--column")
    id_at = table.require(id_column, "--id") if id_column else table.find(ID_COLUMN)
    for line, cells in table:
        if len(cells) <= max(text_at, id_at or 0):
            raise DataError(
                f"{table.name}:{line}: this row has only {len(cells)} of the table's {table.width} "
                "cells. Complete it, or put quotes around a cell that goes over several lines."
            )
        yield Passage(cells[text_at], line, None if id_at is None else cells[id_at].strip())


def _reader(lines: Iterable[str], delimiter: str, quoting: bool, *, strict: bool) -> "Reader":
    csv.field_size_limit(_LONGEST_CELL)  # the module has no limit but this global one
    return csv.reader(
        lines,
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=quoting and delimiter != " ",
        strict=strict,
    )


def _guess_dialect(
    sample: list[str], expected: Collection[str], delimiter: str | None, quoting: bool | None
) -> tuple[str, bool]:
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise UsageError(f"--delimiter must be one character, or `tab`; got {delimiter!r}.")
    from clevercsv import Detector

    # Prose is full of commas, so the header, if we know what to look for, is the best evidence.
    candidates = [delimiter] if delimiter else list(_DELIMITERS)
    for line in sample[:_LONGEST_PREAMBLE]:
        rows = {mark: next(_reader([line], mark, True, strict=False), []) for mark in candidates}
        if fitting := [mark for mark, cells in rows.items() if _has_name(cells, expected)]:
            candidates = fitting
            break
    dialect = Detector().detect("".join(sample)[:_SAMPLE_CHARACTERS], delimiters=candidates)
    if len(candidates) == 1:
        delimiter = candidates[0]
    else:
        delimiter = (dialect and dialect.delimiter) or _NO_DELIMITER
    if quoting is None:
        # Files with tabs are often written with no quoting at all, and their quotes are text.
        quoting = delimiter != "\t" or (dialect is not None and dialect.quotechar == '"')
    return delimiter, quoting


def _folded(cells: list[str]) -> list[str]:
    return [cell.strip().casefold() for cell in cells]


def _has_name(cells: list[str], names: Collection[str]) -> bool:
    return any(name.casefold() in _folded(cells) for name in names if not _INDEX.fullmatch(name))


def _find_header(rows: list[Row], expected: Collection[str]) -> Row | None:
    """The first row below any title, if it has an expected name or looks like nothing but names."""
    width = max((len(row.cells) for row in rows[:_LONGEST_PREAMBLE]), default=0)
    for row in rows[:_LONGEST_PREAMBLE]:
        if _has_name(row.cells, expected):
            return row
    for at, row in enumerate(rows[:_LONGEST_PREAMBLE]):
        names = [cell.strip() for cell in row.cells if cell.strip()]
        if len(names) < min(width, 2):
            continue  # a title
        recurs = any(
            cell and cell == other
            for below in rows[at + 1 :]
            for cell, other in zip(row.cells, below.cells, strict=False)
        )
        is_names = all(_COLUMN_NAME.fullmatch(name) and name.count(" ") < 3 for name in names)
        return row if is_names and not recurs else None
    return None
