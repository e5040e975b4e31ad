"""Delimited tables, as spreadsheets and programs save them, read a row at a time."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from statistics import multimode
from typing import NamedTuple

from polyseme.data.dialect import (
    LONGEST_PREAMBLE,
    NO_DELIMITER,
    SAMPLE_LINES,
    guess_dialect,
    has_name,
)
from polyseme.data.passage import ID_COLUMN, TEXT_COLUMNS, Passage
from polyseme.errors import DataError, warn

_INDEX = re.compile(r"-?[0-9]+")
_COLUMN_NAME = re.compile(r"[^\W\d][\w ()/#%-]{0,30}(\.\w+)*")
_ESCAPED_CELL = re.compile(r'"(?:[^"]*"")+[^"]*"')


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def n_filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


class Table:
    """Iterating gives the rows under the header.

    Empty rows are left out, except within a table of one column, where they are empty cells.

    Args:
        named: columns that the user asked for. The first row that has one is the header.
        usual: names that mark a header too, if it is fuller than every row above it.
        delimiter, header, quoting: guessed from the first lines, where they are None.
        likely_delimiter: the guess, unless the header shows another.
    """

    def __init__(
        self,
        lines: Iterable[str],
        name: str,
        *,
        named: Collection[str] = (),
        usual: Collection[str] = (),
        delimiter: str | None = None,
        likely_delimiter: str | None = None,
        header: bool | None = None,
        quoting: bool | None = None,
    ) -> None:
        self.name = name
        rest = iter(lines)
        sample = list(islice(rest, SAMPLE_LINES))
        self._lines = chain(sample, rest)
        named = [column for column in named if not _INDEX.fullmatch(column)]
        self._dialect = guess_dialect(
            sample, [*named, *usual], delimiter, quoting, likely_delimiter
        )
        self._doubts_quoting = quoting is None and not self._dialect.quoting

        rows = [row for row in self._parse(sample, strict=False) if row.n_filled]
        top = None if header is False else _find_named_header(rows, named, usual)
        if top is None and header is not False and rows:
            top = self._guess_header(rows, is_certain=bool(header))
        if top and top != rows[0]:
            warn(f"{name}: skipping what is above the header, which is on line {top.line}.")
        self._first_line = top.line + 1 if top else 1
        self.columns = [cell.strip() for cell in top.cells] if top else []
        self.width = len(top.cells) if top else _usual_width(rows)
        if self.width == 1 and delimiter is None:
            self._dialect = self._dialect._replace(delimiter=NO_DELIMITER)
        elif self.width == 1 and "," in sample[0]:
            warn(f"{name} has no {delimiter!r} between cells, so whole lines are taken as texts.")

    def find(self, column: str) -> int | None:
        """The index of a column, given its name or its number from 0 (-1 is the last)."""
        folded = [name.casefold() for name in self.columns]
        for names, wanted in (self.columns, column), (folded, column.casefold()):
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
        empty: list[int] = []  # held back, since those at the end of a file are not cells
        for row in self._parse(self._lines, strict=True):
            if row.line < self._first_line:
                continue
            if row.n_filled or (self.width == 1 and row.cells):
                self._check(row)
                yield from (Row(line, [""]) for line in empty)
                empty.clear()
                yield row
            elif self.width == 1:
                empty.append(row.line)

    def _check(self, row: Row) -> None:
        if any(cell.strip() for cell in row.cells[self.width :]):
            raise DataError(
                f"{self.name}:{row.line}: this row has {len(row.cells)} cells, and the table "
                f"{self.width}. Put quotes around a cell that has {self._dialect.delimiter!r} in "
                "it, or set --delimiter or --quoting."
            )
        if self._doubts_quoting and any(map(_ESCAPED_CELL.fullmatch, row.cells)):
            self._doubts_quoting = False
            warn(
                f"{self.name}:{row.line}: quotes are being read as text. If they enclose cells, "
                "use --quoting."
            )

    def _parse(self, lines: Iterable[str], *, strict: bool) -> Iterator[Row]:
        reader = self._dialect.reader(lines, strict=strict)
        line = 1
        try:
            for cells in reader:
                yield Row(line, cells)
                line = reader.line_num + 1
        except csv.Error as error:
            raise DataError(
                f"{self.name}:{line}: a quoted cell doesn't end as it should ({error}). "
                "If the quotes are just text, use --no-quoting."
            ) from error

    def _guess_header(self, rows: list[Row], *, is_certain: bool) -> Row | None:
        """The first row below any title, if it looks like nothing but names."""
        least = min(_usual_width(rows), 2)
        at = next((at for at, row in enumerate(rows) if row.n_filled >= least), 0)
        top = rows[at]
        if is_certain:
            return top
        names = [cell.strip() for cell in top.cells if cell.strip()]
        recurs = any(
            cell and cell == other
            for below in rows[at + 1 :]
            for cell, other in zip(top.cells, below.cells, strict=False)
        )
        if not recurs and all(_COLUMN_NAME.fullmatch(n) and n.count(" ") < 3 for n in names):
            warn(
                f"{self.name}:{top.line}: taking this as a header. If it is data, use --no-header."
            )
            return top
        warn(f"{self.name}:{top.line}: taking this as data. If it is a header, use --header.")
        return None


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


def _usual_width(rows: list[Row]) -> int:
    return max(multimode(len(row.cells) for row in rows), default=0)


def _find_named_header(
    rows: list[Row], named: Collection[str], usual: Collection[str]
) -> Row | None:
    fullest = 0
    for row in rows[:LONGEST_PREAMBLE]:
        if has_name(row.cells, named) or (row.n_filled > fullest and has_name(row.cells, usual)):
            return row
        fullest = max(fullest, row.n_filled)
    return None
