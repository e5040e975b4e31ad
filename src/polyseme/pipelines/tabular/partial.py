"""The file that `classify fit --resume` goes on from.

It holds the sum of the shards so far, and not each one's statistics, which for LDA on vectors can
be hundreds of times the size of the shard's text. It holds no words: they are numbered by the
vocabulary, which a resumed fit makes again.
"""

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import sparse

from polyseme.classify.stored import read_state, write_state
from polyseme.cluster import check_unchanged
from polyseme.errors import DataError, ModelError, OutputError, UsageError
from polyseme.errors.arguments import argument
from polyseme.files import StrPath, stored_output
from polyseme.pipelines.tabular.features import Features, LabelledRows, RowSample
from polyseme.pipelines.tabular.folds import Folds

_KIND, _VERSION = "partly fitted classifier", 2
PARTIAL_FIT = stored_output(_KIND)
_LEAST_WORK = 20  # between two saves, as a multiple of the time that one takes


class PartialFit:
    def __init__(self, output: StrPath, on_message: Callable[[str], None]) -> None:
        self.path = Path(f"{output}.partial")
        self._output, self._on_message = output, on_message
        self._settings: dict[str, Any] = {}
        self._next_save = 0.0

    def open(self, fresh: Folds, settings: dict[str, Any], *, resume: bool) -> Folds:
        """`settings` has all that decides the classifier."""
        self._settings = settings
        if not self.path.exists():
            if resume:
                self._on_message(f"There is no {self.path}, so this starts at the beginning.")
            return fresh
        if not resume:
            self._on_message(
                f"Starting again. With {argument('resume')}, this would go on from {self.path}."
            )
            return fresh
        state: Any = read_state(self.path, kind=_KIND, version=_VERSION)
        try:
            check_unchanged(self._output, state["settings"], settings)
            sample = _unpack_sample(state["sample"])
            folds = Folds(state["models"], state["has_word"], sample, state["n_shards"])
        except UsageError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise ModelError(f"{self.path} is damaged. Leave out {argument('resume')}.") from error
        self._on_message(
            f"Going on from shard {folds.n_shards + 1:,}, with what is in {self.path}."
        )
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
                self._on_message(
                    f"The work so far is in {self.path}. {argument('resume')} goes on from it."
                )
            raise

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

    def _save(self, folds: Folds) -> None:
        state = {
            "settings": self._settings,
            "n_shards": folds.n_shards,
            "models": folds.models,
            "has_word": folds.has_word,
            "sample": _pack_sample(folds.sample),
        }
        write_state(self.path, state, kind=_KIND, version=_VERSION, as_is=True)


def _pack_sample(sample: RowSample) -> dict[str, Any]:
    batches = []
    for (features, *rest), keys, sizes in sample.held:
        words = features.words
        counts = [words.data, words.indices, words.indptr], words.shape
        batches.append([features.columns, features.vectors, *counts, *rest, keys, sizes])
    progress = {name: getattr(sample, name) for name in ("n_seen", "threshold", "total")}
    return {"batches": batches, "progress": progress}


def _unpack_sample(state: dict[str, Any]) -> RowSample:
    sample = RowSample()
    vars(sample).update(state["progress"])
    for columns, vectors, counts, shape, *rest, keys, sizes in state["batches"]:
        features = Features(columns, vectors, sparse.csr_array(tuple(counts), shape))
        sample.held.append((LabelledRows(features, *rest), keys, sizes))
    return sample


def digest_of(data: "StrPath | pd.DataFrame") -> str:
    """A hash of a DataFrame, a file, or a folder's files."""
    if isinstance(data, pd.DataFrame):
        return hashlib.sha256(data.to_csv(index=False).encode(errors="replace")).hexdigest()
    digest = hashlib.sha256()
    try:
        for path in sorted(Path(data).rglob("*")) if Path(data).is_dir() else [Path(data)]:
            if path.is_file():
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
    except OSError as error:
        raise DataError(f"Can't read {data}: {error.strerror or error}.") from error
    return digest.hexdigest()
