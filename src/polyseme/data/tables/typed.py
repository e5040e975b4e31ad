"""Cells that have types, and two tables of them: JSON Lines and DataFrames."""

import json
from collections.abc import Iterable, Iterator
from copy import copy
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from polyseme.data.jsonl import read_values
from polyseme.data.tables.table import SAMPLE_ROWS, Row, Table
from polyseme.errors import DataError
from polyseme.errors.warnings import without_warnings
from polyseme.files import TextFile

if TYPE_CHECKING:
    from pandas import DataFrame, Series

_FRAME_VALUES = 1 << 18  # converted at once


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


def typed_row(line: int, values: Iterable[Any]) -> Row:
    """Some programs store strings as plain bytes, which are taken as UTF-8."""
    plain = [
        value.decode(errors="backslashreplace") if isinstance(value, bytes) else value
        for value in values
    ]
    return Row(line, list(map(cell_text, plain)), plain)


def read_frame(frame: "DataFrame") -> Table:
    """The cells that a file of this DataFrame would have. Its rows count from 0."""
    names = [str(name).strip() for name in frame.columns]

    def rows() -> Iterator[Row]:
        step = _FRAME_VALUES // max(len(names), 1) + 1
        for start in range(0, len(frame), step):
            columns = [frame_values(cells) for _, cells in frame.iloc[start : start + step].items()]
            for number, values in enumerate(zip(*columns, strict=True), start):
                yield typed_row(number, values)

    return Table(
        name="the DataFrame",
        format="DataFrame",
        columns=names,
        width=len(names),
        rows=rows(),
        decimal=".",
    )


def frame_values(column: "Series[Any]") -> list[Any]:
    """As Python's values, with None for each kind of missing one."""
    if column.dtype == np.float32:  # its shortest digits, not those of the nearest float64
        column = column.astype(str).astype(np.float64)
    return [
        None if is_missing else value.tolist() if isinstance(value, np.ndarray) else value
        for value, is_missing in zip(column.tolist(), column.isna().tolist(), strict=True)
    ]


def read_json_table(lines: Iterable[str], file: TextFile) -> Table:
    """The columns are all the keys in the file. A key that a line lacks is a missing cell."""
    records = _objects(lines, file.name)
    sample = list(islice(records, SAMPLE_ROWS))
    is_read_twice = len(sample) == SAMPLE_ROWS and file.is_rereadable
    everything = without_warnings(_objects(copy(file), file.name)) if is_read_twice else sample
    keys = dict.fromkeys(key for _, record in everything for key in record)

    def rows() -> Iterator[Row]:
        for line, record in chain(sample, records):
            if new := record.keys() - keys.keys():
                raise DataError(
                    f"{file.name}:{line}: the field {min(new)!r} is new here, after the columns "
                    "were taken from the first lines. Give a file in place of a pipe."
                )
            yield typed_row(line, [record.get(key, ABSENT) for key in keys])

    columns = [key.strip() for key in keys]
    return Table(
        name=file.name, format="jsonl", columns=columns, width=len(keys), rows=rows(), decimal="."
    )


def _objects(lines: Iterable[str], name: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, record in read_values(lines, name):
        if not isinstance(record, dict):
            raise DataError(
                f"{name}:{line}: a table in JSON Lines has one object on each line, and this is "
                "something else. `jq -c '.[]'` converts an array of objects."
            )
        yield line, record
