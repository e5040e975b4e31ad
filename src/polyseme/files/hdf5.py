"""Using h5py so that a full disk and Ctrl-C behave as they do anywhere else."""

import io
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import h5py


@contextmanager
def signals_held() -> Iterator[None]:
    """Put off Ctrl-C and SIGTERM until the block ends.

    h5py's objects die in weak-reference callbacks, where Python drops any exception. In a loop
    over small datasets, that swallows one KeyboardInterrupt in four.
    """
    received: list[int] = []
    handlers = {}
    try:
        if threading.current_thread() is threading.main_thread():  # no other runs handlers
            for number in (signal.SIGINT, signal.SIGTERM):
                if callable(handler := signal.getsignal(number)):
                    handlers[number] = handler
                    signal.signal(number, lambda caught, _: received.append(caught))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])


class Hdf5Output:
    """A new HDF5 file. Do all work on it inside `writing`."""

    def __init__(self, path: Path, **options: Any) -> None:
        self._raw = _DeferredErrorFile(path, "w+")
        with signals_held():
            self._file = h5py.File(self._raw, "w", **options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._raw, self.writing() as file:
            file.close()

    @contextmanager
    def writing(self) -> Iterator[h5py.File]:
        """Raises OSError at the end if any write has failed."""
        with signals_held():
            try:
                yield self._file
            finally:
                if self._raw.failure:
                    raise self._raw.failure


class _DeferredErrorFile(io.FileIO):
    """Keeps a failed write from HDF5, which can't close a file after one and may crash at exit."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        view = memoryview(data).cast("B")
        try:
            done = 0
            while self.failure is None and done < len(view):
                done += super().write(view[done:])
        except OSError as error:
            self.failure = error.with_traceback(None)
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return size or 0
