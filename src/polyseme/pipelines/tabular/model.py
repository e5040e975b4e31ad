"""Estimators over a table's features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

from polyseme.arrays import Doubles
from polyseme.classify.arrays import Array, Matrix, dense
from polyseme.classify.base import Estimator, Indicator
from polyseme.classify.bayes import joint_scores, log_shares
from polyseme.classify.inputs import Columns, as_our_errors
from polyseme.classify.stored import stored_as
from polyseme.pipelines.tabular.features import Features
from polyseme.pipelines.tabular.schema import Category, Column

_BLOCK_SCORES = 1 << 21
_ESTIMATORS = "on_table", "on_matrix", "on_words"


class Feature(NamedTuple):
    """What one column of an estimator's input stands for."""

    source: Literal["column", "vector", "word"]
    place: int  # among the tabular columns, the vectors' values or the vocabulary
    category: Category | None = None  # where each has a 0/1 column


@stored_as("FeatureModel")
@dataclass(frozen=True, kw_only=True)
class FeatureModel:
    """One estimator reads everything, or naive Bayes reads the words and another the rest."""

    classes: list[str]
    columns: list[Column]
    n_words: int
    vector_dim: int = 0
    on_table: Estimator | None = None  # reads the columns as they are, and the vectors
    on_matrix: Estimator | None = None  # reads what is left, as numbers, with the words last
    on_words: Estimator | None = None  # takes the words from an LDA in `on_matrix`
    word_weight: float = 1.0  # by which its scores are multiplied before they are added to LDA's

    @property
    def estimators(self) -> list[Estimator]:
        return [found for name in _ESTIMATORS if (found := getattr(self, name)) is not None]

    @property
    def _weights(self) -> list[float]:
        return [self.word_weight if found is self.on_words else 1 for found in self.estimators]

    @property
    def has_rows(self) -> bool:
        return self.estimators[0].__sklearn_is_fitted__()

    def fitted_to(self, features: Features, labels: Array) -> Self:
        """A new model of these rows alone."""
        empty = {name: clone(getattr(self, name), safe=False) for name in _ESTIMATORS}
        vector_dim = sum(part.shape[1] for part in features.vectors)
        model = replace(self, **empty, vector_dim=vector_dim)
        for estimator, X in zip(model.estimators, model.inputs(features), strict=True):
            estimator.add_rows(X, labels, np.array(self.classes, dtype=object))
        return model

    def merge(self, other: Self) -> Self:
        if not (self.has_rows and other.has_rows):
            return self if self.has_rows else other
        pairs = ((name, getattr(self, name), getattr(other, name)) for name in _ESTIMATORS)
        return replace(self, **{name: a.merge(b) for name, a, b in pairs if a is not None})

    def solve(self) -> list[Any]:
        return [estimator.solve() for estimator in self.estimators]

    def log_priors(self) -> Doubles:
        estimator = self.estimators[0]
        return log_shares(estimator.class_count_, getattr(estimator, "prior_alpha", 0))

    def blocks(self, n_rows: int) -> Iterator[slice]:
        """Few enough rows at a time that their scores for thousands of classes take little room."""
        step = _BLOCK_SCORES // len(self.classes)
        return (slice(start, start + step) for start in range(0, n_rows, step))

    def textbook_scores(self, features: Features) -> Doubles:
        models, inputs = self.solve(), self.inputs(features)
        with as_our_errors(self.estimators[0]):
            if len(models) == 1:
                return np.asarray(models[0].scores(inputs[0]))
            if self.on_words is None:
                return joint_scores(models, inputs)
            by_vectors, by_words = (m.scores(X) for m, X in zip(models, inputs, strict=True))
            return np.asarray(by_vectors + self.word_weight * by_words)

    def scores(self, features: Features) -> tuple[Doubles, Array]:
        """The scores, and which rows have no evidence at all. Those get the priors.

        An empty text's vector is zeros, which lies far from any real one, so it is left out.
        """
        if not self.has_rows:  # as in a fold of a table whose rows are all equal
            return np.zeros((len(features), len(self.classes))), np.ones(len(features), bool)
        scores, log_priors = self.textbook_scores(features), self.log_priors()
        is_empty = ~has_evidence(features)
        scores[is_empty] = log_priors
        is_blank = [~part.any(axis=1) for part in features.vectors]
        for row in np.flatnonzero(np.any(is_blank, axis=0) & ~is_empty):
            scores[row] = log_priors + self.evidence(features.select(slice(row, row + 1))).sum(1)
        return scores, is_empty

    def evidence(self, row: Features) -> Doubles:
        """(n_classes, n_features): each feature's part in the scores of one row."""
        parts = zip(self._weights, self.solve(), self.inputs(row), strict=True)
        evidence = np.hstack([weight * model.evidence(X) for weight, model, X in parts])
        start = evidence.shape[1] - self.n_words - self.vector_dim
        for part in row.vectors:
            if not part.any():
                evidence[:, start : start + part.shape[1]] = 0
            start += part.shape[1]
        return evidence

    def inputs(self, features: Features) -> list[Any]:
        """One for each estimator."""
        if self.on_words is not None:
            rest = replace(features, words=features.words[:, :0])
            return [as_matrix(self.columns, rest), features.words]
        if self.on_table is None:
            return [as_matrix(self.columns, features)]
        values = (column for part in features.vectors for column in part.T)
        table = Columns([*features.columns, *values], len(features))
        return [table] if self.on_matrix is None else [table, features.words]

    def features(self) -> list[Feature]:
        """Those of all the estimators' inputs, in turn."""
        return [
            *(
                Feature("column", at, category)
                for at, column in enumerate(self.columns)
                for category in (self.on_table is None and column.categories) or (None,)
            ),
            *(Feature("vector", at) for at in range(self.vector_dim)),
            *(Feature("word", at) for at in range(self.n_words)),
        ]

    def indicators(self, code: int) -> list[Indicator]:
        """The strongest first, numbered as `features` are."""
        indicators: list[Indicator] = []
        start = 0
        for estimator, weight in zip(self.estimators, self._weights, strict=True):
            indicators += [
                found._replace(column=start + found.column, strength=weight * found.strength)
                for found in estimator.solve().indicators(code)
            ]
            start += estimator.n_features_in_
        return sorted(indicators, key=lambda indicator: -indicator.strength)


def has_evidence(features: Features) -> Array:
    """Whether each row has a known word, a text's vector or a cell that isn't missing."""
    found: Array = np.diff(features.words.indptr) > 0
    for part in features.vectors:
        found |= part.any(axis=1)
    for cells in features.columns:
        if found.all():
            break
        found |= pd.notna(cells)
    return found


def as_matrix(columns: Sequence[Column], features: Features) -> Matrix:
    """A missing number stays NaN, unless its column has a `fill` or its whole row is missing."""
    is_empty, blocks = ~has_evidence(features), []
    has_empty = is_empty.any()
    for column, cells in zip(columns, features.columns, strict=True):
        if column.kind == "category":
            blocks.append(_one_hot(cells, column.categories))
        elif column.fill is not None:
            blocks.append(np.nan_to_num(cells, nan=column.fill)[:, None])
        else:
            blocks.append((np.where(is_empty, 0, cells) if has_empty else cells)[:, None])
    blocks += [block for block in (*features.vectors, features.words) if block.shape[1]]
    if not blocks:
        return features.words
    if features.vectors or all(isinstance(block, np.ndarray) for block in blocks):
        return np.hstack([b if isinstance(b, np.ndarray) else dense(b) for b in blocks])
    return sparse.hstack(list(map(sparse.csr_array, blocks)), format="csr")


def _one_hot(cells: Array, categories: Sequence[Category]) -> Matrix:
    """Zeros for a value that is missing or new."""
    places = pd.Index(np.array(categories, dtype=object), dtype=object).get_indexer(
        pd.Index(cells, dtype=object)
    )
    rows = np.flatnonzero(places >= 0)
    return sparse.csr_array(
        (np.ones(len(rows)), (rows, places[rows])), (len(cells), len(categories))
    )
