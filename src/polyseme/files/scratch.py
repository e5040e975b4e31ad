"""Temporary folders that don't pile up when their process is killed.

A folder's process holds a lock in it. The next process to make a folder in the same place removes
those whose locks are free.
"""

import glob
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_LONGEST_STEM = 50
_PREFIX, _SUFFIX = ".polyseme-", ".part"


@contextmanager
def scratch_folder(beside: Path | None = None) -> Iterator[Path]:
    """An empty folder, hidden beside a path or else in the system's temporary folder."""
    from filelock import FileLock  # not at the top, where it would slow every start

    parent = Path(tempfile.gettempdir())
    with ExitStack() as stack:
        if beside:  # each path has its own parent, so that a folder of many outputs isn't listed
            parent = beside.with_name(f".{beside.name[:_LONGEST_STEM]}{_SUFFIX}")
            stack.callback(_remove_if_empty, parent)
        for name in glob.glob(f"{_PREFIX}*{_SUFFIX}", root_dir=parent):
            if not (other := parent / name).is_symlink():
                with suppress(OSError, NotImplementedError), FileLock(other / "lock", timeout=0):
                    shutil.rmtree(other)
        while not (content := _claim(parent, stack)):
            pass
        yield content


def _claim(parent: Path, stack: ExitStack) -> Path | None:
    """None if another process removed the folder, or its parent, before it was locked."""
    from filelock import FileLock, Timeout

    with suppress(FileExistsError):
        parent.mkdir()
    try:
        folder = Path(tempfile.mkdtemp(_SUFFIX, _PREFIX, parent))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        try:
            stack.enter_context(FileLock(folder / "lock", timeout=0, thread_local=False))
        except (Timeout, FileNotFoundError, FileExistsError):
            return None
        except (OSError, NotImplementedError):
            pass  # this file system has no locks
        (content := folder / "content").mkdir()
    except FileNotFoundError:
        if parent.is_symlink():
            raise
        return None
    return content


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
