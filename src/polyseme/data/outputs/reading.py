"""Reading back whatever `embed` wrote."""

import tokenize
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyseme.data.jsonl import parse, read_values
from polyseme.data.outputs.manifest import read_sharded
from polyseme.data.table.typed import cell_text, parquet_batches
from polyseme.errors import DataError, UsageError
from polyseme.files import StrPath, TextFile, format_suffix
from polyseme.files.blocks import DAMAGE


@dataclass(frozen=True)
class SentenceVectors:
    """What a file doesn't keep is None."""

    id: str  # the input's, or else the sentence's number from 0
    vectors: NDArray[np.float32]
    tokens: list[str] | None = None
    offsets: list[tuple[int, int]] | None = None
    line: int | None = None


Rows = Iterator[SentenceVectors]

_DAMAGE = (
    *(*DAMAGE, zipfile.BadZipFile, tokenize.TokenError, SyntaxError),  # the last two: .npy headers
    SystemError,  # NumPy's, for an id that isn't Unicode
    *(ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError),
)


def read_vectors(path: StrPath) -> Rows:
    """The sentences that `polyseme embed` wrote, one at a time and in the input's order.

    Each has `id`, `vectors`, `tokens`, `offsets` and `line`. `path` is a file in any of the
    formats, or a folder of shards, which is refused unless it is complete.
    """
    path = Path(path)
    if not path.exists():
        is_begun = Path(f"{path}.partial").is_dir()
        fix = " Its run is unfinished: repeat the command with --resume." if is_begun else ""
        raise DataError(f"There is no file or folder called {path}.{fix}")
    if path.is_dir():
        rows = (
            _row(number if found.id is None else found.id, vectors, found._asdict())
            for number, (found, vectors) in enumerate(read_sharded(path))
        )
        return _guarded(rows, path)
    if (read := _READERS.get(format_suffix(path))) is None:
        raise UsageError(
            f"Vectors are read from what `polyseme embed` writes: {', '.join(_READERS)} or a "
            f"folder of shards. {path} is none of those."
        )
    return _guarded(read(path), path)


def _guarded(rows: Rows, path: Path) -> Rows:
    try:
        yield from rows
    except UsageError:
        raise
    except _DAMAGE as error:
        reason = getattr(error, "strerror", None) or repr(error)
        raise DataError(
            f"Can't read vectors from {getattr(error, 'filename', None) or path}: {reason}. "
            "Give a file that `polyseme embed` wrote."
        ) from error


def _row(name: Any, vectors: Any, details: Any = None) -> SentenceVectors:
    tokens, offsets, line = map((details or {}).get, ("tokens", "offsets", "line"))
    with np.errstate(over="raise"):  # a number too large for float32 is damage
        values = np.require(vectors, np.float32, ["ENSUREARRAY", "WRITEABLE"])
    return SentenceVectors(
        cell_text(name),
        values,
        None if tokens is None else list(tokens),
        None if offsets is None else [(int(start), int(end)) for start, end in offsets],
        None if line is None else int(line),
    )


def _hdf5(path: Path) -> Rows:
    import h5py

    with path.open("rb") as stream, h5py.File(stream) as file:

        def place(name: str) -> tuple[int, int, str]:
            return file[name].attrs.get("number", 0), len(name), name

        # HDF5 lists names by their spelling. Only where there are ids may they not be numbers.
        ends = ("0", str(len(file) - 1))
        is_numbered = all(name in file and "id" not in file[name].attrs for name in ends)
        for name in map(str, range(len(file))) if is_numbered else sorted(file, key=place):
            attributes = dict((dataset := file[name]).attrs)
            yield _row(attributes.get("id", name), dataset[()], attributes)


def _npy(path: Path) -> Rows:
    vectors, beside = np.load(path, mmap_mode="r"), path.with_suffix(".json")
    ids = parse(TextFile(beside).read(), str(beside)) if beside.exists() else range(len(vectors))
    if len(ids) != len(vectors):
        raise DataError(f"{path} has {len(vectors):,} vectors, and {beside} has {len(ids):,} ids.")
    yield from map(_row, ids, vectors)


def _npz(path: Path) -> Rows:
    with path.open("rb") as stream, np.load(stream) as arrays:
        names = [name for name in arrays if name != "ids"]
        ids = arrays["ids"].tolist() if "ids" in arrays else names
        for row_id, name in zip(ids, names, strict=True):
            yield _row(row_id, arrays[name])


def _jsonl(path: Path) -> Rows:
    with closing(TextFile(path).__iter__()) as lines:
        for number, (_, record) in enumerate(read_values(lines, str(path))):
            vectors = record["vectors"]
            yield _row(record.get("id", number), vectors, record)


def _parquet(path: Path) -> Rows:
    batches = parquet_batches(str(path))
    names = next(batches)
    for batch in batches:
        ids, vectors = (batch[names.index(name)] for name in ("id", "vector"))
        kept = {key: batch[names.index(key)].to_pylist() for key in {"tokens", "line"} & {*names}}
        pairs = zip(ids.to_pylist(), vectors.to_numpy(zero_copy_only=False), strict=True)
        for at, pair in enumerate(pairs):
            yield _row(*pair, {key: cells[at] for key, cells in kept.items()})


_READERS: dict[str, Callable[[Path], Rows]] = {
    ".h5": _hdf5,
    ".hdf5": _hdf5,
    ".npy": _npy,
    ".npz": _npz,
    ".jsonl": _jsonl,
    ".parquet": _parquet,
}
