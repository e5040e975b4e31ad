"""Reading back the pooled vectors that `embed` wrote, to look them up by id."""

import json
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyseme.data.jsonl import read_values
from polyseme.data.table.typed import cell_text, parquet_batches
from polyseme.errors import DataError, UsageError
from polyseme.files import StrPath, TextFile, format_suffix

Pairs = Iterator[tuple[Any, Any]]  # ids and their vectors


class VectorFile:
    """Only the ids are kept in memory. The vectors wait in a temporary file."""

    def __init__(self, path: StrPath) -> None:
        self.name = str(path)
        if (read := _READERS.get(format_suffix(path))) is None:
            raise UsageError(
                f"--vectors takes a file from `polyseme embed --pool`: {', '.join(_READERS)}. "
                f"{path} is none of those."
            )
        self._rows: dict[str, int] = {}
        with tempfile.TemporaryFile() as spool:
            try:
                self.dim = self._copy(read(Path(path)), spool)
            except UsageError:
                raise
            except (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile) as e:
                reason = getattr(e, "strerror", None) or repr(e)
                raise DataError(
                    f"Can't read vectors from {getattr(e, 'filename', None) or path}: {reason}. "
                    "Give a file that `polyseme embed --pool mean` wrote."
                ) from e
            spool.flush()
            self._vectors = np.memmap(spool, np.float32, "r", shape=(len(self._rows), self.dim))
        self._is_used = np.zeros(len(self._rows), dtype=bool)

    def __len__(self) -> int:
        return len(self._rows)

    def find(self, ids: Sequence[str]) -> NDArray[np.intp]:
        """Each id's row, or -1."""
        rows = np.array([self._rows.get(name, -1) for name in ids], dtype=np.intp)
        self._is_used[rows[rows >= 0]] = True
        return rows

    def read(self, rows: NDArray[np.intp]) -> NDArray[np.float32]:
        return np.asarray(self._vectors[rows])

    def unused(self) -> list[str]:
        """The ids that nothing has looked for."""
        return [name for name, row in self._rows.items() if not self._is_used[row]]

    def _copy(self, pairs: Pairs, spool: Any) -> int:
        shape = None
        for key, values in pairs:
            name, vector = cell_text(key).strip(), np.asarray(values, dtype=np.float32)
            shape = shape or vector.shape
            if vector.shape != shape or vector.ndim not in (1, 2) or not vector.size:
                raise DataError(
                    f"{self.name} has a vector for each token, and one for each row is needed. "
                    "Embed again with --pool mean."
                )
            if name in self._rows:
                raise DataError(
                    f"{self.name} has several vectors with the id {name!r}. Give each row an id "
                    "of its own, and embed without --split-sentences."
                )
            if not np.isfinite(vector).all():
                raise DataError(f"{self.name}: the vector of {name!r} has NaN or infinity in it.")
            self._rows[name] = len(self._rows)
            spool.write(vector.tobytes())
        if shape is None:
            raise DataError(f"{self.name} has no vectors.")
        return int(np.prod(shape))


def _hdf5(path: Path) -> Pairs:
    import h5py

    with path.open("rb") as stream, h5py.File(stream) as file:
        for name, dataset in file.items():
            yield dataset.attrs.get("id", name), dataset[()]


def _npy(path: Path) -> Pairs:
    vectors, beside = np.load(path, mmap_mode="r"), path.with_suffix(".json")
    ids = json.loads(beside.read_bytes()) if beside.exists() else range(len(vectors))
    if len(ids) != len(vectors):
        raise DataError(f"{path} has {len(vectors):,} vectors, and {beside} has {len(ids):,} ids.")
    yield from zip(ids, vectors, strict=True)


def _npz(path: Path) -> Pairs:
    with path.open("rb") as stream, np.load(stream) as arrays:
        names = [name for name in arrays if name != "ids"]
        ids = arrays["ids"].tolist() if "ids" in arrays else names
        yield from zip(ids, map(arrays.get, names), strict=True)


def _jsonl(path: Path) -> Pairs:
    with closing(TextFile(path).__iter__()) as lines:
        for number, (_, record) in enumerate(read_values(lines, str(path))):
            vectors = record["vectors"]
            yield record.get("id", number), vectors


def _parquet(path: Path) -> Pairs:
    batches = parquet_batches(str(path))
    names = next(batches)
    for batch in batches:
        ids, vectors = (batch[names.index(name)] for name in ("id", "vector"))
        yield from zip(ids.to_pylist(), vectors.to_numpy(zero_copy_only=False), strict=True)


_READERS = {
    ".h5": _hdf5,
    ".hdf5": _hdf5,
    ".npy": _npy,
    ".npz": _npz,
    ".jsonl": _jsonl,
    ".parquet": _parquet,
}
