"""Parquet: a row for each pooled sentence. Several layers are joined into one vector."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from polyseme.data.outputs.embedded import Embedded, storable, storable_tokens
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


def write(path: Path, sentences: Iterable[Embedded]) -> None:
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
