"""Cross-validation from the statistics of each fold, which are added up shard by shard.

The folds add up to the model, and all but one of them to a model that hasn't seen that one, so
cross-validation needs no further pass over the table.
"""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from polyseme.arrays import Floats
from polyseme.classify.arrays import Array
from polyseme.classify.scatter import check_scatter_size
from polyseme.data.tables.chunks import Chunk
from polyseme.embedder import ModelSpec, RuntimeOptions, load_cached
from polyseme.errors.warnings import collected_warnings
from polyseme.metrics.classification import Confusion
from polyseme.pipelines.tabular.calibration import Calibration, most_calibration_rows
from polyseme.pipelines.tabular.features import Featuriser, LabelledRows, RowSample
from polyseme.pipelines.tabular.model import FeatureModel
from polyseme.pipelines.tabular.options import METHODS
from polyseme.pipelines.tabular.schema import ColumnIndices, Schema
from polyseme.text.labels import normalise_label

_N_ROUNDS = 1009  # shuffled orders of the folds, which each class goes through
_MOST_GROUPS = 200_000  # that are remembered; later ones get a fold from their hash


def count_folds(n_rows: int, n_columns: int) -> int:
    """With few rows, a model of four fifths of them is much worse than the final one."""
    return 10 if n_rows <= 2000 and n_columns <= 1000 else 5


class FoldAssigner:
    """Spreads each class evenly over the folds, and keeps equal rows in one fold.

    Args:
        texts: the columns of text. Rows are equal if those and their vectors from a file are.
        cells: the columns that decide this for a row with no text or vector. With none, such a
            row is like no other.
    """

    def __init__(
        self, classes: Counter[str], n_folds: int, texts: Sequence[int], cells: Sequence[int]
    ) -> None:
        self.n_groups = 0
        self._n_folds, self._texts, self._cells = n_folds, texts, cells
        rounds = np.tile(np.arange(n_folds), (_N_ROUNDS, 1))
        self._order = np.random.default_rng(0).permuted(rounds, axis=1).ravel().tolist()
        # Each class starts where the one before it will end, so that small ones are spread too.
        self._next = dict(zip(classes, np.cumsum([0, *classes.values()]).tolist(), strict=False))
        self._folds: dict[int, int] = {}

    def assign(self, chunk: Chunk, joined: list[Floats], labels: Array) -> Array:
        folds = []
        for label, key in zip(labels, self._keys(chunk, joined), strict=True):
            if key is None or (fold := self._folds.get(key)) is None:
                self.n_groups += 1
                fold = self._order[self._next[label] % len(self._order)]
                self._next[label] += 1
                if key is not None and len(self._folds) < _MOST_GROUPS:
                    self._folds[key] = fold
                elif key is not None:
                    fold = key % self._n_folds
            folds.append(fold)
        return np.array(folds, dtype=np.intp)

    def _keys(self, chunk: Chunk, joined: list[Floats]) -> Iterator[int | None]:
        texts = [list(map(normalise_label, chunk.texts(at))) for at in self._texts]
        cells = [chunk.columns[at] for at in self._cells]
        for row in range(len(chunk)):
            content = "".join(column[row] for column in texts).encode(errors="replace")
            content += b"".join(part[row].tobytes() for part in joined if part[row].any())
            if not content and cells:
                content = "\0".join([column[row] for column in cells]).encode(errors="replace")
            yield zlib.crc32(content) if content else None


class ShardStatistics(NamedTuple):
    models: dict[int, FeatureModel]  # for the folds that the shard has rows of
    rows: LabelledRows  # for the sample


@dataclass(frozen=True, kw_only=True)
class ShardTask:
    """All that a worker needs besides a shard's rows."""

    schema: Schema
    method: str
    indices: ColumnIndices
    model: FeatureModel  # which has seen no rows
    n_rows: int  # in the whole table
    n_folds: int
    bilm: tuple[ModelSpec, RuntimeOptions] | None = None

    def run(
        self, chunk: Chunk, joined: list[Floats], labels: Array, folds: Array
    ) -> ShardStatistics:
        elmo = load_cached(*self.bilm) if self.bilm else None
        features = Featuriser(self.schema, self.method, self.indices, elmo)(chunk, joined)
        if elmo:
            self.check_size(sum(part.shape[1] for part in features.vectors))
        rows, models = LabelledRows(features, labels, folds), {}
        for fold in np.unique(folds).tolist():
            part = rows.select(np.flatnonzero(folds == fold))
            models[fold] = self.model.fitted_to(part.features, part.labels)
        return ShardStatistics(models, rows)

    def check_size(self, vector_dim: int) -> None:
        width, classes = len(self.model.features()) + vector_dim, self.model.classes
        for estimator in self.model.estimators:
            estimator.check_size(np.array(classes), width, self.n_rows)
        if METHODS[self.method].is_discriminant:  # the folds' matrices are all held at once
            n_matrices = 1 if self.method == "lda" else len(classes)
            check_scatter_size(self.n_rows, width, self.n_folds * n_matrices)


@dataclass
class Folds:
    """The sum of a table's first `n_shards` shards."""

    models: list[FeatureModel]
    has_word: Array  # (n_folds, n_words)
    sample: RowSample
    n_shards: int = 0
    is_whole: bool = True  # not while a shard is half added

    def add(self, shard: ShardStatistics) -> None:
        self.is_whole = False
        while shard.models:
            fold, model = shard.models.popitem()  # a scatter matrix is large, so let it go
            self.models[fold] = self.models[fold].merge(model)
        words = shard.rows.features.words
        self.has_word[np.repeat(shard.rows.folds, np.diff(words.indptr)), words.indices] = True
        self.sample.add_rows(shard.rows)
        self.n_shards += 1
        self.is_whole = True

    def validate(self, n_groups: int) -> tuple[Confusion, Calibration]:
        """Score the sample out of fold. `n_groups` counts the table's distinct rows."""
        confusion, classes = Confusion(), np.array(self.models[0].classes, dtype=object)
        batches, random = self.sample.batches(), np.random.default_rng(0)
        share = most_calibration_rows(len(classes)) / sum(len(rows.labels) for rows in batches)
        kept_scores, kept_right = [np.empty((0, len(classes)))], [np.empty(0, dtype=bool)]
        for fold, others in enumerate(_leave_one_out(self.models)):
            is_known = np.delete(self.has_word, fold, axis=0).any(axis=0)
            for rows in batches:
                held_out = np.flatnonzero(rows.folds == fold)
                for block in others.blocks(len(held_out)):
                    part = rows.select(held_out[block])
                    scores, is_empty = _score(others, part, is_known)
                    confusion.add(part.labels, predictions := classes[scores.argmax(axis=1)])
                    is_kept = ~is_empty & (random.random(len(scores)) < share)
                    kept_scores.append(scores[is_kept])
                    kept_right.append((predictions == part.labels)[is_kept])
        n_rows = min(n_groups, confusion.n_rows)
        return confusion, Calibration.fit(np.vstack(kept_scores), np.hstack(kept_right), n_rows)


def _score(model: FeatureModel, rows: LabelledRows, is_known: Array) -> tuple[Array, Array]:
    """The words that the model's own rows lack are left out, as a new text's would be."""
    if not model.has_rows:
        return np.zeros((len(rows.labels), len(model.classes))), np.ones(len(rows.labels), bool)
    words = rows.features.words.copy()
    words.data *= is_known[words.indices]
    words.eliminate_zeros()
    with collected_warnings():  # those of the final model are enough
        return model.scores(replace(rows.features, words=words))


def _leave_one_out(
    models: Sequence[FeatureModel], rest: Sequence[FeatureModel] = ()
) -> Iterator[FeatureModel]:
    """For each model in turn, the sum of the others and of `rest`, by n log n merges."""
    if len(models) == 1:
        yield rest[0]
        return
    first, second = models[: len(models) // 2], models[len(models) // 2 :]
    for part, others in (first, second), (second, first):
        yield from _leave_one_out(part, [reduce(FeatureModel.merge, [*rest, *others])])
