"""A table some rows at a time, by column, with its cells read as numbers or as text."""

import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from polyseme.data.table.numbers import guess_marks, readings
from polyseme.data.table.table import MISSING, Row, Table
from polyseme.data.table.typed import cell_text
from polyseme.errors import DataError

_MOST_ROWS = 20_000
_MOST_CHARACTERS = 2 << 20


class Values(NamedTuple):
    numbers: NDArray[np.float64]  # NaN where a cell is missing or is text
    texts: NDArray[np.object_] | None = None  # None where it isn't text; None if none is


@dataclass(frozen=True)
class Chunk:
    name: str
    lines: Sequence[int]
    columns: Sequence[Any]  # each a sequence of strings or, from a DataFrame, an array of numbers
    marks: Sequence[str | None]  # each column's decimal mark, where it is known

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, row: int) -> str:
        return f"{self.name}:{self.lines[row]}"

    def select(self, rows: Sequence[int]) -> "Chunk":
        def some(cells: Any) -> Any:
            return cells[rows] if isinstance(cells, np.ndarray) else [cells[row] for row in rows]

        return Chunk(self.name, some(self.lines), list(map(some, self.columns)), self.marks)

    def texts(self, column: int) -> list[str]:
        cells = self.columns[column]
        if isinstance(cells, np.ndarray):
            return list(map(cell_text, cells.tolist()))
        return list(map(str.strip, cells))

    def values(self, column: int) -> Values:
        cells, mark = self.columns[column], self.marks[column]
        if isinstance(cells, np.ndarray):
            return Values(cells.astype(np.float64))
        if mark != ",":
            with suppress(ValueError):  # Python's own numbers, which most are
                numbers = np.array(cells, dtype=np.float64)
                if np.isfinite(numbers).all() and "_" not in "".join(cells):
                    return Values(numbers)
        codes, distinct = pd.factorize(np.array(cells, dtype=object))
        numbers, texts = np.full(len(distinct), np.nan), np.full(len(distinct), None)
        for at, cell in enumerate(map(str.strip, distinct)):
            if found := readings(cell):
                if mark is None and "," in cell and len(set(found.values())) > 1:
                    raise DataError(
                        f"{self.where(int(np.argmax(codes == at)))}: {cell} could be "
                        f"{found[',']:g} or {found['.']:g}. Name the decimal mark with "
                        "--decimal , or --decimal ."
                    )
                numbers[at] = found.get(mark or ".", next(iter(found.values())))
            elif cell not in MISSING:
                # Each program has its own spelling of true and false.
                is_truth = cell.lower() in ("true", "false")
                texts[at] = cell.lower() if is_truth else unicodedata.normalize("NFC", cell)
        return Values(numbers[codes], None if pd.isna(texts).all() else texts[codes])

    def categories(self, column: int, values: Values) -> NDArray[Any]:
        """Numbers count by their value, so that `1` and `1.0` are one, unless that loses digits."""
        numbers, texts = values
        cells = numbers if texts is None else np.where(pd.isna(texts), numbers, texts)
        if (is_long := np.abs(numbers) >= 2**53).any():
            cells = np.where(is_long, np.array(self.texts(column), dtype=object), cells)
        return cells


def read_chunks(
    table: Table, *, decimal: str | None, had_commas: Collection[int] = (), is_slow: bool = False
) -> Iterator[Chunk]:
    """`is_slow` makes small chunks, so that slow work on them can show its progress."""
    marks: list[str | None] = [decimal] * table.width
    for number, rows in enumerate(_batches(table, _MOST_CHARACTERS // (8 if is_slow else 1))):
        columns = list(zip(*(row.cells for row in rows), strict=False))[: table.width]
        if not decimal and (not number or None in marks):
            found = guess_marks([cells[:2000] for cells in columns], table.decimal, had_commas)
            marks = [old or new for old, new in zip(marks, found, strict=True)]
        yield Chunk(table.name, [row.line for row in rows], columns, marks)


def _batches(table: Table, most_characters: int) -> Iterator[list[Row]]:
    rows: list[Row] = []
    size = 0
    for row in map(table.whole, table):
        cells = row.cells
        if table.skips_header(row):
            continue
        rows.append(row)
        size += sum(map(len, cells)) + 4 * len(cells)
        if len(rows) == _MOST_ROWS or size > most_characters:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows


def frame_chunks(
    frame: pd.DataFrame, name: str, used: Collection[int | None], had_commas: Collection[int]
) -> Iterator[Chunk]:
    """The cells that a file of this DataFrame would have. Its rows count from 0."""
    step = max(min(_MOST_ROWS, _MOST_CHARACTERS // max(len(used), 1)), 1)
    for start in range(0, len(frame), step):
        part = frame.iloc[start : start + step]
        columns = [
            _frame_cells(column) if at in used else [""] * len(part)
            for at, (_, column) in enumerate(part.items())
        ]
        texts = [() if isinstance(cells, np.ndarray) else cells for cells in columns]
        marks = guess_marks(texts, ".", had_commas)
        yield Chunk(name, range(start, start + len(part)), columns, marks)


def _frame_cells(column: "pd.Series[Any]") -> Any:
    if column.dtype == np.float32:  # its shortest digits, not those of the nearest float64
        column = pd.Series(column.to_numpy().astype(str).astype(np.float64))
    is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf"
    if is_plain and not np.isinf(column).any():
        return column.to_numpy()
    return list(map(cell_text, column.astype(object).where(column.notna(), None)))
