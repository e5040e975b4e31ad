"""A sheet of a workbook, as a table."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import Any

from polyseme.data.columns import INDEX, has_name
from polyseme.data.options import ReadOptions
from polyseme.data.tables import xlsx
from polyseme.data.tables.header import LONGEST_PREAMBLE, Hints, TableHeader, find_header
from polyseme.data.tables.table import SAMPLE_ROWS, Row, Table
from polyseme.data.tables.typed import typed_row
from polyseme.errors import DataError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn
from polyseme.files import StrPath
from polyseme.files.damage import reporting_damage
from polyseme.wording import counted


def read_workbook(path: StrPath, options: ReadOptions, hints: Hints) -> Table:
    """By default, the first visible sheet with a wanted column, or else with any cells.

    A sheet is held in memory whole.
    """
    sheet = _Sheet(path, options.sheet, hints.names() or hints.usual)
    header = find_header(list(islice(sheet.rows(), SAMPLE_ROWS)), str(path), options, hints)
    sheet.fill_merged_cells(header.n_rows)
    sheet.report_faults(header)
    rows = header.body(sheet.rows(), str(path))
    return Table(
        name=str(path),
        format="xlsx",
        columns=header.columns,
        width=header.width,
        rows=(row for row in rows if row.cells and (hints.keeps_empty_rows or not row.is_empty)),
        decimal=".",
    )


class _Sheet:
    """Rows and columns count from 0, at the cell A1."""

    def __init__(self, path: StrPath, wanted: str | None, columns: Collection[str]) -> None:
        import python_calamine as calamine

        self._path = path
        fix = f"If it is text, use {argument('format', 'csv')}."
        with reporting_damage(path, "a workbook", kind=DataError, fix=fix):
            with open(path, "rb") as file:
                xlsx.check_size(file, path)
                file.seek(0)
                with calamine.CalamineWorkbook.from_filelike(file) as book:
                    sheet = self._choose(book, wanted, columns)
                self._faults = xlsx.find_faults(file, sheet.name, path) if sheet else {}
            self._values: list[list[Any]] = sheet.to_python() if sheet else []
        start: tuple[int, int] = (sheet and sheet.start) or (0, 0)
        self._top, self._left = start
        self._merged = (sheet and sheet.merged_cell_ranges) or []
        self._width = len(self._values[0]) if self._values else 0
        # calamine drops formulas without a value, and so any last rows that have nothing else.
        n_rows = max((row + 1 - self._top for row, _ in self._faults), default=0)
        self._values += [[""] * self._width for _ in range(n_rows - len(self._values))]

    def _choose(self, book: Any, wanted: str | None, columns: Collection[str]) -> Any:
        from python_calamine import SheetVisibleEnum

        names = book.sheet_names
        if wanted is None:
            shown = [one for one in book.sheets_metadata if one.visible == SheetVisibleEnum.Visible]
            names = [one.name for one in shown]
        elif found := [name for name in names if name.casefold() == str(wanted).casefold()]:
            names = found
        elif INDEX.fullmatch(str(wanted)) and -len(names) <= int(wanted) < len(names):
            names = [names[int(wanted)]]
        else:
            listed = ", ".join(map(repr, names))
            raise DataError(f"{self._path} has no sheet {wanted!r}, only {listed}.")
        chosen = None
        for sheet in map(book.get_sheet_by_name, names):
            if has_name(map(str, chain(*sheet.to_python(nrows=LONGEST_PREAMBLE))), columns):
                chosen = sheet
                break
            chosen = chosen or (sheet if sheet.height else None)
        others = (name for name in names if chosen and name != chosen.name)
        if chosen and any(book.get_sheet_by_name(name).height for name in others):
            warn(
                f"Reading the sheet {chosen.name!r} of {self._path}. {argument('sheet')} "
                "chooses another."
            )
        return chosen

    def rows(self) -> Iterator[Row]:
        """A cell with a fault is blank. An error keeps its text among the row's values."""
        yield from (Row(at + 1, []) for at in range(self._top))
        faults = defaultdict[int, list[tuple[int, str]]](list)
        for (at, column), fault in self._faults.items():
            if 0 <= column - self._left < self._width:
                faults[at].append((column - self._left, fault))
        for at, cells in enumerate(self._values, self._top):
            row = typed_row(at + 1, map(_as_typed, cells))
            for column, fault in faults.get(at, ()):
                row.cells[column] = ""
                if row.values:
                    row.values[column] = None if fault == xlsx.UNCALCULATED else fault
            yield row

    def fill_merged_cells(self, first_row: int) -> None:
        """A workbook stores the value only at the top left. Headers and titles stay as they are."""
        for (top, left), (bottom, right) in self._merged:
            rows = self._values[max(top - self._top, 0) : max(bottom + 1 - self._top, 0)]
            start, stop = left - self._left, min(right + 1 - self._left, self._width)
            is_note = stop - start == self._width > 1  # across the whole table
            if rows and top >= max(first_row, self._top) and 0 <= start < stop and not is_note:
                for cells in rows:
                    cells[start:stop] = [rows[0][start]] * (stop - start)

    def report_faults(self, header: TableHeader) -> None:
        by_column = defaultdict[int, Counter[str]](Counter)
        first_rows: dict[int, int] = {}
        for (row, column), fault in self._faults.items():
            if row >= header.n_rows:
                by_column[column - self._left][fault] += 1
                first_rows.setdefault(column - self._left, row + 1)
        for column, faults in sorted(by_column.items()):
            name = header.columns[column] if 0 <= column < len(header.columns) else ""
            found = ", ".join(f"{count:,} {fault}" for fault, count in faults.most_common())
            fix = " To calculate formulas, open the workbook in a spreadsheet and save it."
            warn(
                f"{self._path}:{first_rows[column]}: column {name or column!r} has "
                f"{counted(faults.total(), 'cell')} with no value ({found}), read as blank."
                + fix
                * (xlsx.UNCALCULATED in faults)
            )


def _as_typed(value: Any) -> Any:
    """calamine gives a float for every number, and an empty string for an empty cell."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return int(value)
    return None if value == "" else value
