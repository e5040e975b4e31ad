"""Writing workbooks and Parquet files, whose cells keep their types."""

import datetime as dt
import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from polyseme.data.options import ReadOptions
from polyseme.data.tables.header import Hints
from polyseme.data.tables.typed import ABSENT, cell_text
from polyseme.data.tables.workbook import read_workbook
from polyseme.errors import OutputError
from polyseme.errors.extras import import_extra

_MARK = b"polyseme table"  # which any program that saves the file again drops
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_CELL = 1_048_576, 16_384, 32_767  # Excel's limits
_MEASURED_ROWS, _WIDEST = 200, 60
# What XML can't hold, and text that looks like the escape for that.
_ESCAPED = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def write_workbook(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """One sheet, with a frozen header, a filter and readable widths. No cell is a formula."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter

    def as_cell(value: Any, line: int) -> Any:
        if _has_cell_type(value):
            return value
        text = _ESCAPED.sub(lambda found: f"_x{ord(found[0]):04X}_", cell_text(value))
        if len(text) > _LONGEST_CELL:
            raise _too_large(f"Row {line:,} has a cell of over {_LONGEST_CELL:,} characters")
        if line > 1 and not text.startswith(("=", "#")):
            return text or None
        cell = WriteOnlyCell(sheet, text)
        cell.data_type, cell.font = "s", Font(name="Calibri", size=11, bold=line == 1)
        return cell

    if len(header) > _MOST_COLUMNS:
        raise _too_large(f"The table has over {_MOST_COLUMNS:,} columns")
    book, rows = Workbook(write_only=True), iter(rows)
    sheet, first = book.create_sheet("Sheet1"), list(islice(rows, _MEASURED_ROWS))
    for at, cells in enumerate(zip(header, *first, strict=True), 1):
        width = max(len(cells[0]) + 3, 9, *(len(str(cell or "")) for cell in cells))
        sheet.column_dimensions[get_column_letter(at)].width = min(width + 2, _WIDEST)
    sheet.freeze_panes = "A2"
    try:
        for line, row in enumerate(chain([header], first, rows), 1):
            if line > _MOST_ROWS:
                raise _too_large(f"The table has over {_MOST_ROWS:,} rows")
            sheet.append([as_cell(value, line) for value in row])
        sheet.auto_filter.ref = f"A1:{get_column_letter(len(header))}{line}"
    finally:
        book.save(path)  # which also removes the sheet's temporary file
    with ZipFile(path, "a") as archive:
        archive.comment = _MARK


def write_parquet(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """The table is held in memory, since a column's last cell may decide its type."""
    parquet = require_parquet()
    import pyarrow as pa

    def as_array(cells: Sequence[Any]) -> Any:
        values = [None if cell is ABSENT else cell for cell in cells]
        kinds = {type(value) for value in values if value is not None}
        if kinds and (len(kinds) == 1 or kinds == {int, float}):
            try:
                return pa.array(values)
            except (pa.ArrowException, OverflowError, UnicodeError):
                pass  # such as a number too long for 64 bits, which text can hold
        texts = (cell_text(value).encode(errors="backslashreplace") for value in values)
        return pa.array([text or None for text in texts], pa.string())

    columns = list(zip(*rows, strict=True)) or [()] * len(header)
    table = pa.table(list(map(as_array, columns)), names=header, metadata={_MARK: b""})
    try:
        parquet.write_table(table, path)
    except pa.ArrowNotImplementedError as error:
        raise OutputError(f"Parquet can't hold this table ({error}). Write .jsonl.") from error


def require_parquet() -> Any:
    return import_extra("pyarrow.parquet", extra="parquet", purpose="Writing Parquet")


def own_header(path: Path) -> list[str]:
    """The header, if one of the two functions above was the last to write this file."""
    if path.suffix.lower() == ".parquet":
        schema = require_parquet().read_schema(path)
        return list(schema.names) if _MARK in (schema.metadata or ()) else []
    try:
        with ZipFile(path) as archive:
            is_own = archive.comment == _MARK
    except BadZipFile:
        return []
    return read_workbook(path, ReadOptions(header=True), Hints()).columns if is_own else []


def _has_cell_type(value: Any) -> bool:
    """A spreadsheet keeps 15 digits of a number, and no time zone or early date."""
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, int | Decimal):
        return len(str(value).strip("-").replace(".", "")) <= 15 and math.isfinite(value)
    is_time = isinstance(value, dt.date | dt.time | dt.timedelta)
    return is_time and not getattr(value, "tzinfo", None) and getattr(value, "year", 1900) >= 1900


def _too_large(fact: str) -> OutputError:
    return OutputError(f"{fact}, which is more than a workbook holds. Write .csv or .parquet.")
