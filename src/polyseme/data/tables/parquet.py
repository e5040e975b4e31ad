"""Parquet, as one file or as a folder of parts."""

import os
import re
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from polyseme.data.formats import folder_files
from polyseme.data.options import ReadOptions
from polyseme.data.tables.table import Row, Table
from polyseme.data.tables.typed import typed_row
from polyseme.errors import DataError
from polyseme.errors.extras import import_extra
from polyseme.files import StrPath
from polyseme.files.damage import reporting_damage

_BATCH_VALUES = 1 << 18
_PANDAS_INDEX = re.compile(r"__index_level_[0-9]+__|__null_dask_index__")  # with no name
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(path: StrPath) -> Table:
    """A part in a subfolder called `year=2020` has that value in a column called `year`."""
    is_folder = os.path.isdir(path)
    parts = folder_files(path, ReadOptions(format="parquet")) if is_folder else [Path(path)]
    partitions = [_partition(part.relative_to(path)) if is_folder else {} for part in parts]
    names: list[str] = []
    for part, partition in zip(parts, partitions, strict=True):
        with closing(parquet_batches(part)) as batches:
            known = set(names)
            names += [name for name in next(batches) if name not in known]
        names += [name for name in partition if name not in names]
    names = [name for name in names if not _PANDAS_INDEX.fullmatch(name)]

    def rows() -> Iterator[Row]:
        number = 0
        for part, partition in zip(parts, partitions, strict=True):
            batches = parquet_batches(part)
            own_names = next(batches)
            for batch in batches:
                with _reading(part):
                    own = dict(zip(own_names, map(_values, batch), strict=True))
                n_rows = len(batch[0]) if batch else 0
                columns = [own.get(name) or [partition.get(name)] * n_rows for name in names]
                for values in zip(*columns, strict=True):
                    yield typed_row(number := number + 1, values)

    return Table(
        name=str(path), format="parquet", columns=names, width=len(names), rows=rows(), decimal="."
    )


def parquet_batches(path: StrPath) -> Generator[Any]:
    """The names of the columns, and then their arrays, some rows at a time."""
    parquet = import_extra("pyarrow.parquet", extra="parquet", purpose="Reading Parquet")
    with (
        _reading(path),
        open(path, "rb") as stream,
        parquet.ParquetFile(stream, pre_buffer=False) as file,
    ):
        yield (names := file.schema_arrow.names)
        for batch in file.iter_batches(min(_BATCH_VALUES // max(len(names), 1) + 1, 4096)):
            yield batch.columns


def _partition(part: Path) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in part.parent.parts if "=" in folder)
    return {unquote(key): None if cell == _NULL_PARTITION else unquote(cell) for key, cell in pairs}


def _reading(path: StrPath) -> AbstractContextManager[None]:
    return reporting_damage(path, "a Parquet file", kind=DataError)


def _values(column: Any) -> list[Any]:
    if column.type == "float":  # its shortest digits, not those of the nearest float64
        column = column.cast("string").cast("double")
    return list(column.to_pylist())
