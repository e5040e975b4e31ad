"""Temporary folders that don't pile up when their process is killed.

    .NAME.0.part/     the first number that is free, so that finding it needs no listing
        lock          held for as long as the process lives
        3fa9c1d2/     the folder that the caller gets

The next process to want that number removes the folder if nobody holds its lock. Where there are
no locks, as on Windows, it can't tell, and takes the next number.
"""

import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO

_LONGEST_STEM = 50
_LOCK = "lock"


@contextmanager
def scratch_folder(beside: Path | None = None) -> Iterator[Path]:
    """An empty folder, hidden beside a path or else in the system's temporary folder."""
    mode = 0o777 if beside else 0o700
    beside = beside or Path(tempfile.gettempdir(), "polyseme")
    with ExitStack() as stack:
        for number in count():
            place = beside.with_name(f".{beside.name[:_LONGEST_STEM]}.{number}.part")
            with suppress(OSError):
                _remove_if_abandoned(place)
            if lock := _claim(place, mode):
                stack.callback(_remove, place, lock)
                break
        # With a name of its own, even a lock that other machines can't see never mixes two drafts.
        (folder := place / secrets.token_hex(4)).mkdir()
        yield folder


def _claim(place: Path, mode: int) -> IO[bytes] | None:
    """None if another process has the place, or has got in between these steps."""
    try:
        place.mkdir(mode)
    except FileExistsError:
        return None
    try:
        lock = (place / _LOCK).open("xb")
    except (FileExistsError, FileNotFoundError):
        return None
    with suppress(OSError):  # there are no locks here
        if not _acquire(lock):
            lock.close()
            return None
    return lock


def _remove_if_abandoned(place: Path) -> None:
    if place.is_symlink():
        return
    try:
        with (place / _LOCK).open("rb+") as lock:
            if _acquire(lock):
                _remove(place, lock)
    except FileNotFoundError:
        place.rmdir()


def _acquire(lock: IO[bytes]) -> bool:
    """Not with `filelock`, whose import would slow the start of every command."""
    if sys.platform == "win32":
        raise OSError("no flock")
    import fcntl

    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return os.path.samestat(os.fstat(lock.fileno()), os.stat(lock.name))
    except (BlockingIOError, FileNotFoundError):
        return False


def _remove(place: Path, lock: IO[bytes]) -> None:
    """The lock goes last, so that a kill in the middle leaves what the next process can remove."""
    with suppress(OSError):
        with lock:
            for folder in place.glob("[0-9a-f]" * 8):
                shutil.rmtree(folder)
            if sys.platform == "win32":
                lock.close()  # an open file can't be removed there
            (place / _LOCK).unlink()
        place.rmdir()
