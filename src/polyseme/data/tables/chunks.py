"""A table some rows at a time, by column, with its cells read as numbers or as text."""

import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from polyseme.data.tables.numbers import guess_marks, has_mark, readings
from polyseme.data.tables.table import MISSING, Row, Table
from polyseme.data.tables.typed import cell_text, frame_values
from polyseme.errors import DataError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn

_MOST_ROWS = 20_000
_MOST_CHARACTERS = 2 << 20
_CHARACTERS_PER_COLUMN = 8192  # some hundreds of rows, however wide the table is


class Values(NamedTuple):
    numbers: NDArray[np.float64]  # NaN where a cell is missing or is text
    texts: NDArray[np.object_] | None = None  # None where it isn't text; None if none is


@dataclass(frozen=True)
class Chunk:
    name: str
    lines: Sequence[int]
    columns: Sequence[Any]  # each a sequence of strings or, from a DataFrame, an array of numbers
    marks: Sequence[str | None]  # each column's decimal mark, where it is known
    given: Sequence[Sequence[Any]] = ()  # if asked for, each row's cells with their own types

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, row: int) -> str:
        return f"{self.name}:{self.lines[row]}"

    def select(self, rows: Sequence[int]) -> "Chunk":
        def some(cells: Any) -> Any:
            return cells[rows] if isinstance(cells, np.ndarray) else [cells[row] for row in rows]

        columns, given = list(map(some, self.columns)), self.given and some(self.given)
        return Chunk(self.name, some(self.lines), columns, self.marks, given)

    def is_blank(self, row: int) -> bool:
        return not any(cell_text(cells[row]).strip() for cells in self.columns)

    def texts(self, column: int) -> list[str]:
        cells = self.columns[column]
        if isinstance(cells, np.ndarray):
            return list(map(cell_text, cells.tolist()))
        return list(map(str.strip, cells))

    def values(self, column: int, *, missing: Collection[str] = MISSING) -> Values:
        """`missing` are the spellings of a missing value."""
        cells, mark = self.columns[column], self.marks[column]
        if isinstance(cells, np.ndarray):
            return Values(cells.astype(np.float64))
        if mark != ",":
            with suppress(ValueError):  # Python's own numbers, which most are
                numbers, joined = np.array(cells, dtype=np.float64), "".join(cells)
                if np.isfinite(numbers).all() and "_" not in joined and (mark or "." not in joined):
                    return Values(numbers)
        codes, distinct = pd.factorize(np.array(cells, dtype=object))
        numbers, texts = np.full(len(distinct), np.nan), np.full(len(distinct), None)
        ambiguous = []
        for at, cell in enumerate(map(str.strip, distinct)):
            if found := readings(cell):
                if mark is None and len(set(found.values())) > 1:
                    ambiguous.append(at)
                numbers[at] = found.get(mark or ".", next(iter(found.values())))
            elif cell not in missing:
                # Each program has its own spelling of true and false.
                is_truth = cell.lower() in ("true", "false")
                texts[at] = cell.lower() if is_truth else unicodedata.normalize("NFC", cell)
        if ambiguous and pd.notna(numbers).sum() >= pd.notna(texts).sum():
            raise self._ambiguous(column, int(np.argmax(codes == ambiguous[0])))
        return Values(numbers[codes], None if pd.isna(texts).all() else texts[codes])

    def has_percentages(self, column: int) -> bool:
        cells = self.columns[column]
        return not isinstance(cells, np.ndarray) and "%" in "".join(cells)

    def check_percentages(self, column: int, values: Values, had_them: bool | None) -> None:
        """In a column of numbers, `20%` is 0.2. Name a cell that may be on the other scale.

        `had_them` says whether training's column had percent signs, if that is known.
        """
        if not (had_them or self.has_percentages(column)):
            return
        cells = self.texts(column)
        has_sign = np.array(["%" in cell for cell in cells])
        if (is_bare := ~has_sign & (np.abs(values.numbers) > 1)).any():
            cell = cells[row := int(is_bare.argmax())]
            raise DataError(
                f"{self.where(row)}: {cell} has no % sign, in a column of percentages. Write "
                f"{cell}% if that is what it means."
            )
        if had_them is False:
            cell = cells[row := int(has_sign.argmax())]
            warn(
                f"{self.where(row)}: {cell} is read as {values.numbers[row]:g}. In training, this "
                "column had no % signs."
            )

    def _ambiguous(self, column: int, row: int) -> DataError:
        found = readings(cell := self.columns[column][row].strip())
        return DataError(
            f"{self.where(row)}: {cell} could be {min(found.values()):g} or "
            f"{max(found.values()):g}. Name the decimal mark with {argument('decimal', ',')} or "
            f"{argument('decimal', '.')}"
        )

    def categories(self, column: int, values: Values) -> NDArray[Any]:
        """Numbers count by their value, so that `1` and `1.0` are one, unless that loses digits."""
        numbers, texts = values
        cells = numbers if texts is None else np.where(pd.isna(texts), numbers, texts)
        if (is_long := np.abs(numbers) >= 2**53).any():
            cells = np.where(is_long, np.array(self.texts(column), dtype=object), cells)
        return cells


def read_chunks(
    table: Table,
    *,
    decimal: str | None,
    had_commas: Collection[int] = (),
    is_slow: bool = False,
    keeps_values: bool = False,
) -> Iterator[Chunk]:
    """The table's rows in chunks.

    Args:
        decimal: the decimal mark, if the user gave it.
        had_commas: columns that had decimal commas in training.
        is_slow: make small chunks, so that slow work on them can show its progress. The numbers
            that are read are the same.
        keeps_values: fill in each chunk's `given`.
    """
    settled: list[str | None] = [decimal] * table.width
    most_characters = max(_MOST_CHARACTERS, table.width * _CHARACTERS_PER_COLUMN)
    for batch in _batches(map(table.whole, table), most_characters):
        columns, marks = _columns(batch, table.width), settled
        if None in settled:
            unsettled = [
                () if mark else cells for mark, cells in zip(settled, columns, strict=True)
            ]
            known = set(filter(None, settled))
            default = table.decimal or (known.pop() if len(known) == 1 else None)
            found = guess_marks(unsettled, default, had_commas)
            marks = [old or new for old, new in zip(settled, found, strict=True)]
            # A column of whole numbers stays open, since a later cell may show its mark.
            settled = [
                mark if not cells or has_mark("".join(cells)) else None
                for mark, cells in zip(marks, unsettled, strict=True)
            ]
        for rows in _batches(batch, _MOST_CHARACTERS // 8) if is_slow else [batch]:
            given = [(row.values or row.cells)[: table.width] for row in rows if keeps_values]
            own = _columns(rows, table.width) if is_slow else columns
            yield Chunk(table.name, [row.line for row in rows], own, marks, given)


def _columns(rows: list[Row], width: int) -> list[tuple[str, ...]]:
    return list(zip(*(row.cells for row in rows), strict=False))[:width]


def _batches(rows: Iterable[Row], most_characters: int) -> Iterator[list[Row]]:
    batch: list[Row] = []
    size = 0
    for row in rows:
        batch.append(row)
        size += sum(map(len, row.cells)) + 4 * len(row.cells)
        if len(batch) == _MOST_ROWS or size > most_characters:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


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
    is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf"
    if is_plain and column.dtype != np.float32 and not np.isinf(column).any():
        return column.to_numpy()
    return list(map(cell_text, frame_values(column)))
