"""Estimators over a table's features, with a vocabulary that grows and merges."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

from polyseme.classify import direct
from polyseme.classify.arrays import Array, Matrix, Reals, dense
from polyseme.classify.base import Clue
from polyseme.classify.bayes import multiply, weigh
from polyseme.classify.direct import Estimator
from polyseme.classify.inputs import Columns, as_our_errors
from polyseme.classify.stored import storable
from polyseme.pipelines.tabular.features import Features
from polyseme.pipelines.tabular.schema import Column


class Feature(NamedTuple):
    """What one column of an estimator's input stands for."""

    source: Literal["column", "vector", "word"]
    place: int  # among the tabular columns, the vectors' values or the vocabulary
    category: str | float | None = None  # where each has a 0/1 column


@storable
@dataclass(kw_only=True)
class Learner:
    """One estimator reads everything, or two naive Bayes share out words and the rest."""

    classes: list[str]
    columns: list[Column]
    on_table: Estimator | None = None  # reads the columns as they are, and the vectors
    on_matrix: Estimator | None = None  # reads what is left, as numbers, with the words last
    vector_dim: int = 0
    vocabulary: dict[str, int] = field(default_factory=dict)

    @property
    def estimators(self) -> list[Estimator]:
        return [found for found in (self.on_table, self.on_matrix) if found is not None]

    def fresh(self) -> Self:
        on_table, on_matrix = clone([self.on_table, self.on_matrix], safe=False)
        return replace(self, on_table=on_table, on_matrix=on_matrix, vocabulary={})

    def width(self) -> int:
        """Of the matrix."""
        n_words = len(self.vocabulary)
        if self.on_table is not None:
            return n_words
        return (
            sum(len(column.categories) or 1 for column in self.columns) + self.vector_dim + n_words
        )

    def learn(self, features: Features, labels: Array) -> None:
        self.vector_dim = features.vectors.shape[1]
        self.on_matrix, self.vocabulary = self._grown(features.words.terms)
        for estimator, X in zip(self.estimators, self.inputs(features), strict=True):
            direct.learn(estimator, X, labels, np.array(self.classes, dtype=object))

    def merge(self, other: Self) -> Self:
        ours, vocabulary = self._grown(other.vocabulary)
        merged = replace(
            self, vocabulary=vocabulary, vector_dim=self.vector_dim or other.vector_dim
        )
        if ours is not None:
            merged.on_matrix = ours.merge(other._over(vocabulary))
        if self.on_table is not None and other.on_table is not None:
            merged.on_table = self.on_table.merge(other.on_table)
        return merged

    def scores(self, features: Features) -> Reals:
        models, inputs = self.models(), self.inputs(features)
        with as_our_errors(self.estimators[0]):
            if len(models) == 1:
                return np.asarray(models[0].scores(inputs[0]))
            parts = (model.likelihood.product(X) for model, X in zip(models, inputs, strict=True))
            return weigh(multiply(*parts), models[0].log_priors)

    def predict(self, features: Features) -> Array:
        return np.asarray(np.array(self.classes, dtype=object)[self.scores(features).argmax(1)])

    def models(self) -> list[Any]:
        return [direct.solved(estimator) for estimator in self.estimators]

    def inputs(self, features: Features) -> list[Any]:
        """One for each estimator."""
        words = features.words.over(self.vocabulary)
        if self.on_table is None:
            return [as_matrix(self.columns, features, words)]
        table = Columns([*features.columns, *features.vectors.T], len(features))
        return [table] if self.on_matrix is None else [table, words]

    def features(self) -> list[Feature]:
        """Those of all the estimators' inputs, in turn."""
        return [
            *(
                Feature("column", at, category)
                for at, column in enumerate(self.columns)
                for category in column.categories or (None,)
            ),
            *(Feature("vector", at) for at in range(self.vector_dim)),
            *(Feature("word", at) for at in range(len(self.vocabulary))),
        ]

    def evidence(self, row: Features) -> Reals:
        """(n_classes, n_features), for one row."""
        pairs = zip(self.models(), self.inputs(row), strict=True)
        return np.hstack([model.evidence(X) for model, X in pairs])

    def clues(self, code: int) -> list[Clue]:
        """The strongest first, numbered as `features` are."""
        clues: list[Clue] = []
        start = 0
        for estimator, model in zip(self.estimators, self.models(), strict=True):
            clues += [clue._replace(column=start + clue.column) for clue in model.clues(code)]
            start += estimator.n_features_in_
        return sorted(clues, key=lambda clue: -clue.strength)

    def _grown(self, terms: Iterable[str]) -> tuple[Estimator | None, dict[str, int]]:
        new = [term for term in terms if term not in self.vocabulary]
        if not new:
            return self.on_matrix, self.vocabulary
        vocabulary = self.vocabulary | {
            term: at for at, term in enumerate(new, len(self.vocabulary))
        }
        return self._over(vocabulary), vocabulary

    def _over(self, vocabulary: dict[str, int]) -> Any:
        """The estimator of the matrix, with its words in the order of a larger vocabulary."""
        if self.on_matrix is None or not vocabulary:
            return self.on_matrix
        start = self.width() - len(self.vocabulary)
        columns = np.concatenate([np.arange(start), np.full(len(vocabulary), -1)])
        moved = np.fromiter(map(vocabulary.__getitem__, self.vocabulary), dtype=np.intp)
        columns[start + moved] = start + np.arange(len(moved))
        return direct.with_columns(self.on_matrix, columns)


def as_matrix(columns: Sequence[Column], features: Features, words: Matrix) -> Matrix:
    blocks = [
        _one_hot(cells, column.categories) if column.kind == "category" else cells[:, None]
        for column, cells in zip(columns, features.columns, strict=True)
    ]
    blocks += [block for block in (features.vectors, words) if block.shape[1]]
    if not blocks:
        return words
    if words.shape[1] or (any(map(sparse.issparse, blocks)) and not features.vectors.size):
        return sparse.hstack(list(map(sparse.csr_array, blocks)), format="csr")
    return np.hstack(list(map(dense, blocks)))


def _one_hot(cells: Array, categories: Sequence[str | float]) -> Matrix:
    """Zeros for a value that is missing or new."""
    places = pd.Index(np.array(categories, dtype=object), dtype=object).get_indexer(
        pd.Index(cells, dtype=object)
    )
    rows = np.flatnonzero(places >= 0)
    return sparse.csr_array(
        (np.ones(len(rows)), (rows, places[rows])), (len(cells), len(categories))
    )
