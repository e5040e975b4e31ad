"""Outputs that appear whole or not at all."""

import filecmp
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from polyseme.errors import OutputError
from polyseme.files.scratch import scratch_folder

StrPath = str | os.PathLike[str]

# Hidden, so that a search for models never finds them.
_DRAFT, _EARLIER = ".draft", ".earlier"


@contextmanager
def atomic_output(path: StrPath) -> Iterator[Path]:
    """Yield an empty file, which takes the place of `path` if the block succeeds.

    An OSError in the block counts as a failure to write, so readers must raise their own errors.
    """
    with atomic_outputs(path) as (draft,):
        yield draft


@contextmanager
def atomic_outputs(path: StrPath, *companions: StrPath) -> Iterator[list[Path]]:
    """The same for a file and those that it needs beside it. It is never seen with others."""
    targets = [real_target(one) for one in (path, *companions)]
    with reporting_write_errors(path), ExitStack() as stack:
        drafts, modes = [], []
        for target in targets:
            target.parent.mkdir(parents=True, exist_ok=True)
            # In a folder, since safetensors puts a temporary file of its own beside a draft.
            drafts.append(draft := stack.enter_context(scratch_folder(target)) / _DRAFT)
            draft.touch()
            modes.append((target if target.exists() else draft).stat().st_mode)
        yield drafts
        for draft, mode in zip(drafts, modes, strict=True):
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.chmod(mode)
        first, *others = zip(drafts, targets, strict=True)
        if changed := [move for move in others if not _are_same(*move)]:
            _replace_together([first, *changed])
        else:
            os.replace(*first)


@contextmanager
def reporting_write_errors(path: StrPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"Can't write {path}: {error.strerror or error}.") from error


def _are_same(draft: Path, target: Path) -> bool:
    return target.exists() and filecmp.cmp(draft, target, shallow=False)


def _replace_together(moves: list[tuple[Path, Path]]) -> None:
    """No call renames two files at once, so the first is away while the others change."""
    try:
        for draft, target in moves:
            if target.exists():
                target.replace(draft.with_name(_EARLIER))
        for draft, target in reversed(moves):
            draft.replace(target)
    except BaseException:
        if moves[0][0].exists():
            for draft, target in reversed(moves):
                if (earlier := draft.with_name(_EARLIER)).exists():
                    earlier.replace(target)
                elif not draft.exists():
                    target.unlink()
        raise


def real_target(path: StrPath) -> Path:
    """The file that writing to `path` replaces. A link is kept, and written through."""
    target = Path(os.path.realpath(path))
    if not os.path.lexists(target):
        return target
    if not target.is_file():
        raise OutputError(f"Can't write {path}: it is a folder or a device. Give a file name.")
    # Renaming ignores a file's permissions, and `access` says yes to root.
    if not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        raise OutputError(
            f"Can't write {path}: it is read-only. Choose another name, or make it writable."
        )
    return target
