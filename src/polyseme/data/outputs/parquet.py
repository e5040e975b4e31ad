"""Parquet: a row for each pooled sentence. Several layers are joined into one vector.

The record is in the file's metadata.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from polyseme.data.outputs.embedded import (
    EmbeddedSentence,
    GetRecord,
    SentenceVectors,
    as_row,
    storable,
    storable_tokens,
)
from polyseme.data.outputs.record import RECORD_KEY, VectorRecord, parse_record
from polyseme.data.tables.parquet import parquet_batches
from polyseme.files import atomic_output

_ROWS_PER_GROUP = 2048
_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "line": pa.int64(),
        "tokens": pa.list_(pa.string()),
        "vector": pa.list_(pa.float32()),
    }
)


def write(path: Path, sentences: Iterable[EmbeddedSentence], record: GetRecord) -> None:
    rows = (
        {
            "id": str(number) if sentence.id is None else storable(sentence.id),
            "line": sentence.line,
            "tokens": storable_tokens(sentence),
            "vector": np.ravel(vectors),
        }
        for number, (sentence, vectors) in enumerate(sentences)
    )
    with (
        atomic_output(path) as draft,
        draft.open("wb") as file,
        pq.ParquetWriter(file, _SCHEMA, use_dictionary=["tokens.list.element"]) as writer,
    ):
        while group := list(islice(rows, _ROWS_PER_GROUP)):
            writer.write_table(pa.Table.from_pylist(group, schema=_SCHEMA))
        writer.add_key_value_metadata({RECORD_KEY: record().to_json()})


def read(path: Path) -> Iterator[SentenceVectors]:
    batches = parquet_batches(path)
    names = next(batches)
    for batch in batches:
        ids, vectors = (batch[names.index(name)] for name in ("id", "vector"))
        kept = {key: batch[names.index(key)].to_pylist() for key in {"tokens", "line"} & {*names}}
        pairs = zip(ids.to_pylist(), vectors.to_numpy(zero_copy_only=False), strict=True)
        for at, pair in enumerate(pairs):
            yield as_row(*pair, {key: cells[at] for key, cells in kept.items()})


def read_record(path: Path) -> VectorRecord | None:
    with path.open("rb") as stream:
        return parse_record(
            (pq.read_metadata(stream).metadata or {}).get(RECORD_KEY.encode()), path
        )


def has_layout(path: Path) -> bool:
    with path.open("rb") as stream:
        return bool(pq.read_schema(stream).names == _SCHEMA.names)
