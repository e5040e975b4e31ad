"""Texts and their ids, from a table's columns or from the fields of JSON Lines."""

from collections.abc import Iterable, Iterator
from typing import Any

from polyseme.data.formats import id_argument
from polyseme.data.jsonl import read_values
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


def read_json_texts(
    lines: Iterable[str], name: str, options: ReadOptions, text_argument: str
) -> Iterator[Passage]:
    column, id_column = next(iter(options.text), None), options.id_column
    flags = argument(text_argument), id_argument()
    for number, record in read_values(lines, name):
        where = f"{name}:{number}"
        fields = record if isinstance(record, dict) else {TEXT_COLUMNS[0]: record}
        if fields is not record and (column or id_column):
            raise DataError(f"{where}: this line is not an object, so it has no named fields.")
        key = column or next((key for key in TEXT_COLUMNS if key in fields), TEXT_COLUMNS[0])
        value = _field(fields, key, where, flags[0])
        content = value or "" if isinstance(value, str | None) else as_tokens(value)
        if content is None:
            raise DataError(
                f"{where}: expected a string or a list of strings, found {value!r:.40}. "
                "Each line holds one text."
            )
        found = _field(fields, id_column, where, flags[1]) if id_column else fields.get(ID_COLUMN)
        yield Passage(content, number, None if found is None else str(found))


def _field(fields: dict[str, Any], key: str, where: str, flag: str) -> Any:
    if key not in fields:
        raise DataError(
            f"{where}: there is no field {key!r}, only {', '.join(map(repr, fields)) or 'none'}. "
            f"Name the right one with {flag}."
        )
    return fields[key]
