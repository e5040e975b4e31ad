"""A run's folder: its model, its checkpoint and its log."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import orjson
from filelock import FileLock, Timeout

from polyseme.checkpoint.layout import MODEL_FILE, TRAINING_FILE
from polyseme.errors import OutputError, UsageError
from polyseme.errors.arguments import argument
from polyseme.files import StrPath, atomic_output
from polyseme.training.snapshot import Snapshot

Record = dict[str, Any]  # a line of the log

_LOG = "log.jsonl"
_CURVE = "curve.html"
_SIGNS_OF_USE = ("*.safetensors", "*.hdf5", _LOG, _CURVE)


class RunFolder:
    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self.checkpoint = self.path / TRAINING_FILE
        self.log = self.path / _LOG
        self.curve = self.path / _CURVE

    @contextmanager
    def claimed(self, *, resume: bool, advice: str, overwrite: bool = False) -> Iterator[None]:
        """Keep other runs out, and refuse a folder whose files this run would replace.

        `advice` ends that refusal.
        """
        is_new, lock = not self.path.exists(), FileLock(self.path / ".lock")
        with self._writing():
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                raise UsageError(
                    f"Another run is training in {self.path} now. Choose another folder."
                ) from None
        try:
            if not overwrite:
                self._check_vacant(resume, advice)
            yield
        finally:
            lock.release()
            with suppress(OSError):
                Path(lock.lock_file).unlink(missing_ok=True)
                if is_new:
                    self.path.rmdir()  # if nothing came of the run

    def _check_vacant(self, resume: bool, advice: str) -> None:
        if self.checkpoint.exists():
            if not resume:
                raise UsageError(
                    f"{self.path} already holds a run. Add {argument('resume', True)} to go on "
                    f"with it, or choose another folder. {advice}"
                )
        elif found := [path.name for sign in _SIGNS_OF_USE for path in self.path.glob(sign)]:
            raise UsageError(
                f"{self.path} already holds {found[0]}, and no {TRAINING_FILE} to resume from. "
                f"Choose another folder. {advice}"
            )

    def forget_run(self) -> None:
        """The model goes first, so that a stopped run never leaves the old one answering."""
        with self._writing():
            for path in self.path / MODEL_FILE, self.checkpoint, self.log, self.curve:
                path.unlink(missing_ok=True)

    def snapshot(self) -> Snapshot | None:
        return Snapshot.read(self.checkpoint) if self.checkpoint.exists() else None

    def records(self) -> list[Record]:
        """The log, less a last line that a kill cut short."""
        records = []
        with suppress(FileNotFoundError, ValueError):
            for line in self.log.read_bytes().splitlines():
                records.append(json.loads(line))  # noqa: PERF401
        return records

    def rewind_log(self, step: int) -> None:
        """Drop the records of steps that are about to be taken again."""
        kept = [record for record in self.records() if record["step"] <= step]
        with atomic_output(self.log) as draft:
            draft.write_bytes(b"".join(map(_as_line, kept)))

    def append(self, record: Record) -> None:
        with self._writing(), self.log.open("ab") as file:
            file.write(_as_line(record))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except FileExistsError as error:
            raise OutputError(f"Can't train in {self.path}: it is a file, not a folder.") from error
        except OSError as error:
            raise OutputError(f"Can't write in {self.path}: {error.strerror or error}.") from error


def _as_line(record: Record) -> bytes:
    return orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)
