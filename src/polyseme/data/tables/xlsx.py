"""What calamine doesn't tell of an .xlsx file: how far a sheet reaches, and its faulty cells."""

import os
import re
from collections.abc import Iterator
from typing import IO
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

from polyseme.files import StrPath
from polyseme.files.limits import LARGEST_SHEET, LimitError, check_zip, past_limit

UNCALCULATED = "uncalculated formula"

_FILLED_CELL = re.compile(rb'c r="([A-Z]{1,7})([0-9]{1,10})"[^/>]*>')
_FORMULA_OR_ERROR = re.compile(rb'[<:]f[ />]|t="e"')
_REFERENCE = re.compile("([A-Z]{1,7})([0-9]{1,10})")


def check_size(file: IO[bytes], path: StrPath) -> None:
    """calamine makes room for every cell up to the furthest, and ends the process if it can't."""
    if not is_zipfile(file):
        return
    with ZipFile(file) as archive:
        check_zip(archive, os.path.getsize(path), path)
        for part in archive.namelist():
            if "worksheets/" in part and part.endswith(".xml"):
                columns, last_row = {b"A"}, 0
                for block in _blocks(archive, part):
                    if cells := _FILLED_CELL.findall(block):
                        letters, rows = zip(*cells, strict=True)
                        columns.update(letters)
                        last_row = max(last_row, *map(int, set(rows)))
                last = max(map(bytes.decode, columns), key=_column_number)
                if _column_number(last) * last_row > LARGEST_SHEET:
                    raise _too_large(path, f"column {last} and row {last_row}")


def find_faults(file: IO[bytes], sheet: str, path: StrPath) -> dict[tuple[int, int], str]:
    """The errors and uncalculated formulas of a sheet, by row and column from 0."""
    if not is_zipfile(file):
        return {}
    with ZipFile(file) as archive:
        if "xl/workbook.xml" not in archive.namelist():  # another kind of workbook
            return {}
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        part = _find_part(archive, book, sheet)
        if not any(map(_FORMULA_OR_ERROR.search, _blocks(archive, part))):
            return {}
        # XlsxWriter stores 0 for each formula, and asks the spreadsheet to calculate them all.
        asks = (one.get("fullCalcOnLoad") in ("1", "true") for one in book.iterfind("{*}calcPr"))
        placeholders = ("", "0") if any(asks) else ("",)
        faults = {}
        with archive.open(part) as xml:
            for (row, column), cell in _cells(xml):
                value, kind = cell.findtext("{*}v", ""), cell.get("t")
                is_formula = cell.find("{*}f") is not None
                is_empty_text = kind == "inlineStr" or (kind == "str" and not value)
                if kind == "e" or (is_formula and value in placeholders and not is_empty_text):
                    if row * max(column, 1) > LARGEST_SHEET:
                        raise _too_large(path, f"row {row}")
                    faults[row - 1, column - 1] = value[:20] if kind == "e" else UNCALCULATED
        return faults


def _find_part(archive: ZipFile, book: ElementTree.Element, sheet: str) -> str:
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {one.get("Id"): one.get("Target", "") for one in relations}
    entry = {one.get("name"): one for one in book.iterfind("{*}sheets/{*}sheet")}[sheet]
    target = targets[next((own for key, own in entry.items() if key.endswith("}id")), None)]
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _cells(xml: IO[bytes]) -> Iterator[tuple[tuple[int, int], ElementTree.Element]]:
    """Each with its row and column from 1. One that doesn't state them follows the last."""
    row = 0
    for _, element in ElementTree.iterparse(xml):
        if element.tag.rpartition("}")[2] == "row":
            row, column = int(element.get("r", row + 1)), 0
            for cell in element:
                stated = _REFERENCE.fullmatch(cell.get("r", ""))
                row, column = (
                    (int(stated[2]), _column_number(stated[1])) if stated else (row, column + 1)
                )
                yield (row, column), cell
            element.clear()


def _blocks(archive: ZipFile, part: str) -> Iterator[bytes]:
    """They overlap, so that no tag is seen only in halves."""
    with archive.open(part) as xml:
        rest = b""
        while block := xml.read(1 << 20):
            yield rest + block
            rest = block[-200:]


def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**at for at, letter in enumerate(reversed(letters)))


def _too_large(path: StrPath, corner: str) -> LimitError:
    fix = "Clear any stray cell, or save the sheet as CSV."
    return past_limit(path, f"a sheet that reaches {corner}", f"{LARGEST_SHEET:,} cells", fix)
