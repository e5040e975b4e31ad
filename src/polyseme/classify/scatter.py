"""The scatter about the class means, which is all that a discriminant needs.

A scatter matrix has a number for each pair of columns. While there are fewer rows than columns, it
is held as a factor F with F^T F equal to the matrix, which has no more rows than the table.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
from scipy import linalg

from polyseme.arrays import Doubles
from polyseme.classify.arrays import Indices, Matrix, dense, pick, ratio, row_blocks
from polyseme.classify.inputs import Labels, refuse_infinity
from polyseme.classify.moments import Moments
from polyseme.classify.parallel import by_class as for_each_class
from polyseme.classify.parallel import count_threads, in_threads
from polyseme.classify.stored import stored_as
from polyseme.errors import UsageError

MOST_BYTES = 1 << 30  # of scatter; solving takes about five times as much
_BLOCK_ROWS = 4096
_PARTS_BYTES = 512 << 20  # for the threads' own sums


def most_columns(n_matrices: int) -> int:
    return math.isqrt(MOST_BYTES // (8 * max(n_matrices, 1)))


def check_scatter_size(n_rows: int, n_columns: int, n_matrices: int) -> None:
    """Refuse a table whose scatter would be too large, before it is allocated."""
    size = 8 * n_columns * (n_rows if n_rows < n_columns else n_matrices * n_columns)
    if size > MOST_BYTES:
        raise UsageError(
            f"{n_columns:,} columns are too many for a discriminant of {n_rows:,} rows or more: "
            f"their scatter would take {size / 2**30:,.1f} GiB, and the limit is "
            f"{MOST_BYTES >> 30} GiB. Use naive Bayes, which has no such limit, or fewer columns."
        )


@stored_as("Scatter")
@dataclass(frozen=True)
class Scatter:
    moments: Moments
    matrices: Doubles  # (n_classes, n_columns, n_columns), or just their sum: (1, ...)
    by_class: bool

    def __add__(self, other: "AnyScatter") -> Self:
        factors = _gaps(self, other)
        if isinstance(other, FactoredScatter):
            matrices = self.matrices.copy()
            factors = list(map(np.vstack, zip(factors, other.factors, strict=True)))
        else:
            matrices = self.matrices + other.matrices
        for matrix, factor in zip(matrices, factors, strict=True):
            matrix += factor.T @ factor
        return type(self)(self.moments + other.moments, matrices, self.by_class)

    def for_classes(self, classes: Indices) -> Self:
        if self.by_class:
            width = self.matrices.shape[1]
            check_scatter_size(width, width, len(classes))
        matrices = pick(self.matrices, classes) if self.by_class else self.matrices
        return type(self)(self.moments.for_classes(classes), matrices, self.by_class)

    def covariance(self) -> Doubles:
        """The pooled covariance, with the number of rows as its divisor."""
        return np.asarray(self.matrices.sum(axis=0) / self.moments.totals.sum())

    def projected(self, directions: Doubles) -> Doubles:
        """(n_matrices, n_directions, n_directions): the scatter of the rows' projections."""
        return np.asarray(directions.T @ self.matrices @ directions)


@stored_as("FactoredScatter")
@dataclass(frozen=True)
class FactoredScatter:
    """Has the methods of `Scatter`, and turns into one when the rows outnumber the columns."""

    moments: Moments
    factors: list[Doubles]  # (any, n_columns) for each class, or one for all
    by_class: bool

    def __add__(self, other: "AnyScatter") -> "AnyScatter":
        if isinstance(other, Scatter):
            return other + self
        moments = self.moments + other.moments
        parts = list(zip(self.factors, other.factors, _gaps(self, other), strict=True))
        n_rows, width = sum(len(rows) for part in parts for rows in part), moments.means.shape[1]
        n_rows += int(np.count_nonzero(moments.totals))  # a factor has one fewer for each class
        check_scatter_size(n_rows, width, len(parts))
        if n_rows < width:
            return FactoredScatter(moments, list(map(np.vstack, parts)), self.by_class)
        return Scatter(moments, _squared(map(np.vstack, parts)), self.by_class)

    def for_classes(self, classes: Indices) -> Self:
        factors, empty = self.factors, self.factors[0][:0]
        if self.by_class:
            factors = [factors[code] if code >= 0 else empty for code in classes.tolist()]
        return type(self)(self.moments.for_classes(classes), factors, self.by_class)

    def for_saving(self) -> Self:
        """A factor's rows give away the table's. Its principal axes tell only what F^T F does."""
        rotated = [linalg.eigh(rows @ rows.T)[1].T @ rows for rows in self.factors]
        return replace(self, factors=rotated)

    def covariance(self) -> Doubles:
        width = self.moments.means.shape[1]
        check_scatter_size(width, width, 1)
        return np.asarray(_squared([np.vstack(self.factors)])[0] / self.moments.totals.sum())

    def projected(self, directions: Doubles) -> Doubles:
        return _squared(factor @ directions for factor in self.factors)


AnyScatter = Scatter | FactoredScatter


def scatter_of(X: Matrix, labels: Labels, *, by_class: bool) -> AnyScatter:
    """With `by_class`, each class's scatter is kept apart."""
    (n_rows, width), n_matrices = X.shape, len(labels.classes) if by_class else 1
    check_scatter_size(n_rows, width, n_matrices)
    moments = Moments.of(X, labels)
    if (moments.counts != moments.totals[:, None]).any():
        refuse_infinity(X, missing_too=True)
    if n_rows < width:
        factors = for_each_class(lambda rows: _factor(X, rows, labels, moments.means), X, labels)
        return FactoredScatter(moments, factors if by_class else [np.vstack(factors)], by_class)
    groups = [np.flatnonzero(labels.codes == code) for code in range(n_matrices) if by_class]
    matrices = [_scatter(X, rows, labels, moments.means) for rows in groups or [np.arange(n_rows)]]
    return Scatter(moments, np.stack(matrices), by_class)


def _gaps(first: AnyScatter, second: AnyScatter) -> list[Doubles]:
    """For each matrix, a factor of what the distance between two parts' means adds to it."""
    ours, theirs = first.moments, second.moments
    weights = ratio(ours.totals * theirs.totals, ours.totals + theirs.totals)
    shared = np.flatnonzero(weights)
    gaps = np.sqrt(weights[shared, None]) * (theirs.means[shared] - ours.means[shared])
    return [gaps[shared == code] for code in range(len(weights))] if first.by_class else [gaps]


def _squared(factors: Iterable[Doubles]) -> Doubles:
    return np.stack([factor.T @ factor for factor in factors])


def _factor(X: Matrix, rows: Indices, labels: Labels, means: Doubles) -> Doubles:
    """One class's weighted deviations. They sum to zero, so a reflection can remove one row."""
    roots = np.ones(len(rows)) if labels.weights is None else np.sqrt(labels.weights[rows])
    deviations = roots[:, None] * (dense(X[rows]) - means[labels.codes[rows[0]]])
    unit = roots / np.linalg.norm(roots)
    return np.asarray(deviations[1:] - np.outer(unit[1:] / (1 + unit[0]), deviations[0]))


def _scatter(X: Matrix, rows: Indices, labels: Labels, means: Doubles) -> Doubles:
    """Threads take a part of the rows each, so that centring them is shared out too."""
    width = X.shape[1]

    def add_up(part: Indices) -> Doubles:
        # Rows that lie a power of two apart compete for the same lines of the cache.
        total, product = np.zeros((width, width)), np.empty((width, width + 8))[:, :width]
        buffer = np.empty((min(len(part), _BLOCK_ROWS), width + 8))[:, :width]
        for block in np.split(part, range(_BLOCK_ROWS, len(part), _BLOCK_ROWS)):
            deviations = buffer[: len(block)]
            for few in row_blocks(*deviations.shape):
                centred = means.take(labels.codes[block[few]], axis=0)
                np.subtract(centred, dense(X[block[few]]), out=deviations[few])
            if labels.weights is not None:
                deviations *= np.sqrt(labels.weights[block, None])
            total += np.matmul(deviations.T, deviations, out=product)  # which forms one triangle
        return np.asarray(total)

    n_parts = min(len(rows) // _BLOCK_ROWS, _PARTS_BYTES // (16 * width**2 + 1))
    parts = np.array_split(rows, min(n_parts, count_threads()) if n_parts else 1)
    return reduce(np.add, in_threads(add_up, parts, X))
