"""Naive Bayes with a normal distribution for each class and column."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from scipy import sparse

from polyseme.arrays import Doubles
from polyseme.classify.arrays import Matrix, dense, log, ratio, row_blocks
from polyseme.classify.base import Indicator
from polyseme.classify.bayes import Likelihood, NaiveBayes, Product
from polyseme.classify.inputs import CellError, Labels, check_priors, refuse_infinity
from polyseme.classify.moments import Moments
from polyseme.classify.stored import stored_as
from polyseme.errors.arguments import check_number

Smoothing = float | Literal["auto"]

_LEAST_SMOOTHING = 1e-9
# Expanding (x - mean)^2 turns the sum over columns into two matrix products. It loses as many
# digits as mean^2 / variance has, so other columns are done the long way.
_EXPANDS_UP_TO = 1e4


def check_smoothing(smoothing: Smoothing) -> None:
    if smoothing != "auto":
        check_number('var_smoothing, unless it is "auto",', smoothing, least=0)


class GaussianLikelihood(Likelihood):
    def __init__(self, moments: Moments, smoothing: Smoothing) -> None:
        self._range = moments.range()
        self._centre, self._spread = moments.centre(), moments.variance()
        variances = ratio(moments.squares, moments.counts)
        # One value shows no spread, so it borrows the other classes'; none borrows the mean too.
        variances = np.where((moments.counts <= 1) & (variances == 0), moments.within(), variances)
        variances = np.where(moments.counts > 0, variances, self._spread)
        if smoothing == "auto":
            # With a variance near zero, one new value in one column would rule a class out.
            smoothing, floor = _LEAST_SMOOTHING, moments.within() / (moments.counts + 1)
            variances = np.where(variances > moments.rounding() * 1e-6, variances, floor)
        self.means = np.where(moments.counts > 0, moments.means, self._centre)
        self.variances = variances + self._spread * np.where(
            variances > moments.rounding() * 1e-6, smoothing, smoothing or _LEAST_SMOOTHING
        )
        # A constant column says nothing about the class, and is left out.
        is_used = self._spread > moments.rounding()
        self._precisions = ratio(1.0, self.variances * is_used)
        self._log_peaks = np.log(np.where(is_used, self._precisions / (2 * np.pi), 1)) / 2
        expands = (self.means**2 * self._precisions <= _EXPANDS_UP_TO).all(axis=0)
        self._others = np.flatnonzero(~expands)
        # Each (n_columns, n_classes): the coefficients of x^2, x and 1.
        self._quadratic, self._linear, self._constant = (
            np.ascontiguousarray((term * expands).T)
            for term in (
                -self._precisions / 2,
                self._precisions * self.means,
                self._log_peaks - self._precisions * self.means**2 / 2,
            )
        )

    def product(self, X: Matrix) -> Product:
        logs = np.empty((X.shape[0], len(self.means)))
        with np.errstate(invalid="ignore", over="ignore"):
            for rows in [slice(None)] if sparse.issparse(X) else row_blocks(*X.shape):
                logs[rows] = self._expanded(X[rows].astype(np.float64))
            logs += self._constant.sum(axis=0)
            if len(self._others):
                for rows in row_blocks(X.shape[0], len(self._others)):
                    block = dense(X[rows][:, self._others]).astype(np.float64)
                    for code in range(len(self.means)):
                        terms = self._log_densities(block, code, self._others)
                        logs[rows, code] += terms.sum(axis=1)
        if not (is_finite := np.isfinite(logs).all(axis=1)).all():
            refuse_infinity(X)
            column = np.nanargmax(np.abs(dense(X[[is_finite.argmin()]])))
            raise CellError(int(column), "has a value too large to square. Rescale it.")
        return Product(logs)

    def evidence(self, row: Matrix) -> Doubles:
        return self._log_densities(dense(row), slice(None), slice(None))

    def indicators(self, code: int) -> Sequence[Indicator]:
        """The divergence of the class's normal from that of all rows, which has two parts."""
        gaps = self.means[code] - self._centre
        widths = ratio(self.variances[code], self._spread, 1)
        by_mean, by_width = ratio(gaps**2 / 2, self._spread), (widths - 1 - np.log(widths)) / 2
        strengths = (by_mean + by_width) * (self._precisions[code] > 0)
        # A class that lies to one side is narrower than all rows together for that alone.
        spreads = np.where(by_width > 10 * by_mean, np.where(widths < 1, "narrow", "wide"), "")
        return [
            Indicator(at, "high" if gaps[at] > 0 else "low", strengths[at], str(spreads[at]))
            for at in np.flatnonzero(strengths).tolist()
        ]

    def outlying_columns(self, X: Matrix) -> list[int]:
        return self._range.outlying_columns(X)

    def _expanded(self, block: Matrix) -> Doubles:
        """The terms in x and x^2, less the constants of missing cells. This alters the block."""
        values = block.data if sparse.issparse(block) else block
        logs = block @ self._linear
        if np.isnan(logs).any():
            missing = block.copy()
            (missing.data if sparse.issparse(block) else missing)[:] = np.isnan(values)
            values[np.isnan(values)] = 0
            logs = block @ self._linear - missing @ self._constant
        np.square(values, out=values)
        return np.asarray(logs + block @ self._quadratic)

    def _log_densities(self, values: Doubles, classes: Any, columns: Any) -> Doubles:
        at = classes, columns
        terms = self._log_peaks[at] - (values - self.means[at]) ** 2 * (self._precisions[at] / 2)
        return np.where(np.isnan(terms), 0, terms)


@stored_as("GaussianNB")
class GaussianNB(NaiveBayes[Moments, GaussianLikelihood]):
    """Naive Bayes for measurements. Missing cells are skipped, and units change nothing.

    Args:
        priors: a probability for each class, in sorted order; by default their shares of the rows.
        var_smoothing: the share of each column's own variance that is added in every class.
            "auto" adds 1e-9 of it. It also gives a class whose n values in a column are all equal
            the pooled variance divided by n + 1.
    """

    def __init__(self, *, priors: Any = None, var_smoothing: Smoothing = "auto") -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing

    @property
    def theta_(self) -> Doubles:
        """(n_classes, n_columns) means."""
        return self._model.likelihood.means

    @property
    def var_(self) -> Doubles:
        """(n_classes, n_columns) variances, after smoothing."""
        return self._model.likelihood.variances

    @property
    def class_prior_(self) -> Doubles:
        return np.exp(self.class_log_prior_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_parameters(self) -> None:
        check_smoothing(self.var_smoothing)

    def _summarise(self, X: Matrix, labels: Labels) -> Moments:
        return Moments.of(X, labels)

    def _likelihood(self) -> GaussianLikelihood:
        return GaussianLikelihood(self._statistics, self.var_smoothing)

    def _log_priors(self) -> Doubles:
        if self.priors is None:
            return log(self.class_count_ / self.class_count_.sum())
        # A class with no rows yet has no distribution, whatever its prior.
        priors = check_priors("priors", self.priors, self.classes_)
        return log(priors * (self.class_count_ > 0))
