"""Vectors that wait in a temporary file until they are needed."""

import math
import mmap
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from polyseme.errors import OutputError
from polyseme.files import StrPath


class VectorSpool:
    """An array on disk that grows by rows. Its file has no name, so it ends with the process.

    One thread appends. Any number of threads and forked processes may read.

    Args:
        shape: of one row.
        dtype: what the rows are stored as.
        folder: where the file is made; by default the system's temporary folder.
    """

    def __init__(
        self, shape: tuple[int, ...], dtype: DTypeLike = np.float32, folder: StrPath | None = None
    ) -> None:
        self.shape, self.dtype, self._folder = shape, np.dtype(dtype), folder
        self._row_bytes, self._n_rows = math.prod(shape) * self.dtype.itemsize, 0
        with self._reporting_errors():
            if folder is not None:
                Path(folder).mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self.close = weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self._n_rows

    def __getitem__(self, rows: slice | NDArray[np.integer[Any]]) -> NDArray[Any]:
        """A copy of these rows."""
        shape = self._n_rows, *self.shape
        if not (n_bytes := shape[0] * self._row_bytes):
            return np.empty(shape, self.dtype)[rows]
        # Unlike `read`, a memory map has no position that other readers could move.
        mapped = mmap.mmap(self._file.fileno(), n_bytes, access=mmap.ACCESS_READ)
        found = np.ndarray(shape, self.dtype, mapped)[rows]
        return found.copy() if isinstance(rows, slice) else found

    def append(self, rows: NDArray[Any]) -> slice:
        """Add an array of (n_rows, *shape), and return where it lies.

        Raises:
            OutputError: if the disk is full. The earlier rows can still be read.
        """
        start = self._n_rows
        data = memoryview(
            rows.astype(self.dtype, copy=False).reshape(len(rows), *self.shape).tobytes()
        )
        with self._reporting_errors():
            self._file.seek(start * self._row_bytes)
            while data:
                data = data[self._file.write(data) :]
        self._n_rows += len(rows)
        return slice(start, self._n_rows)

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            fix = "" if self._folder else " Set TMPDIR to a folder with more room."
            raise OutputError(
                f"Can't keep vectors in {self._folder or tempfile.gettempdir()}: "
                f"{error.strerror or error}.{fix}"
            ) from error
