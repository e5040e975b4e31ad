"""Outputs that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from polyseme.errors import OutputError

StrPath = str | os.PathLike[str]


@contextmanager
def atomic_output(path: StrPath) -> Iterator[Path]:
    """Yield an empty file beside `path`, which takes its place if the block succeeds.

    An OSError in the block counts as a failure to write, so readers must raise their own errors.
    """
    target = Path(os.path.realpath(path))  # write through a link, and keep it
    if target.exists() and not target.is_file():
        raise OutputError(f"Can't write {path}: it is a folder or a device. Give a file name.")
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.touch(exist_ok=False)
        try:
            mode = (target if target.exists() else draft).stat().st_mode
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.chmod(mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise OutputError(f"Can't write {path}: {error.strerror or error}.") from error
