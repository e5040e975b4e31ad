"""Parsing JSON and JSON Lines, with errors that name the line."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from polyseme.errors import DataError
from polyseme.files.limits import load_json

OPENING = re.compile(r'\s*\{\s*"[^"\n]*"\s*:.*\}\s*$', re.MULTILINE)  # of a file of objects

_OFFSET = re.compile(r"(-?[0-9]{1,18})(?:\.0+)?")


def parse(source: str, name: str, line: int | None = None) -> Any:
    """The value on one line of a file or, with no `line`, in all of it."""
    where = f"{name}:{line}" if line else name
    try:
        return load_json(source, where)
    except json.JSONDecodeError as error:
        rest = source[error.pos :][:30].strip()
        is_cut = not rest or error.msg.startswith("Unterminated")
        fault = "it is cut short" if is_cut else f"{error.msg.removesuffix(' at')}, at {rest!r}"
        if line:
            fix = " `jq -c '.[]'` converts one JSON array to that." * (source.strip() == "[")
            raise DataError(
                f"{where}: this line isn't JSON ({fault}). "
                f"JSON Lines has one whole value on each line.{fix}"
            ) from error
        raise DataError(
            f"{name}:{error.lineno}: this isn't JSON, from column {error.colno} ({fault})."
        ) from error
    except ValueError as error:
        raise DataError(f"{where}: this JSON has a number with too many digits.") from error


def read_values(lines: Iterable[str], name: str) -> Iterator[tuple[int, Any]]:
    """Each line's number and value. Blank lines are skipped."""
    for number, line in enumerate(lines, start=1):
        if line.strip():
            yield number, parse(line, name, number)


def as_offset(value: Any) -> int | None:
    """12 for 12, and for 12.0 and "12", which it becomes on its way through a table."""
    match = _OFFSET.fullmatch(str(value).strip()) if isinstance(value, int | float | str) else None
    return int(match[1]) if match else None
