"""Outputs that appear whole or not at all."""

import glob
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from polyseme.errors import OutputError, UsageError

StrPath = str | os.PathLike[str]

_LONGEST_STEM = 50  # of a draft's name


@contextmanager
def atomic_output(path: StrPath) -> Iterator[Path]:
    """Yield an empty file beside `path`, which takes its place if the block succeeds.

    An OSError in the block counts as a failure to write, so readers must raise their own errors.
    """
    target = _target(path)
    draft = target.with_name(f".{target.name[:_LONGEST_STEM]}.{secrets.token_hex(4)}.part")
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


def remove_drafts(path: StrPath) -> None:
    """Those that killed runs have left. A name so long that it was cut may be another file's."""
    target = Path(os.path.realpath(path))
    if len(target.name) < _LONGEST_STEM:
        for draft in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.part"):
            draft.unlink(missing_ok=True)


def check_outputs(outputs: Iterable[StrPath | None], *, inputs: Iterable[StrPath | None]) -> None:
    """Before a long job, refuse outputs that would replace an input or each other."""
    taken = {Path(os.path.realpath(path)): "an input" for path in inputs if path}
    for path in filter(None, outputs):
        if str(path) == "-":
            raise UsageError("This output can't go to stdout. Give a file name in place of -.")
        if (target := _target(path)) in taken:
            raise UsageError(f"Writing {path} would replace {taken[target]}. Choose another name.")
        taken[target] = "another output"


def _target(path: StrPath) -> Path:
    target = Path(os.path.realpath(path))  # write through a link, and keep it
    if target.exists() and not target.is_file():
        raise OutputError(f"Can't write {path}: it is a folder or a device. Give a file name.")
    return target
