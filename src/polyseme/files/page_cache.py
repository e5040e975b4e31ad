"""Keeping a large output from filling the system's cache of files."""

import os
from contextlib import suppress
from pathlib import Path


def release_cached_pages(path: Path) -> None:
    """Advise the system to start writing the file to disk, and to drop what it has written.

    Later writes then reuse those pages, which is quicker than finding more. It also leaves little
    to wait for when the file is closed.
    """
    if hasattr(os, "posix_fadvise"):  # macOS lacks it
        with suppress(OSError), path.open("rb") as file:  # refused advice costs only time
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
