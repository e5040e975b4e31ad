"""Naive Bayes for counts, such as those of words."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from polyseme.classify.arrays import Array, Indices, Matrix, Reals, dense, pick, ratio
from polyseme.classify.base import Clue
from polyseme.classify.bayes import (
    L,
    Likelihood,
    NaiveBayes,
    Product,
    SmoothedNB,
    log_shares,
    split_zeros,
    surprise,
)
from polyseme.classify.inputs import CellError, Labels, refuse_infinity
from polyseme.classify.parallel import by_class, by_rows
from polyseme.classify.stored import stored_as
from polyseme.errors.arguments import check_number

Flags = tuple[Matrix, Matrix | None]  # what is counted, and which cells are missing

_BLOCK_VALUES = 1 << 19


@stored_as("Sums")
@dataclass(frozen=True)
class Sums:
    sums: Reals  # (n_classes, n_columns)
    missing: Reals | None = None  # the weight of the missing cells, if there are any

    def __add__(self, other: Self) -> Self:
        missing = [part.missing for part in (self, other) if part.missing is not None]
        return type(self)(self.sums + other.sums, np.sum(missing, axis=0) if missing else None)

    def for_classes(self, classes: Indices) -> Self:
        return self._pick(classes, axis=0)

    def for_columns(self, columns: Indices) -> Self:
        return self._pick(columns, axis=1)

    def _pick(self, indices: Indices, axis: int) -> Self:
        missing = None if self.missing is None else pick(self.missing, indices, axis)
        return type(self)(pick(self.sums, indices, axis), missing)


def _class_sums(X: Matrix, labels: Labels, convert: Callable[[Matrix], Flags]) -> Sums:
    """One addition for each cell, where a product with one-hot labels takes one for each class."""

    sums, missing = (np.zeros((len(labels.classes), X.shape[1])) for _ in range(2))
    step = max(X.shape[0] * _BLOCK_VALUES // max(X.size, 1), 1)
    # Whole numbers are summed as they are, which spares converting them.
    dtype = np.int64 if sparse.issparse(X) and X.dtype == np.int64 else np.float64

    def add_up(rows: Indices) -> bool:
        code, has_missing = labels.codes[rows[0]], False
        for block in np.split(rows, range(step, len(rows), step)):
            weights = (
                np.ones(len(block), dtype) if labels.weights is None else labels.weights[block]
            )
            counted, gaps = convert(X[block])
            sums[code] += weights @ counted
            if gaps is not None:
                missing[code] += weights @ gaps
                has_missing = True
        return has_missing

    return Sums(sums, missing if any(by_class(add_up, X, labels)) else None)


def _values(X: Matrix) -> Array:
    return np.asarray(X.data if sparse.issparse(X) else X)


def _with_values(X: Matrix, values: Array) -> Matrix:
    if not sparse.issparse(X):
        return values
    changed = copy(X)
    changed.data = values
    return changed


def _known(X: Matrix, *, signed: bool = False) -> Flags:
    """The counts with zeros in place of missing cells, and where those were."""
    values, missing = _values(X), None
    if values.dtype.kind == "f" and not np.isfinite(values.sum()):
        refuse_infinity(X)
        missing = _with_values(X, np.isnan(values))
        X = _with_values(X, values := np.nan_to_num(values))
    if not signed and values.min(initial=0) < 0:
        column = (X < 0).nonzero()[1].min()
        raise CellError(
            column,
            "has a value below zero. Negative values in data can't be counts: use LDA or Gaussian "
            "naive Bayes for measurements.",
        )
    return X, missing


class MultinomialLikelihood(Likelihood):
    def __init__(self, counts: Reals, n_rows: Reals, logs: Reals, sign: int = 1) -> None:
        self._counts, self._n_rows, self.weights = counts, n_rows, sign * logs
        tables = (table for table in split_zeros(logs) if table is not None)
        self._tables = [np.multiply(sign, table.T, order="C") for table in tables]

    def product(self, X: Matrix) -> Product:
        def total(table: Reals) -> Reals:
            return by_rows(lambda rows: _known(rows)[0] @ table, X, table.shape[1])

        return Product(*map(total, self._tables))

    def evidence(self, row: Matrix) -> Reals:
        counts = dense(_known(row)[0])
        return np.asarray(np.where(counts > 0, self.weights, 0) * counts)

    def clues(self, code: int) -> Sequence[Clue]:
        length = ratio(self._counts[code].sum(), self._n_rows[code])
        return _presences(length * surprise(self._counts, code))


class BernoulliLikelihood(Likelihood):
    def __init__(self, ones: Reals, zeros: Reals, alpha: float, threshold: float | None) -> None:
        self._ones, self._zeros, self._threshold = ones, zeros, threshold
        logs = np.stack([zeros, ones])
        logs += alpha or (zeros + ones == 0)  # with nothing to go on, both are alike
        logs /= logs[0] + logs[1]
        with np.errstate(divide="ignore"):
            self.absent, self.weights = np.log(logs, out=logs)
        # A row starts as all absent, so that only its stored cells need be visited.
        self._tables = [
            (absent.T, np.subtract(present.T, absent.T, order="C"), absent.sum(axis=1))
            for absent, present in (table for table in split_zeros(logs) if table is not None)
        ]

    def product(self, X: Matrix) -> Product:
        def total(absent: Reals, change: Reals, start: Reals, rows: Matrix) -> Reals:
            ones, missing = _binarized(rows, self._threshold)
            return np.asarray(start + ones @ change - (0 if missing is None else missing @ absent))

        width = len(self.weights)
        return Product(*(by_rows(partial(total, *table), X, width) for table in self._tables))

    def evidence(self, row: Matrix) -> Reals:
        ones = dense(_binarized(row, self._threshold)[0])
        return np.where(np.isnan(dense(row)), 0, np.where(ones > 0, self.weights, self.absent))

    def clues(self, code: int) -> Sequence[Clue]:
        return _presences(surprise(np.stack([self._zeros, self._ones], axis=-1), code)[:, 1])


def _binarized(X: Matrix, threshold: float | None) -> Flags:
    """Which cells are present, and which are missing."""
    X, missing = _known(X, signed=True)
    values = _values(X)
    if threshold is None and ((values != 0) & (values != 1)).any():
        column = _with_values(X, (values != 0) & (values != 1)).nonzero()[1].min()
        raise CellError(column, "has values other than 0 and 1, so binarize can't be None.")
    return _with_values(X, values > (threshold or 0)), missing


def _presences(strengths: Reals) -> Sequence[Clue]:
    return [Clue(at, "present", strengths[at]) for at in np.flatnonzero(strengths > 0).tolist()]


class _CountModel(NaiveBayes[Sums, L]):
    @property
    def feature_count_(self) -> Reals:
        """(n_classes, n_columns), before smoothing."""
        self._require_fitted()
        return self._statistics.sums

    @property
    def feature_log_prob_(self) -> Reals:
        """(n_classes, n_columns): what a count of one adds to a class's score."""
        likelihood: Any = self._model.likelihood
        return np.asarray(likelihood.weights)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = not isinstance(self, BernoulliNB)
        tags.classifier_tags.poor_score = True  # on scikit-learn's blobs, which aren't counts
        return tags

    def _summarise(self, X: Matrix, labels: Labels) -> Sums:
        return _class_sums(X, labels, lambda block: (_known(block)[0], None))


@stored_as("MultinomialNB")
class MultinomialNB(_CountModel[MultinomialLikelihood], SmoothedNB[Sums, MultinomialLikelihood]):
    """Naive Bayes for counts: each class draws its words from one distribution.

    For the model that some textbooks call multinomial, where each column holds a category, see
    `CategoricalNB`.

    Args:
        alpha: added to every count.
        prior_alpha: added to each class's number of rows.
        fit_prior: False makes the classes equally likely.
        class_prior: a probability for each class, in sorted order.
    """

    def _likelihood(self) -> MultinomialLikelihood:
        counts = self.feature_count_
        return MultinomialLikelihood(counts, self.class_count_, log_shares(counts, self.alpha))


@stored_as("ComplementNB")
class ComplementNB(_CountModel[MultinomialLikelihood]):
    """Takes the class whose complement fits a row worst, which suits classes of unequal size.

    As in Rennie et al. (2003), there is no prior.

    Args:
        alpha: added to every count.
        norm: scale each class's weights to a sum of one.
    """

    def __init__(self, *, alpha: float = 1.0, norm: bool = False) -> None:
        self.alpha = alpha
        self.norm = norm

    def _check_parameters(self) -> None:
        check_number("alpha", self.alpha, least=0)

    def _likelihood(self) -> MultinomialLikelihood:
        counts = self.feature_count_
        logs = log_shares(counts.sum(axis=0) - counts, self.alpha)
        if self.norm:
            logs = logs * ratio(1.0, -split_zeros(logs)[0].sum(axis=1, keepdims=True), 1)
        return MultinomialLikelihood(counts, self.class_count_, logs, sign=-1)

    def _log_priors(self) -> Reals:
        return np.where(self.class_count_ > 0, 0, -np.inf)


@stored_as("BernoulliNB")
class BernoulliNB(_CountModel[BernoulliLikelihood], SmoothedNB[Sums, BernoulliLikelihood]):
    """Naive Bayes for cells that are present or absent, where absence is evidence too.

    Args:
        binarize: values above this are present. None demands zeros and ones.
        alpha, prior_alpha, fit_prior, class_prior: as for `MultinomialNB`.
    """

    _fixed_parameter = "binarize"

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        binarize: float | None = 0.0,
        prior_alpha: float = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
    ) -> None:
        super().__init__(
            alpha=alpha, prior_alpha=prior_alpha, fit_prior=fit_prior, class_prior=class_prior
        )
        self.binarize = binarize

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.binarize is not None:
            check_number("binarize", self.binarize, least=0)

    def _summarise(self, X: Matrix, labels: Labels) -> Sums:
        return _class_sums(X, labels, lambda block: _binarized(block, self.binarize))

    def _likelihood(self) -> BernoulliLikelihood:
        ones, missing = self._statistics.sums, self._statistics.missing
        totals = self.class_count_[:, None]
        zeros = (totals if missing is None else totals - missing) - ones
        zeros[zeros < 1e-12 * totals] = 0  # all that fractional weights leave of "never absent"
        return BernoulliLikelihood(ones, zeros, self.alpha, self.binarize)
