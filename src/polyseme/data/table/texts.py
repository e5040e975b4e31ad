"""One column of a table, as passages."""

from collections.abc import Iterator

from polyseme.data.passage import ID_COLUMN, TEXT_COLUMNS, Passage
from polyseme.data.table.table import Table


def read_texts(
    table: Table, *, column: str | None, id_column: str | None, column_flag: str
) -> Iterator[Passage]:
    if not table.width:
        return
    if column is None:
        usual = (name for name in TEXT_COLUMNS if table.find(name) is not None)
        column = next(usual, "0" if table.width == 1 else TEXT_COLUMNS[0])
    text_at = table.require(column, column_flag)
    id_at = table.require(id_column, "--id") if id_column else table.find(ID_COLUMN)
    for row in table:
        line, cells = row
        if len(cells) <= max(text_at, id_at or 0):
            raise table.short_row(row)
        if not table.skips_header(row):
            row_id = None if id_at is None else cells[id_at].strip() or None
            yield Passage(cells[text_at], line, row_id)
