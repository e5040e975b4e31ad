"""Unpacking a model from a zip or tar file."""

import lzma
import posixpath
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO

from polyseme.checkpoint.layout import file_kind
from polyseme.errors import ModelError

_DAMAGE = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError),
    *(OSError, EOFError, RuntimeError, ValueError),
)


def unpack(archive: Path, folder: Path, *, name: object) -> None:
    """Write the archive's regular files under `folder`. Links are never made or followed."""
    try:
        for member, content in _members(archive):
            # Windows' rules know both kinds of slash, and drives.
            path = PureWindowsPath(member)
            if path.anchor or ".." in path.parts:
                raise ModelError(
                    f"{name} has a path that leads outside the archive ({member}), "
                    "so it is not safe to unpack."
                )
            if content is not None:
                target = folder.joinpath(*path.parts)
                target.parent.mkdir(parents=True, exist_ok=True)
                with content, target.open("wb") as file:
                    shutil.copyfileobj(content, file, 1 << 20)
    except _DAMAGE as error:
        if reason := getattr(error, "strerror", None):
            raise ModelError(f"Can't unpack {name} into {folder}: {reason}.") from error
        raise ModelError(
            f"{name} is truncated or damaged, or isn't a zip or tar file. "
            "Copy or download it again."
        ) from error


def _members(archive: Path) -> Iterator[tuple[str, IO[bytes] | None]]:
    """Every path that the archive names, with the content of those that are regular files."""
    if file_kind(archive) == "zip":
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                yield entry.filename, None if entry.is_dir() else zipped.open(entry)
        return
    with tarfile.open(archive) as tar:
        for member in tar:
            yield member.name, tar.extractfile(member) if member.isfile() else None
            if member.issym():
                yield posixpath.normpath(posixpath.join(member.name, "..", member.linkname)), None
            elif member.islnk():
                yield member.linkname, None
