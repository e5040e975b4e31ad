"""NumPy's .npy: one array of pooled vectors, with a JSON list of its rows' ids beside it.

The record follows the array's bytes, where `numpy.load` doesn't look.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np

from polyseme.data.jsonl import parse
from polyseme.data.outputs.embedded import EmbeddedSentence, GetRecord, SentenceVectors, as_row
from polyseme.data.outputs.record import VectorRecord, parse_record
from polyseme.errors import DataError
from polyseme.files import TextFile, atomic_outputs

_MOST_RECORD_BYTES = 1 << 16


def write(path: Path, sentences: Iterable[EmbeddedSentence], record: GetRecord) -> None:
    with (
        atomic_outputs(path, path.with_suffix(".json")) as (draft, ids_draft),
        ids_draft.open("w", encoding="utf-8") as ids,
        draft.open("wb") as file,
    ):
        shape: tuple[int, ...] = (0,)
        _write_header(file, shape)
        ids.write("[")
        for row, (sentence, vectors) in enumerate(sentences):
            shape = (row + 1, *vectors.shape)
            if row == 0:
                file.seek(0)
                _write_header(file, shape)
            file.write(vectors.tobytes())
            row_id = str(row) if sentence.id is None else sentence.id
            ids.write((", " if row else "") + json.dumps(row_id))
        ids.write("]\n")
        file.write(record().to_json().encode())
        # NumPy pads a header so that it keeps its length as the first axis grows.
        file.seek(0)
        _write_header(file, shape)


def _write_header(file: IO[bytes], shape: tuple[int, ...]) -> None:
    header = {"descr": np.dtype(np.float32).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)


def read(path: Path) -> Iterator[SentenceVectors]:
    vectors, beside = np.load(path, mmap_mode="r"), path.with_suffix(".json")
    ids = parse(TextFile(beside).read(), str(beside)) if beside.exists() else range(len(vectors))
    if len(ids) != len(vectors):
        raise DataError(f"{path} has {len(vectors):,} vectors, and {beside} has {len(ids):,} ids.")
    yield from map(as_row, ids, vectors)


def read_record(path: Path) -> VectorRecord | None:
    vectors = np.load(path, mmap_mode="r")
    with path.open("rb") as file:
        file.seek(vectors.offset + vectors.nbytes)
        return parse_record(file.read(_MOST_RECORD_BYTES), path)


def has_layout(path: Path) -> bool:
    return read_record(path) is not None or has_ids(path)


def has_ids(path: Path) -> bool:
    """Whether the JSON file beside this one lists an id for each of its vectors."""
    vectors, ids = np.load(path, mmap_mode="r"), json.loads(path.with_suffix(".json").read_bytes())
    is_list = isinstance(ids, list) and all(isinstance(name, str) for name in ids)
    return is_list and vectors.dtype == np.float32 and len(ids) == len(vectors)
