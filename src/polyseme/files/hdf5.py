"""Writing HDF5 so that a full disk is an ordinary error."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py


@contextmanager
def create_hdf5(path: Path, **options: Any) -> Iterator[tuple[h5py.File, Callable[[], None]]]:
    """Yield a new file, and a function that raises OSError once a write to it has failed."""
    with _ForgivingFile(path, "w+") as raw:
        try:
            with h5py.File(raw, "w", **options) as file:
                yield file, raw.check
        finally:
            raw.check()


class _ForgivingFile(io.FileIO):
    """Keeps a failed write from HDF5, which can't close a file after one and may crash at exit."""

    _failure: OSError | None = None

    def write(self, data: Any) -> int:
        view = memoryview(data).cast("B")
        try:
            done = 0
            while self._failure is None and done < len(view):
                done += super().write(view[done:])
        except OSError as error:
            self._failure = error
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._failure = self._failure or error
            return size or 0

    def check(self) -> None:
        if self._failure:
            raise self._failure
