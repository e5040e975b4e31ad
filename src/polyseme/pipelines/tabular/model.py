"""Estimators over a table's features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

from polyseme.classify.arrays import Array, Matrix, Reals, dense
from polyseme.classify.base import Estimator, Indicator
from polyseme.classify.bayes import joint_scores, log_shares
from polyseme.classify.inputs import Columns, as_our_errors
from polyseme.classify.stored import stored_as
from polyseme.pipelines.tabular.features import Features
from polyseme.pipelines.tabular.schema import Category, Column

_BLOCK_SCORES = 1 << 21


class Feature(NamedTuple):
    """What one column of an estimator's input stands for."""

    source: Literal["column", "vector", "word"]
    place: int  # among the tabular columns, the vectors' values or the vocabulary
    category: Category | None = None  # where each has a 0/1 column


@stored_as("FeatureModel")
@dataclass(frozen=True, kw_only=True)
class FeatureModel:
    """One estimator reads everything, or one naive Bayes reads the words and another the rest."""

    classes: list[str]
    columns: list[Column]
    n_words: int
    vector_dim: int = 0
    on_table: Estimator | None = None  # reads the columns as they are, and the vectors
    on_matrix: Estimator | None = None  # reads what is left, as numbers, with the words last

    @property
    def estimators(self) -> list[Estimator]:
        return [found for found in (self.on_table, self.on_matrix) if found is not None]

    @property
    def has_rows(self) -> bool:
        return self.estimators[0].__sklearn_is_fitted__()

    def fitted_to(self, features: Features, labels: Array) -> Self:
        """A new model of these rows alone."""
        on_table, on_matrix = clone([self.on_table, self.on_matrix], safe=False)
        vector_dim = sum(part.shape[1] for part in features.vectors)
        model = replace(self, on_table=on_table, on_matrix=on_matrix, vector_dim=vector_dim)
        for estimator, X in zip(model.estimators, model.inputs(features), strict=True):
            estimator.add_rows(X, labels, np.array(self.classes, dtype=object))
        return model

    def merge(self, other: Self) -> Self:
        if not (self.has_rows and other.has_rows):
            return self if self.has_rows else other
        on_table, on_matrix = (
            None if ours is None or theirs is None else ours.merge(theirs)
            for ours, theirs in ((self.on_table, other.on_table), (self.on_matrix, other.on_matrix))
        )
        return replace(self, on_table=on_table, on_matrix=on_matrix)

    def solve(self) -> list[Any]:
        return [estimator.solve() for estimator in self.estimators]

    def log_priors(self) -> Reals:
        estimator = self.estimators[0]
        return log_shares(estimator.class_count_, getattr(estimator, "prior_alpha", 0))

    def blocks(self, n_rows: int) -> Iterator[slice]:
        """Few enough rows at a time that their scores for thousands of classes take little room."""
        step = _BLOCK_SCORES // len(self.classes)
        return (slice(start, start + step) for start in range(0, n_rows, step))

    def textbook_scores(self, features: Features) -> Reals:
        models, inputs = self.solve(), self.inputs(features)
        with as_our_errors(self.estimators[0]):
            if len(models) == 1:
                return np.asarray(models[0].scores(inputs[0]))
            return joint_scores(models, inputs)

    def scores(self, features: Features) -> tuple[Reals, Array]:
        """The scores, and which rows have no evidence at all. Those get the priors.

        An empty text's vector is zeros, which lies far from any real one, so it is left out.
        """
        scores, log_priors = self.textbook_scores(features), self.log_priors()
        is_empty = ~has_evidence(features)
        scores[is_empty] = log_priors
        is_blank = [~part.any(axis=1) for part in features.vectors]
        for row in np.flatnonzero(np.any(is_blank, axis=0) & ~is_empty):
            scores[row] = log_priors + self.evidence(features.select(slice(row, row + 1))).sum(1)
        return scores, is_empty

    def evidence(self, row: Features) -> Reals:
        """(n_classes, n_features): each feature's part in the scores of one row."""
        pairs = zip(self.solve(), self.inputs(row), strict=True)
        evidence = np.hstack([model.evidence(X) for model, X in pairs])
        start = evidence.shape[1] - self.n_words - self.vector_dim
        for part in row.vectors:
            if not part.any():
                evidence[:, start : start + part.shape[1]] = 0
            start += part.shape[1]
        return evidence

    def inputs(self, features: Features) -> list[Any]:
        """One for each estimator."""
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
        for estimator, model in zip(self.estimators, self.solve(), strict=True):
            indicators += [
                indicator._replace(column=start + indicator.column)
                for indicator in model.indicators(code)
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
