"""JSON Lines: on each line an object, a string or a list of tokens."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from polyseme.data.passage import ID_COLUMN, TEXT_COLUMNS, Passage
from polyseme.errors import DataError

OPENING = re.compile(r'\s*\{\s*"[^"\n]*"\s*:.*\}\s*$', re.MULTILINE)  # of a file of objects


def read_values(lines: Iterable[str], name: str) -> Iterator[tuple[int, Any]]:
    """Each line's number and value. Blank lines are skipped."""
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            value = json.loads(line, strict=False)
        except (ValueError, RecursionError) as error:
            raise DataError(
                f"{name}:{number}: this line isn't JSON ({getattr(error, 'msg', error)}). "
                "JSON Lines has one whole value on each line."
            ) from error
        yield number, value


def read_jsonl(
    lines: Iterable[str], name: str, *, column: str | None, id_column: str | None
) -> Iterator[Passage]:
    for number, record in read_values(lines, name):
        where = f"{name}:{number}"
        fields = record if isinstance(record, dict) else {TEXT_COLUMNS[0]: record}
        if fields is not record and (column or id_column):
            raise DataError(f"{where}: this line is not an object, so it has no named fields.")
        key = column or next((key for key in TEXT_COLUMNS if key in fields), TEXT_COLUMNS[0])
        content = _field(fields, key, where, "--column")
        if content is None:
            content = ""
        is_tokens = isinstance(content, list) and all(isinstance(word, str) for word in content)
        if not (is_tokens or isinstance(content, str)):
            raise DataError(
                f"{where}: expected a string or a list of strings, found {content!r:.40}. "
                "Each line holds one text."
            )
        found = _field(fields, id_column, where, "--id") if id_column else fields.get(ID_COLUMN)
        yield Passage(content, number, None if found is None else str(found))


def _field(fields: dict[str, Any], key: str, where: str, flag: str) -> Any:
    if key not in fields:
        raise DataError(
            f"{where}: there is no field {key!r}, only {', '.join(map(repr, fields)) or 'none'}. "
            f"Name the right one with {flag}."
        )
    return fields[key]
