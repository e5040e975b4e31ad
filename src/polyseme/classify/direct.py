"""A way in for this project's own callers, whose tables are checked and may gain columns."""

from typing import Any

from sklearn.base import clone

from polyseme.classify.arrays import Array, Indices
from polyseme.classify.base import Classifier
from polyseme.classify.inputs import as_our_errors

Estimator = Classifier[Any, Any]


def learn(estimator: Estimator, X: Any, y: Array, classes: Array) -> None:
    """Like `partial_fit`, for a matrix or for `Columns`. There may be no columns at all."""
    estimator.n_features_in_ = X.shape[1]
    with as_our_errors(estimator):
        estimator._learn(X, y, classes)


def check(estimator: Estimator, classes: Array, n_columns: int) -> None:
    """Refuse now what `learn` would refuse."""
    estimator._check_parameters()
    estimator._check_classes(classes, n_columns)


def solved(estimator: Estimator) -> Any:
    return estimator._model


def with_columns(estimator: Estimator, columns: Indices) -> Estimator:
    """A numeric estimator over other columns. -1 is a new one, which was zero in all rows."""
    if not estimator.__sklearn_is_fitted__():
        return estimator
    changed: Estimator = clone(estimator)
    changed.n_features_in_ = len(columns)
    changed._check_classes(estimator.classes_, len(columns))
    statistics = estimator._statistics.for_columns(columns)
    changed._add(estimator.classes_, estimator.class_count_, statistics)
    return changed
