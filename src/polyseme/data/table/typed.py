"""Tables whose cells have types: Parquet and JSON Lines."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

from polyseme.data.jsonl import read_values
from polyseme.data.table.dialect import SAMPLE_LINES
from polyseme.data.table.table import Row, Table
from polyseme.errors import DataError, import_extra, warn

_PARQUET_VALUES = 1 << 18  # read at once


class _Absent(str):
    __slots__ = ()


ABSENT = _Absent()  # the empty cell of a key that a line of JSON lacks


def cell_text(value: Any) -> str:
    """A value as it would be typed, so that every format gives the same cells."""
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return ""
    if isinstance(value, float):
        return repr(float(value)).removesuffix(".0")
    if isinstance(value, list) and all(isinstance(token, str) for token in value):
        return " ".join(value)
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value).removesuffix(" 00:00:00")


def read_parquet(path: str) -> Table:
    columns = parquet_batches(path)
    names = next(columns)

    def rows() -> Iterator[Row]:
        cells = (row for batch in columns for row in zip(*map(_texts, batch), strict=True))
        with _reading_parquet(path):
            yield from (Row(number, list(row)) for number, row in enumerate(cells, start=1))

    return Table(name=path, columns=names, width=len(names), rows=rows(), decimal=".")


def parquet_batches(path: str) -> Iterator[Any]:
    """The names of the columns, and then their arrays, some rows at a time."""
    parquet = import_extra("pyarrow.parquet", extra="parquet", purpose="Reading Parquet")
    with (
        _reading_parquet(path),
        open(path, "rb") as stream,
        parquet.ParquetFile(stream, pre_buffer=False) as file,
    ):
        yield (names := file.schema_arrow.names)
        for batch in file.iter_batches(min(_PARQUET_VALUES // max(len(names), 1) + 1, 4096)):
            yield batch.columns


@contextmanager
def _reading_parquet(path: str) -> Iterator[None]:
    """A bad string or date shows only when it becomes a Python value, and not as Arrow's error."""
    from pyarrow import ArrowException

    try:
        yield
    except (OSError, ArrowException, ValueError, OverflowError) as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"Can't read {path} as Parquet: {reason}") from error


def _texts(column: Any) -> list[str]:
    if column.type == "float":  # its shortest digits, not those of the nearest float64
        column = column.cast("string").cast("double")
    return list(map(cell_text, column.to_pylist()))


def read_json_table(lines: Iterable[str], name: str) -> Table:
    """The columns are the keys in the first lines. A key that a line lacks is a missing cell."""
    records = _objects(lines, name)
    sample = list(islice(records, SAMPLE_LINES))
    keys = list(dict.fromkeys(key for _, record in sample for key in record))

    def rows() -> Iterator[Row]:
        known = set(keys)
        for line, record in chain(sample, records):
            if new := record.keys() - known:
                warn(f"{name}:{line}: leaving out {min(new)!r}, which no earlier line has.")
                known.update(new)
            yield Row(line, [cell_text(record.get(key, ABSENT)) for key in keys])

    columns = [key.strip() for key in keys]
    return Table(name=name, columns=columns, width=len(keys), rows=rows(), decimal=".")


def _objects(lines: Iterable[str], name: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, record in read_values(lines, name):
        if not isinstance(record, dict):
            raise DataError(
                f"{name}:{line}: a table in JSON Lines has one object on each line, and this is "
                "something else. `jq -c '.[]'` converts an array of objects."
            )
        yield line, record
