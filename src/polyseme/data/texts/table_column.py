"""One column of a table, as passages."""

from collections.abc import Iterator

from polyseme.data.formats import id_argument
from polyseme.data.options import ReadOptions
from polyseme.data.tables import Table
from polyseme.data.texts.passage import ID_COLUMN, TEXT_COLUMNS, Passage, as_tokens
from polyseme.errors import DataError
from polyseme.errors.arguments import argument


def read_column(table: Table, options: ReadOptions, text_argument: str) -> Iterator[Passage]:
    if not table.width:
        return
    usual = (name for name in TEXT_COLUMNS if table.find(name) is not None)
    column = options.text[0] if options.text else next(usual, "0" if table.width == 1 else None)
    if column is None:
        as_lines = f", or read whole lines with {argument('format', 'text')}"
        raise DataError(
            f"{table.name} is a table with no column 'text'. Its columns are {table.listed()}. "
            f"Name one with {argument(text_argument)}{as_lines * (table.format in ('csv', 'tsv'))}."
        )
    text_at = table.require(column, argument(text_argument))
    id_column = options.id_column
    id_at = table.require(id_column, id_argument()) if id_column else table.find(ID_COLUMN)
    for row in table:
        if len(row.cells) <= max(text_at, id_at or 0):
            raise table.short_row(row)
        row_id = None if id_at is None else row.cells[id_at].strip() or None
        tokens = as_tokens(row.values[text_at]) if row.values else None
        yield Passage(row.cells[text_at] if tokens is None else tokens, row.line, row_id)
