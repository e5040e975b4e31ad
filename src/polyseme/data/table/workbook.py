"""A sheet of a workbook, as a table."""

import os
import re
import zipfile
from itertools import chain, islice
from typing import IO

from polyseme.data.table.dialect import SAMPLE_LINES
from polyseme.data.table.header import Hints, find_head
from polyseme.data.table.table import INDEX, Row, Table
from polyseme.data.table.typed import cell_text
from polyseme.errors import DataError, warn
from polyseme.files.blocks import DAMAGE
from polyseme.files.limits import LARGEST_SHEET, check_zip, past_limit

_FILLED_CELL = re.compile(rb'c r="([A-Z]{1,7})([0-9]{1,10})"[^/>]*>')


def read_workbook(path: str, hints: Hints, *, sheet: str | None, header: bool | None) -> Table:
    """By default, the first visible sheet that has cells. A sheet is held in memory whole."""
    import python_calamine as calamine

    try:
        with open(path, "rb") as file:
            _check_size(file, path)
            file.seek(0)
            book = calamine.CalamineWorkbook.from_filelike(file)
        with book:
            names = book.sheet_names
            if sheet is None:
                shown = calamine.SheetVisibleEnum.Visible
                names = [found.name for found in book.sheets_metadata if found.visible == shown]
            else:
                names = [_find_sheet(names, sheet, path)]
            filled = [page for page in map(book.get_sheet_by_name, names) if page.height]
        values = filled[0].to_python() if filled else []
    except (calamine.CalamineError, zipfile.BadZipFile, *DAMAGE, RuntimeError, ValueError) as error:
        if reason := getattr(error, "strerror", None):
            raise DataError(f"Can't read {path}: {reason}.") from error
        raise DataError(
            f"Can't read {path} as a workbook ({error}). If it is text, use --format csv."
        ) from error
    if len(filled) > 1:
        warn(f"Reading the sheet {filled[0].name!r} of {path}. --sheet chooses another.")
    top = (filled[0].start or (0,))[0] if filled else 0
    rows = (Row(top + n, list(map(cell_text, row))) for n, row in enumerate(values, start=1))
    sample = list(islice(rows, SAMPLE_LINES))
    head = find_head(sample, path, hints, header)
    body = (row for row in chain(sample, rows) if row.line >= head.first_line)
    body = (row for row in body if hints.keeps_empty_rows or not row.is_empty)
    return Table(name=path, columns=head.columns, width=head.width, rows=body, decimal=".")


def _find_sheet(names: list[str], sheet: str, path: str) -> str:
    for name in names:
        if name.casefold() == sheet.casefold():
            return name
    if INDEX.fullmatch(sheet) and -len(names) <= int(sheet) < len(names):
        return names[int(sheet)]
    raise DataError(f"{path} has no sheet {sheet!r}, only {', '.join(map(repr, names))}.")


def _check_size(file: IO[bytes], path: str) -> None:
    """calamine makes room for every cell up to the furthest, and ends the process if it can't."""
    if not zipfile.is_zipfile(file):
        return
    with zipfile.ZipFile(file) as archive:
        check_zip(archive, os.path.getsize(path), path)
        for name in archive.namelist():
            if "worksheets/" in name and name.endswith(".xml"):
                with archive.open(name) as sheet:
                    column, row = _far_corner(sheet)
                width = sum((ord(letter) - 64) * 26**at for at, letter in enumerate(column[::-1]))
                if width * row > LARGEST_SHEET:
                    what = f"a sheet that reaches column {column} and row {row}"
                    fix = "Clear any stray cell, or save the sheet as CSV."
                    raise past_limit(path, what, f"{LARGEST_SHEET:,} cells", fix)


def _far_corner(sheet: IO[bytes]) -> tuple[str, int]:
    columns, last_row, rest = {b"A"}, 0, b""
    while block := sheet.read(1 << 20):
        if cells := _FILLED_CELL.findall(rest + block):
            letters, rows = zip(*cells, strict=True)
            columns.update(letters)
            last_row = max(last_row, *map(int, set(rows)))
        rest = block[-200:]  # a cell may be cut in two
    return max(columns, key=lambda letters: (len(letters), letters)).decode(), last_row
