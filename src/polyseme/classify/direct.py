"""Until pipelines call the estimators' own methods."""

from typing import Any

from polyseme.classify.arrays import Array, Indices
from polyseme.classify.base import Estimator as Estimator


def learn(estimator: Estimator, X: Any, y: Array, classes: Array) -> None:
    estimator.add_rows(X, y, classes)


def check(estimator: Estimator, classes: Array, n_columns: int) -> None:
    estimator.check_size(classes, n_columns, n_columns)


def solved(estimator: Estimator) -> Any:
    return estimator.solve()


def with_columns(estimator: Estimator, columns: Indices) -> Estimator:
    return estimator.with_columns(columns)
