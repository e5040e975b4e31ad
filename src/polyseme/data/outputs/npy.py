"""NumPy's .npy: one array of pooled vectors, with a JSON list of its rows' ids beside it."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np

from polyseme.data.outputs.embedded import Embedded
from polyseme.files import atomic_outputs


def write(path: Path, sentences: Iterable[Embedded]) -> None:
    with (
        atomic_outputs(path, path.with_suffix(".json")) as (draft, ids_draft),
        ids_draft.open("w", encoding="utf-8") as ids,
        draft.open("wb") as file,
    ):
        shape: tuple[int, ...] = (0,)
        ids.write("[")
        for row, (sentence, vectors) in enumerate(sentences):
            shape = (row + 1, *vectors.shape)
            if row == 0:
                _write_header(file, shape)
            file.write(vectors.tobytes())
            row_id = str(row) if sentence.id is None else sentence.id
            ids.write((", " if row else "") + json.dumps(row_id))
        ids.write("]\n")
        # NumPy pads a header so that it keeps its length as the first axis grows.
        file.seek(0)
        _write_header(file, shape)


def _write_header(file: IO[bytes], shape: tuple[int, ...]) -> None:
    header = {"descr": np.dtype(np.float32).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
