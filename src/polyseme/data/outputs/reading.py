"""Reading back whatever `embed` wrote."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from polyseme.arrays import Floats
from polyseme.data.outputs import MODULES, format_module, manifest
from polyseme.data.outputs.embedded import SentenceVectors
from polyseme.data.outputs.record import VectorRecord
from polyseme.errors import DataError, UsageError
from polyseme.errors.arguments import argument
from polyseme.files import StrPath, format_suffix
from polyseme.files.damage import reporting_damage


def read_vectors(path: StrPath) -> Iterator[SentenceVectors]:
    """Read what `polyseme embed` wrote, one sentence at a time.

    Args:
        path: a file in any of its formats, or a folder of shards, which must be complete.

    Returns:
        The sentences in the input's order. Each has `id`, `vectors`, `tokens`, `offsets` and
        `line`. What the format doesn't keep is None.
    """
    rows = _module(path := Path(path)).read(path)

    def explained() -> Iterator[SentenceVectors]:
        with _explaining_damage(path):
            yield from rows

    return explained()


def read_blocks(path: StrPath, n_rows: int) -> Iterator[Floats]:
    """Pooled vectors without their ids, as arrays of up to `n_rows` rows."""
    module = _module(path := Path(path))
    with _explaining_damage(path):
        if format_suffix(path) == ".npy":
            # Each block is mapped by itself, so that the rest of the file takes no memory.
            for start in range(0, len(np.load(path, mmap_mode="r")), n_rows):
                block = np.load(path, mmap_mode="r")[start : start + n_rows]
                yield np.asarray(block.reshape(len(block), -1), dtype=np.float32)
        else:
            rows = (row.vectors.ravel() for row in module.read(path))
            while batch := list(islice(rows, n_rows)):
                yield np.stack(batch)


def read_record(path: StrPath) -> VectorRecord | None:
    """None for a file that release 0.1 or another program wrote."""
    module = _module(path := Path(path))
    with _explaining_damage(path):
        record: VectorRecord | None = module.read_record(path)
    return record


def _module(path: Path) -> Any:
    if not path.exists():
        is_begun = Path(f"{path}.partial").is_dir()
        fix = f" Its run is unfinished: repeat it with {argument('resume', True)}." * is_begun
        raise DataError(f"There is no file or folder called {path}.{fix}")
    if path.is_dir():
        return manifest
    if (suffix := format_suffix(path)) not in MODULES:
        raise UsageError(
            f"Vectors are read from what `polyseme embed` writes: {', '.join(MODULES)} or a "
            f"folder of shards. {path} is none of those."
        )
    return format_module(suffix)


def _explaining_damage(path: Path) -> AbstractContextManager[None]:
    fix = "Give a file that `polyseme embed` wrote."
    return reporting_damage(path, "a file of vectors", kind=DataError, fix=fix)
