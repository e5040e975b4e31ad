"""The folder that a run fills with shards.

A shard's name has a hash of its texts and settings. So two tasks that write one name write the same
vectors, and a new run leaves an earlier output's shards alone until its manifest takes over.
"""

import os
import re
import secrets
import shutil
import time
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from polyseme.data.outputs.manifest import (
    MANIFEST,
    Header,
    listed_shards,
    read_header,
    write_manifest,
)
from polyseme.data.outputs.shard import Shard
from polyseme.errors import OutputError, UsageError
from polyseme.errors.arguments import argument
from polyseme.files import OutputKind, guard_outputs

_NEXT = "next.jsonl"  # the header of a run that is to replace a complete output
_LOCK = ".lock"
_SHARD = re.compile(r"[0-9]{7,}-[0-9a-f]{16}\.safetensors")
# Drafts and leases.
_TEMPORARY = re.compile(
    r"\.([0-9]{7,}-.*|(manifest|next)\.jsonl(\.[0-9]+)?)\.part|\.run-[0-9a-f]{16}"
)
_SECONDS_TO_APPEAR = 3.0


def shard_name(number: int, digest: str) -> str:
    return f"{number:07d}-{digest[:16]}.safetensors"


def wait_for_file(path: Path) -> bool:
    """Whether a file that another machine has just written is here."""
    deadline = time.monotonic() + _SECONDS_TO_APPEAR
    while not os.path.exists(path) and time.monotonic() < deadline:
        with suppress(OSError):
            os.scandir(path.parent).close()  # makes NFS forget that the name was absent
        time.sleep(0.05)
    return os.path.exists(path)


@dataclass(frozen=True)
class ShardFolder:
    path: Path
    is_output: bool = True  # and not a place for shards that are to be joined

    def check(self) -> Header | None:
        """Refuse a folder that a run can't use. Returns the header of the last run here, if any."""
        if self.path.exists() and not self.path.is_dir():
            raise OutputError(f"Can't keep shards in {self.path}: it is a file, not a folder.")
        guard_outputs((self.path / MANIFEST, OutputKind("a manifest", [".jsonl"], lambda _: True)))
        for name in _NEXT, MANIFEST:
            if (self.path / name).exists():
                return read_header(self.path / name)
        for name in self._names():
            if not (name == _LOCK or _SHARD.fullmatch(name) or _TEMPORARY.fullmatch(name)):
                raise UsageError(
                    f"{self.path} has other files in it, such as {name}. Name a new folder."
                )
        return None

    def has_shards(self) -> bool:
        return any(map(_SHARD.fullmatch, self._names()))

    @contextmanager
    def running(self, header: Header) -> Iterator[Path]:
        """Take the folder for one run, and yield the absolute path of its lease.

        The lease is a file that exists only as long as the run. A task that can't see it is either
        on other storage or has outlived its client, and writes nothing.
        """
        lease = self.path.absolute() / f".run-{secrets.token_hex(8)}"
        manifest, was_there = self.path / MANIFEST, self.path.exists()
        with self._locked():
            was_whole = manifest.exists() and read_header(manifest).complete
            pending = self.path / _NEXT if was_whole else manifest
            try:
                self._remove(_TEMPORARY)
                write_manifest(pending, header)
                lease.touch()
                yield lease
            except BaseException:
                if not self.has_shards():
                    pending.unlink(missing_ok=True)
                raise
            finally:
                self._remove(_TEMPORARY)
                (self.path / _LOCK).unlink(missing_ok=True)
                if not (was_there and self.is_output):
                    with suppress(OSError):  # unless it is empty
                        self.path.rmdir()

    def commit(self, header: Header, shards: Iterable[Shard]) -> None:
        """List the shards as they come, and then drop all others."""
        write_manifest(self.path / MANIFEST, replace(header, complete=True), shards)
        (self.path / _NEXT).unlink(missing_ok=True)
        if sum(1 for _ in filter(_SHARD.fullmatch, self._names())) > header.n_shards:
            self._remove(_SHARD, but={shard.name for shard in listed_shards(self.path / MANIFEST)})

    def clear(self) -> None:
        self._remove(_SHARD)
        for name in _NEXT, MANIFEST:
            (self.path / name).unlink(missing_ok=True)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        lock = FileLock(self.path / _LOCK, timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            # Where a file system has no locks, a second run takes the first one's lease away.
            with suppress(NotImplementedError):
                lock.acquire()
        except Timeout:
            raise OutputError(
                f"Another run is writing to {self.path}. Wait for it, or stop it and use "
                f"{argument('resume', True)}."
            ) from None
        except OSError as error:
            raise OutputError(f"Can't write {self.path}: {error.strerror or error}.") from error
        try:
            yield
        finally:
            lock.release()

    def _names(self) -> Iterator[str]:
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(self.path) as entries:
            yield from (entry.name for entry in entries)

    def _remove(self, pattern: re.Pattern[str], but: Container[str] = ()) -> None:
        for name in self._names():
            if pattern.fullmatch(name) and name not in but:
                if name.endswith(".part"):
                    shutil.rmtree(self.path / name, ignore_errors=True)
                else:
                    (self.path / name).unlink(missing_ok=True)
