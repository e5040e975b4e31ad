"""Texts in JSON Lines: on each line an object, a string or a list of tokens."""

from collections.abc import Iterable, Iterator
from typing import Any

from polyseme.data.formats import id_argument
from polyseme.data.jsonl import read_values
from polyseme.data.options import ReadOptions
from polyseme.data.texts.passage import ID_COLUMN, TEXT_COLUMNS, Passage, as_tokens
from polyseme.errors import DataError
from polyseme.errors.arguments import argument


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
