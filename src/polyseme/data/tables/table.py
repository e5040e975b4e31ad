"""What every kind of table is read into."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from polyseme.data.columns import INDEX, fold
from polyseme.errors import DataError
from polyseme.wording import first_few

SAMPLE_ROWS, SAMPLE_CELLS = 2000, 200_000  # the most that a table's layout is detected from
MISSING = frozenset(("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"))


class Row(NamedTuple):
    line: int  # in a workbook or a Parquet file, the row's number
    cells: list[str]
    values: list[Any] | None = None  # the cells with their own types, where the format has types

    @property
    def n_filled(self) -> int:
        return sum(map(bool, map(str.strip, self.cells)))

    @property
    def is_empty(self) -> bool:
        return not any(map(str.strip, self.cells))


@dataclass(frozen=True, kw_only=True)
class Table:
    """Iterating gives the rows under the header, once."""

    name: str
    format: str = ""
    columns: list[str]  # none, if there is no header
    width: int
    rows: Iterator[Row]
    decimal: str | None = None  # the decimal mark, where the format settles it

    def __iter__(self) -> Iterator[Row]:
        return self.rows

    def find(self, column: str) -> int | None:
        """The index of a column, given its name or its number from 0 (-1 is the last)."""
        if (index := self.find_name(column)) is not None:
            return index
        if INDEX.fullmatch(column) and -self.width <= int(column) < self.width:
            return int(column) % self.width
        return None

    def find_name(self, column: str) -> int | None:
        folded = [fold(name) for name in self.columns]
        for names, wanted in (self.columns, column), (folded, fold(column)):
            if names.count(wanted) > 1:
                raise DataError(
                    f"{self.name} has several columns called {column!r}. Give its number, from 0."
                )
            if wanted in names:
                return names.index(wanted)
        return None

    def require(self, column: str, flag: str) -> int:
        if (index := self.find(column)) is None:
            raise DataError(
                f"{self.name} has no column {column!r}. Its columns are {self.listed()}. "
                f"Name one with {flag}."
            )
        return index

    def listed(self) -> str:
        if self.format == "fasttext":
            return f"{first_few(self.columns, 2)}, because it is in fastText's format"
        return first_few(self.columns, 40) or f"0 to {self.width - 1}, with no header"

    def whole(self, row: Row) -> Row:
        """With a cell for each column. It may lack only those under a header's nameless end."""
        if len(row.cells) >= self.width:
            return row
        if not self.columns or any(self.columns[len(row.cells) :]):
            raise self.short_row(row)
        return Row(row.line, row.cells + [""] * (self.width - len(row.cells)))

    def short_row(self, row: Row) -> DataError:
        return DataError(
            f"{self.name}:{row.line}: this row has only {len(row.cells)} of the table's "
            f"{self.width} cells. Complete it, or put quotes around a cell that goes over several "
            "lines."
        )
