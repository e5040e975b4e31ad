"""Cross-validation from the statistics of each fold, which are added up shard by shard.

The folds add up to the model, and all but one of them to a model that hasn't seen that one, so
cross-validation needs no further pass over the table.
"""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from polyseme.arrays import Doubles, Floats
from polyseme.classify.arrays import Array
from polyseme.classify.scatter import check_scatter_size
from polyseme.data.tables.chunks import Chunk
from polyseme.embedder import ModelSpec, RuntimeOptions, load_cached
from polyseme.errors.warnings import collected_warnings
from polyseme.metrics.classification import Confusion
from polyseme.pipelines.tabular.calibration import Calibration, most_calibration_rows
from polyseme.pipelines.tabular.encoding import TextEncoder
from polyseme.pipelines.tabular.features import Featuriser, LabelledRows, RowSample
from polyseme.pipelines.tabular.model import FeatureModel
from polyseme.pipelines.tabular.options import METHODS
from polyseme.pipelines.tabular.plan import Plan
from polyseme.pipelines.tabular.schema import Schema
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
    model: FeatureModel  # which has seen no rows
    n_rows: int  # in the whole table
    n_folds: int
    bilm: tuple[ModelSpec, RuntimeOptions] | None = None
    has_top_layer: bool = False
    encoder: TextEncoder | None = None  # that biLM, if it is loaded and the task runs here

    @classmethod
    def of(cls, plan: Plan, n_rows: int) -> Self:
        n_folds = count_folds(n_rows, len(plan.schema.tabular))
        return cls(
            schema=plan.schema, method=plan.method, model=plan.model, n_rows=n_rows, n_folds=n_folds
        )

    def run(
        self, chunk: Chunk, joined: list[Floats], labels: Array, folds: Array
    ) -> ShardStatistics:
        if (encoder := self.encoder) is None and self.bilm:
            elmo = load_cached(*self.bilm)
            encoder = TextEncoder(elmo, elmo.spec, has_top_layer=self.has_top_layer)
        featurise = Featuriser(self.schema, self.method, self.schema.own_indices(), encoder)
        features = featurise(chunk, joined)
        if encoder:
            self.check_size(sum(part.shape[1] for part in features.vectors))
        rows, models = LabelledRows(features, labels, folds, np.array(chunk.lines, np.intp)), {}
        for fold in np.unique(folds).tolist():
            part = rows.select(np.flatnonzero(folds == fold))
            models[fold] = self.model.fitted_to(part.features, part.labels)
        return ShardStatistics(models, rows)

    def check_size(self, vector_dim: int) -> None:
        width, classes = len(self.model.features()) + vector_dim, self.model.classes
        width -= self.model.n_words * (self.model.on_words is not None)
        for estimator in self.model.estimators:
            estimator.check_size(np.array(classes), width, self.n_rows)
        if METHODS[self.method].is_discriminant:  # the folds' matrices are all held at once
            n_matrices = 1 if self.method == "lda" else len(classes)
            check_scatter_size(self.n_rows, width, self.n_folds * n_matrices)


class HeldOut(NamedTuple):
    """Labelled rows' scores by the models that didn't learn them, in the table's order."""

    lines: Array
    scores: Doubles
    log_probabilities: Doubles

    def fill(self, lines: Sequence[int], scores: Doubles, log_probabilities: Doubles) -> Array:
        """Put these in place of the same rows' results, and say which rows those are."""
        is_found = np.isin(lines, self.lines)
        places = np.searchsorted(self.lines, np.array(lines)[is_found])
        scores[is_found] = self.scores[places]
        log_probabilities[is_found] = self.log_probabilities[places]
        return is_found


@dataclass
class Folds:
    """The sum of a table's first `n_shards` shards."""

    models: list[FeatureModel]
    has_word: Array  # (n_folds, n_words)
    sample: RowSample
    n_shards: int = 0
    is_whole: bool = True  # not while a shard is half added

    @classmethod
    def empty(cls, model: FeatureModel, n_folds: int) -> Self:
        return cls([model] * n_folds, np.zeros((n_folds, model.n_words), dtype=bool), RowSample())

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

    def held_out(self) -> Iterator[tuple[FeatureModel, LabelledRows]]:
        """The sample's rows, some at a time, each with the model of the other folds.

        The words that the model's own rows lack are left out, as a new text's would be.
        """
        for fold, others in enumerate(_leave_one_out(self.models)):
            is_known = self.has_word.sum(axis=0) > self.has_word[fold]
            for rows in self.sample.batches():
                places = np.flatnonzero(rows.folds == fold)
                for block in others.blocks(len(places)):
                    words = (part := rows.select(places[block])).features.words
                    words.data *= is_known[words.indices]
                    words.eliminate_zeros()
                    yield others, part

    def validate(self, n_groups: int, *, keeps_all: bool) -> tuple[Confusion, Calibration, HeldOut]:
        """Score the sample out of fold.

        Args:
            n_groups: the number of the table's distinct rows.
            keeps_all: return every row's scores, and not only those that calibration took.
        """
        confusion, classes = Confusion(), np.array(self.models[0].classes, dtype=object)
        n_sampled = sum(len(rows.labels) for rows in self.sample.batches())
        share, random = most_calibration_rows(len(classes)) / n_sampled, np.random.default_rng(0)
        parts = []
        for model, rows in self.held_out():
            with collected_warnings():  # those of the final model are enough
                scores, is_empty = model.scores(rows.features)
            confusion.add(rows.labels, predictions := classes[scores.argmax(axis=1)])
            is_taken = ~is_empty & (random.random(len(scores)) < share)
            found = rows.lines, scores, predictions == rows.labels, is_empty, is_taken
            parts.append([values[is_taken | keeps_all] for values in found])
        lines, scores, is_right, is_empty, is_taken = map(np.concatenate, zip(*parts, strict=True))
        n_rows = min(n_groups, confusion.n_rows)
        calibration = Calibration.fit(scores[is_taken], is_right[is_taken], n_rows)
        order = np.argsort(lines)
        logs = calibration.log_probabilities(scores[order], is_empty[order])
        return confusion, calibration, HeldOut(lines[order], scores[order], logs)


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
