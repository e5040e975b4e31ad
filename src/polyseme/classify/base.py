"""What the estimators share: fitting by statistics that add up, and predicting from scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from scipy import special
from sklearn import exceptions
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from polyseme.arrays import Doubles
from polyseme.classify.arrays import Array, Indices, pick
from polyseme.classify.inputs import (
    Labels,
    as_our_errors,
    column_name,
    read_labels,
    read_numbers,
    sorted_classes,
)
from polyseme.classify.moments import OUTLYING
from polyseme.classify.stored import read_state, write_state
from polyseme.errors import ModelError, UsageError
from polyseme.errors.warnings import warn
from polyseme.files import StrPath, guard_outputs, stored_output

_KIND = "fitted estimator"


class NotFittedError(UsageError, exceptions.NotFittedError):  # type: ignore[misc]
    """The estimator has seen no rows."""


class Statistics(Protocol):
    """All that a model needs to know of some rows. It never changes, so it can be shared."""

    def __add__(self, other: Any) -> Any:
        """Those of both sets of rows."""

    def for_classes(self, classes: Indices) -> Any:
        """With these classes, in this order. -1 is a class with no rows."""


class Indicator(NamedTuple):
    """A column's value that is typical of a class."""

    column: int
    sign: Any  # "high", "low", "present", "absent", or a category
    strength: float  # what it adds to the log-odds of the class, on average over the class's rows
    spread: str = ""  # "narrow" or "wide", where that tells more than the sign does


class Model(Protocol):
    """What is worked out from the statistics."""

    def scores(self, X: Any) -> Doubles:
        """(n_rows, n_classes): the log-probabilities, give or take a constant for each row."""

    def evidence(self, row: Any) -> Doubles:
        """(n_classes, n_columns): each column's part in the scores of a table of one row."""

    def indicators(self, code: int) -> Sequence[Indicator]:
        """For one class, in any order."""

    def outlying_columns(self, X: Any) -> list[int]:
        """The columns of measurements whose values lie far outside those of training."""


T = TypeVar("T")
S = TypeVar("S", bound=Statistics)
M = TypeVar("M", bound=Model)


class Classifier(ClassifierMixin, BaseEstimator, ABC, Generic[S, M]):  # type: ignore[misc]
    """Rows are reduced to statistics as they come. The model is computed when first needed."""

    classes_: Array
    class_count_: Doubles  # the total weight of each class
    _statistics: S
    _fixed_parameter: ClassVar[str | None] = None  # one that the statistics depend on

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from these rows, and forget any earlier ones.

        Args:
            X: (n_rows, n_columns): an array, a DataFrame or a pyarrow Table. Estimators of numbers
                also take a sparse matrix.
            y: each row's class.
            sample_weight: each row's weight. A weight of 3 counts as three rows, and 0 as none.

        Returns:
            This estimator.
        """
        fitted = clone(self).partial_fit(X, y, sample_weight=sample_weight)
        if not fitted.__sklearn_is_fitted__():
            raise UsageError("Every sample weight is zero, which leaves no rows to learn from.")
        _ = fitted._model
        self._forget()
        self.__dict__.update({name: vars(fitted)[name] for name in fitted._learnt()})
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows. The result is that of one `fit` on all the rows so far.

        Args:
            X: the rows, as for `fit`.
            y: each row's class. A new class is added when it is met.
            classes: classes to list in `classes_` even before they are met.
            sample_weight: each row's weight. A weight of 3 counts as three rows, and 0 as none.

        Returns:
            This estimator.
        """
        try:
            with as_our_errors(self):
                self._check_parameters()
                self._check_unchanged()
                X = self._read(X, reset=not self.__sklearn_is_fitted__())
                self._learn(X, y, classes, sample_weight)
        finally:
            if not self.__sklearn_is_fitted__():
                self._forget()  # the columns of a first batch that came to nothing
        return self

    def merge(self, other: Self) -> Self:
        """Combine two estimators that have learnt different rows. Neither of them changes.

        Args:
            other: an estimator of the same class, parameters and columns.

        Returns:
            A new estimator that has learnt the rows of both.
        """
        self._check_alike(other)
        merged: Self = clone(self)
        for part in self, other:
            if part.__sklearn_is_fitted__():
                part._check_unchanged()
                merged._copy_columns(part)
                with as_our_errors(merged):
                    merged._add(part.classes_, part.class_count_, part._statistics)
        return merged

    def predict(self, X: Any) -> Array:
        """Classify some rows.

        Args:
            X: rows with the columns that were learnt.

        Returns:
            Each row's best class. Of classes that tie, the first in `classes_`.
        """
        best = self._scores(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def set_params(self, **params: Any) -> Self:
        """Change parameters. They apply at once to the rows that were already learnt.

        `binarize`, `distributions` and `rule` decide what is kept of the rows, so changing one of
        those needs a new `fit`.

        Args:
            params: arguments of the constructor.

        Returns:
            This estimator.
        """
        if self._fixed_parameter in params and self.__sklearn_is_fitted__():
            self.__dict__.setdefault("_fitted_with", getattr(self, self._fixed_parameter))
        super().set_params(**params)
        self.__dict__.pop("_model", None)
        return self

    def save(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write a safetensors file. What is loaded from it can go on learning.

        Args:
            path: the file to write.
            overwrite: replace the file even if it holds something other than an estimator.
        """
        self._require_fitted()
        self._check_unchanged()
        guard_outputs((path, stored_output(_KIND)), overwrite=overwrite)
        write_state(path, self, kind=_KIND)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a saved estimator of this class.

        Args:
            path: a file that `save` wrote.

        Returns:
            The fitted estimator.
        """
        found = read_state(path, kind=_KIND)
        if not isinstance(found, cls):
            raise ModelError(f"{path} holds a {type(found).__name__}, not a {cls.__name__}.")
        return found

    # The next three methods are for polyseme's pipelines, whose tables are already checked.

    def add_rows(self, X: Any, y: Array, classes: Array) -> None:
        """Like `partial_fit`, for rows that are already checked.

        Args:
            X: a matrix or `Columns`, which may have no columns.
            y: each row's class.
            classes: all the classes of the table.
        """
        self.n_features_in_ = X.shape[1]
        with as_our_errors(self):
            self._learn(X, y, classes)

    def check_size(self, classes: Array, n_columns: int, n_rows: int) -> None:
        """Raise now what learning a table would raise for its size, or for a bad parameter.

        Args:
            classes: all the classes of the table.
            n_columns: its width.
            n_rows: its length.
        """
        self._check_parameters()
        self._check_size(len(classes), n_columns, n_rows)

    def solve(self) -> M:
        """Compute the model of the rows so far. It is kept until more are added.

        Returns:
            The `Model`, whose methods don't check their input.
        """
        return self._model

    def __sklearn_is_fitted__(self) -> bool:
        return "_statistics" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in super().__getstate__().items() if key != "_model"}

    def _check_parameters(self) -> None:
        """Refuse arguments of the constructor that make no sense."""

    def _read(self, X: Any, *, reset: bool) -> Any:
        return read_numbers(self, X, reset=reset)

    @abstractmethod
    def _summarise(self, X: Any, labels: Labels) -> S: ...

    @abstractmethod
    def _solve(self) -> M: ...

    def _check_size(self, n_classes: int, n_columns: int, n_rows: int = 0) -> None:
        """Refuse a table that the estimator can't hold."""

    @cached_property
    def _model(self) -> M:
        self._require_fitted()
        with as_our_errors(self):
            self._check_parameters()
            self._check_unchanged()
            return self._solve()

    def _scores(self, X: Any) -> Doubles:
        return self._apply(self._model.scores, X)

    def _apply(self, function: Callable[[Any], T], X: Any) -> T:
        """Check some new rows, and call a function of the model on them."""
        with as_our_errors(self):
            result = function(X := self._read(X, reset=False))
            if columns := self._model.outlying_columns(X):
                warn(
                    f"Column {column_name(self, columns[0])} has values over {OUTLYING:,} standard "
                    "deviations from its mean in training, so it outweighs all the other columns. "
                    "Check its units, or leave it out if it was nearly constant in training."
                )
        return result

    def _learn(self, X: Any, y: Any, classes: Any, sample_weight: Any = None) -> None:
        X, labels = read_labels(X, y, sample_weight)
        if len(labels.codes):
            listed = labels.classes[:0] if classes is None else np.asarray(classes).ravel()
            self._add(labels.classes, labels.totals(), self._summarise(X, labels), listed)

    def _add(self, classes: Array, counts: Doubles, statistics: S, *listed: Array) -> None:
        parts = [(classes, counts, statistics)]
        if self.__sklearn_is_fitted__():
            parts.insert(0, (self.classes_, self.class_count_, self._statistics))
        union = sorted_classes(*(part[0] for part in parts), *listed)
        self._check_size(len(union), self.n_features_in_)
        for at, (classes, counts, statistics) in enumerate(parts):
            if len(classes) < len(union):
                places = np.full(len(union), -1)
                places[np.searchsorted(union, classes)] = np.arange(len(classes))
                parts[at] = union, pick(counts, places), statistics.for_classes(places)
        (_, counts, statistics), *rest = parts
        for _, more_counts, more in rest:
            counts, statistics = counts + more_counts, statistics + more
        self.classes_, self.class_count_, self._statistics = union, counts, statistics
        self.__dict__.pop("_model", None)

    def _learnt(self) -> list[str]:
        hidden = ("_statistics", "_model", "_fitted_with")
        return [name for name in vars(self) if name.endswith("_") or name in hidden]

    def _forget(self) -> None:
        for name in self._learnt():
            delattr(self, name)

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _check_unchanged(self) -> None:
        if (name := self._fixed_parameter) and "_fitted_with" in vars(self):
            before, now = vars(self)["_fitted_with"], getattr(self, name)
            if not _are_equal(before, now):
                raise UsageError(
                    f"The rows were learnt with {name}={before!r}, and it is now {now!r}. "
                    "Call fit again, or set it back."
                )

    def _check_alike(self, other: Self) -> None:
        if type(other) is not type(self):
            raise UsageError(f"Can't merge a {type(self).__name__} with a {type(other).__name__}.")
        theirs = other.get_params()
        for name, value in self.get_params().items():
            if not _are_equal(value, theirs[name]):
                raise UsageError(
                    f"Can't merge estimators whose {name} differs: {value!r} and {theirs[name]!r}."
                )

    def _copy_columns(self, source: Self) -> None:
        for name in "n_features_in_", "feature_names_in_":
            if hasattr(source, name):
                ours, theirs = getattr(self, name, None), getattr(source, name)
                if ours is not None and not np.array_equal(ours, theirs):
                    raise UsageError(
                        f"Can't merge estimators whose columns differ: {ours} and {theirs}."
                    )
                setattr(self, name, theirs)


class ProbabilisticClassifier(Classifier[S, M]):
    def predict_log_proba(self, X: Any) -> Doubles:
        """Log-probabilities, which are exact even where the probability would round to zero.

        Args:
            X: rows with the columns that were learnt.

        Returns:
            (n_rows, n_classes), in the order of `classes_`.
        """
        return np.asarray(special.log_softmax(self._scores(X), axis=1))

    def predict_proba(self, X: Any) -> Doubles:
        """The probability of each class for each row.

        Args:
            X: rows with the columns that were learnt.

        Returns:
            (n_rows, n_classes), in the order of `classes_`.
        """
        return np.asarray(special.softmax(self._scores(X), axis=1))


Estimator = Classifier[Any, Any]


def _are_equal(first: object, second: object) -> bool:
    return np.array_equal(np.array(first, object), np.array(second, object))
