"""The statistics of five folds, made for each shard of a table and then added up.

The folds add up to the model, and any four of them to a model that hasn't seen the fifth, so
cross-validation costs no further pass.
"""

import warnings
from collections import Counter
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from polyseme.checkpoint import Floats
from polyseme.classify import direct
from polyseme.classify.arrays import Array
from polyseme.classify.scatter import most_columns
from polyseme.cluster import SharedBilm
from polyseme.data.table.chunks import Chunk
from polyseme.errors import PolysemeWarning, UsageError
from polyseme.metrics.classification import Confusion
from polyseme.pipelines.tabular.features import Featuriser
from polyseme.pipelines.tabular.fitted import encoder
from polyseme.pipelines.tabular.learner import Learner
from polyseme.pipelines.tabular.methods import METHODS
from polyseme.pipelines.tabular.sample import Rows, Sample

N_FOLDS = 5
_DEALS = 1009  # shuffled rounds of the folds, which the classes go through again and again


class Dealer:
    """Shares every class out evenly among the folds, whatever the order of the rows."""

    def __init__(self, classes: Counter[str]) -> None:
        self.seen: Counter[str] = Counter()
        rounds = np.tile(np.arange(N_FOLDS), (_DEALS, 1))
        self._deck = np.random.default_rng(0).permuted(rounds, axis=1).ravel().tolist()
        # Each class starts where the one before it will end, so that small ones are spread too.
        ends = np.cumsum([0, *classes.values()]).tolist()
        self._starts = dict(zip(classes, ends, strict=False))

    def deal(self, labels: Array) -> Array:
        folds = []
        for label in labels:
            folds.append(self._deck[(self._starts[label] + self.seen[label]) % len(self._deck)])
            self.seen[label] += 1
        return np.array(folds, dtype=np.intp)


class Learnt(NamedTuple):
    """What one shard adds."""

    learners: dict[int, Learner]  # for the folds that it has rows of
    rows: Rows  # for the sample


@dataclass(frozen=True)
class Lesson:
    """All that a worker needs besides a shard's rows."""

    learner: Learner  # which has seen no rows
    featuriser: Featuriser  # with neither a biLM nor a file of vectors
    bilm: SharedBilm | None

    def learn(self, chunk: Chunk, joined: Floats, labels: Array, folds: Array) -> Learnt:
        encode = encoder(self.bilm.load(), self.bilm.record) if self.bilm else None
        features = replace(self.featuriser, encode=encode).read(chunk, joined)
        if METHODS[self.featuriser.method].is_discriminant:
            self.check_width(features.vectors.shape[1] + len(features.words.terms))
        rows, learners = Rows(features, labels, folds), {}
        for fold in np.unique(folds).tolist():
            part, learners[fold] = rows.select(np.flatnonzero(folds == fold)), self.learner.fresh()
            learners[fold].learn(part.features, part.labels)
        return Learnt(learners, rows)

    def check_width(self, n_more: int) -> None:
        """`n_more` counts the columns of vectors and words."""
        learner, method = self.learner, self.featuriser.method
        width = learner.width() + n_more
        if METHODS[method].is_discriminant:
            n_matrices = 1 if method == "lda" else len(learner.classes)
            if width > (most := most_columns(N_FOLDS * n_matrices)):
                fewer = "--layers average" if self.bilm else "--drop"
                raise UsageError(
                    f"{width:,} columns are too many for {method}, which takes up to "
                    f"{most:,} here, so that the five folds' scatter fits in memory. Use naive "
                    "Bayes, which has no such limit (--method mixed-nb), or fewer columns "
                    f"({fewer}). Each word, category and value of a vector is a column."
                )
        for estimator in learner.estimators:
            direct.check(estimator, np.array(learner.classes), width)


@dataclass
class Folds:
    """The sum of a table's first `n_shards` shards."""

    learners: list[Learner]
    sample: Sample
    n_shards: int = 0
    is_whole: bool = True  # not while a shard is half added

    def add(self, learnt: Learnt, lesson: Lesson) -> None:
        if METHODS[lesson.featuriser.method].is_discriminant:
            features = learnt.rows.features
            terms = set(features.words.terms).union(*(one.vocabulary for one in self.learners))
            lesson.check_width(features.vectors.shape[1] + len(terms))
        self.is_whole = False
        while learnt.learners:
            fold, learner = learnt.learners.popitem()  # a scatter matrix is large, so let it go
            self.learners[fold] = self.learners[fold].merge(learner)
        self.sample.add(learnt.rows)
        self.n_shards += 1
        self.is_whole = True

    def validate(self) -> Confusion:
        confusion = Confusion()
        for fold in range(N_FOLDS):
            others = reduce(Learner.merge, self.learners[:fold] + self.learners[fold + 1 :])
            for rows in self.sample:
                if len((part := rows.select(np.flatnonzero(rows.folds == fold))).labels):
                    with warnings.catch_warnings(action="ignore", category=PolysemeWarning):
                        confusion.add(part.labels, others.predict(part.features))
        return confusion
