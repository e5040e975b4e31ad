"""The file that `classify fit --resume` goes on from.

It holds the sum of the shards so far, and not each one's statistics, which for LDA on vectors can
be hundreds of times the size of the shard's text.
"""

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from polyseme.classify.stored import read_state, write_state
from polyseme.cluster import check_unchanged
from polyseme.errors import DataError, ModelError, OutputError
from polyseme.files import StrPath
from polyseme.pipelines.tabular.folds import Folds
from polyseme.pipelines.tabular.sample import Sample

_KIND = "partly fitted classifier"
_LEAST_WORK = 20  # between two saves, as a multiple of the time that one takes


class Unfinished:
    def __init__(self, output: StrPath, tell: Callable[[str], None]) -> None:
        self.path = Path(f"{output}.partial")
        self._output, self._tell = output, tell
        self._settings: dict[str, Any] = {}
        self._next_save = 0.0

    def open(self, fresh: Folds, settings: dict[str, Any], *, resume: bool) -> Folds:
        """`settings` has all that decides the classifier."""
        self._settings = settings
        if not self.path.exists():
            if resume:
                self._tell(f"There is no {self.path}, so this starts at the beginning.")
            return fresh
        if not resume:
            self._tell(f"Starting again. With --resume, this would go on from {self.path}.")
            return fresh
        state: Any = read_state(self.path, kind=_KIND)
        try:
            earlier = state["settings"]
            folds = Folds(state["learners"], Sample.of(state["sample"]), state["n_shards"])
        except (LookupError, TypeError, ValueError) as error:
            raise ModelError(f"{self.path} is damaged. Leave out --resume.") from error
        check_unchanged(self._output, earlier, settings)
        self._tell(f"Going on from shard {folds.n_shards + 1:,}, with what is in {self.path}.")
        return folds

    def save_if_due(self, folds: Folds) -> None:
        if (started := time.monotonic()) >= self._next_save:
            self._save(folds)
            self._next_save = started + (1 + _LEAST_WORK) * (time.monotonic() - started)

    @contextmanager
    def saving_on_failure(self, folds: Folds) -> Iterator[None]:
        try:
            yield
        except DataError:
            raise  # the table has to be mended, and then can't be resumed
        except BaseException:
            if folds.n_shards and folds.is_whole:
                with suppress(OutputError):
                    self._save(folds)
            if folds.n_shards and self.path.exists():
                self._tell(f"The work so far is in {self.path}. --resume goes on from it.")
            raise

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

    def _save(self, folds: Folds) -> None:
        state = {
            "settings": self._settings,
            "n_shards": folds.n_shards,
            "learners": folds.learners,
            "sample": folds.sample.state(),
        }
        write_state(self.path, state, kind=_KIND)


def file_digest(path: StrPath) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise DataError(f"Can't read {path}: {error.strerror or error}.") from error
