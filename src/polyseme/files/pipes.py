"""Input that has to be read more than once."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from polyseme.files.atomic import StrPath
from polyseme.files.scratch import scratch_folder


@dataclass(frozen=True)
class _Copy(os.PathLike[str]):
    """Opens as the copy, and goes by the original's name in messages."""

    path: Path
    name: str

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return self.name


@contextmanager
def rereadable(path: StrPath) -> Iterator[StrPath]:
    """A pipe, or stdin if `path` is `-`, is copied to a temporary file."""
    is_stdin = os.fspath(path) == "-"
    if not is_stdin and not (Path(path).is_fifo() or Path(path).is_char_device()):
        yield path
        return
    with scratch_folder() as folder:
        copy = Path(folder, "stdin" if is_stdin else Path(path).name)
        with (
            nullcontext(sys.stdin.buffer) if is_stdin else open(path, "rb") as source,
            copy.open("wb") as file,
        ):
            shutil.copyfileobj(source, file)
        yield _Copy(copy, "stdin" if is_stdin else str(path))
