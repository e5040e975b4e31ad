"""Unpacking a model from a zip or tar file."""

import posixpath
import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO

from polyseme.checkpoint.layout import file_kind
from polyseme.errors import ModelError
from polyseme.files.blocks import BlockStream, read_blocks
from polyseme.files.damage import reporting_damage
from polyseme.files.limits import check_archive, check_zip

Members = Iterator[tuple[str, IO[bytes] | None]]  # every path, with the content of regular files


def unpack(archive: Path, folder: Path, *, name: object) -> None:
    """Write the archive's regular files under `folder`. Links are never made or followed."""
    with reporting_damage(name, "a zip or tar file", failure=f"Can't unpack {name} into {folder}"):
        members = _zip_members if file_kind(archive) == "zip" else _tar_members
        for member, content in members(archive, name):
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


def _zip_members(archive: Path, name: object) -> Members:
    with zipfile.ZipFile(archive) as zipped:
        check_zip(zipped, archive.stat().st_size, name)
        for entry in zipped.infolist():
            yield entry.filename, None if entry.is_dir() else zipped.open(entry)


def _tar_members(archive: Path, name: object) -> Members:
    n_packed, n_unpacked = archive.stat().st_size, 0
    with archive.open("rb") as file:
        blocks = read_blocks(file, name)
        with tarfile.open(fileobj=BlockStream(blocks), mode="r|", bufsize=1 << 16) as tar:
            for n_members, member in enumerate(tar, start=1):
                n_unpacked += abs(member.size)
                check_archive(n_members, n_unpacked, n_packed, name)
                yield member.name, tar.extractfile(member) if member.isfile() else None
                if member.issym():
                    target = posixpath.join(member.name, "..", member.linkname)
                    yield posixpath.normpath(target), None
                elif member.islnk():
                    yield member.linkname, None
        for _ in blocks:  # gzip's checksum comes after the place where tarfile stops
            pass
