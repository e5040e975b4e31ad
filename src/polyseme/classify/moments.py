"""Means and squared deviations by class, which add up without losing digits.

Two sets of rows are joined by the update of Chan, Golub and LeVeque (1983), so a sum of squares is
always about its own rows' mean, however far from zero that lies.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from polyseme.arrays import Doubles
from polyseme.classify.arrays import Array, Indices, Matrix, pick, ratio, row_blocks
from polyseme.classify.inputs import CellError, Labels, refuse_infinity
from polyseme.classify.parallel import by_class
from polyseme.classify.stored import stored_as

OUTLYING = 1000  # standard deviations
_N_CHECKED = 128  # rows, so that checking costs next to nothing


@dataclass(frozen=True)
class Range:
    """The values that each column is expected to stay within."""

    centre: Doubles
    radius: Doubles  # infinite for a constant column, which models leave out

    def outlying_columns(self, X: Matrix) -> list[int]:
        """Judged by evenly spaced rows."""
        rows = X[:: X.shape[0] // _N_CHECKED + 1]
        if sparse.issparse(rows):
            is_far = np.abs(rows.data - self.centre[rows.indices]) > self.radius[rows.indices]
            return list(np.unique(rows.indices[is_far]).tolist())
        return list(np.flatnonzero((np.abs(rows - self.centre) > self.radius).any(axis=0)).tolist())


@stored_as("Moments")
@dataclass(frozen=True)
class Moments:
    totals: Doubles  # (n_classes,) the weight of the rows
    counts: Doubles  # that of the cells that aren't missing; one column for all, if none is
    means: Doubles  # (n_classes, n_columns)
    squares: Doubles  # the weighted sum of squared deviations from `means`
    resolution: float  # the relative spacing of the coarsest input

    @classmethod
    def of(cls, X: Matrix, labels: Labels) -> Self:
        summarise = _sparse_moments if sparse.issparse(X) else _dense_moments
        with np.errstate(invalid="ignore", over="ignore"):
            counts, means, squares = summarise(X, labels)
        if not (is_finite := np.isfinite(squares).all(axis=0)).all():
            refuse_infinity(X)
            raise CellError(is_finite.argmin(), "has values too large to square. Rescale it.")
        resolution = np.finfo(X.dtype if X.dtype.kind == "f" else np.float64).eps
        totals = labels.totals()
        return cls(
            totals,
            totals[:, None] if (counts == totals[:, None]).all() else counts,
            means,
            squares,
            float(resolution),
        )

    def __add__(self, other: Self) -> Self:
        counts = self.counts + other.counts
        share, gap = ratio(other.counts, counts), other.means - self.means
        return type(self)(
            self.totals + other.totals,
            counts,
            self.means + share * gap,
            self.squares + other.squares + self.counts * share * gap**2,
            max(self.resolution, other.resolution),
        )

    def for_classes(self, classes: Indices) -> Self:
        arrays = self.totals, self.counts, self.means, self.squares
        totals, counts, means, squares = (pick(values, classes) for values in arrays)
        return type(self)(totals, counts, means, squares, self.resolution)

    def for_columns(self, columns: Indices) -> Self:
        counts = self.counts if self.counts.shape[1] == 1 else self.counts[:, columns]
        means, squares = self.means[:, columns], self.squares[:, columns]
        return type(self)(self.totals, counts, means, squares, self.resolution)

    def centre(self) -> Doubles:
        """Each column's mean over all classes; exactly the value, if there is only one."""
        anchor = np.take_along_axis(self.means, self.counts.argmax(axis=0)[None], axis=0)[0]
        shift = (self.counts * (self.means - anchor)).sum(axis=0)
        return np.asarray(anchor + ratio(shift, self.counts.sum(axis=0)))

    def within(self) -> Doubles:
        """Each column's variance about the class means."""
        return ratio(self.squares.sum(axis=0), self.counts.sum(axis=0))

    def variance(self) -> Doubles:
        """Each column's variance about its centre."""
        between = (self.counts * (self.means - self.centre()) ** 2).sum(axis=0)
        return self.within() + ratio(between, self.counts.sum(axis=0))

    def magnitudes(self) -> Doubles:
        """Each column's root mean square."""
        return np.hypot(self.centre(), np.sqrt(self.variance()))

    def range(self) -> Range:
        # One training row alone can lie sqrt(n_rows) standard deviations from the mean.
        variance, reach = self.variance(), max(OUTLYING, 10 * np.sqrt(self.totals.sum()))
        radius = np.where(variance > self.rounding(), reach * np.sqrt(variance), np.inf)
        return Range(self.centre(), radius)

    def rounding(self) -> Doubles:
        """For each column, a variance that the input's rounding alone could explain."""
        return np.square(self.resolution * self.magnitudes() / 2)


def _dense_moments(X: Array, labels: Labels) -> tuple[Doubles, Doubles, Doubles]:
    weights = np.ones(len(X)) if labels.weights is None else labels.weights
    found = by_class(lambda rows: _class_moments(X, rows, weights[rows]), X, labels)
    counts, means, squares = map(np.stack, zip(*found, strict=True))
    return counts, means, squares


def _class_moments(X: Array, rows: Indices, weights: Doubles) -> Doubles:
    """(3, n_columns): counts, means and squares."""
    # About one of its own rows, a constant column is exactly zero.
    pivot = X[rows[weights.argmax()]].astype(np.float64)
    sums, squares = np.zeros((2, X.shape[1]))
    for block in row_blocks(len(rows), X.shape[1]):
        deviations = X.take(rows[block], axis=0) if X.flags.c_contiguous else X[rows[block]]
        deviations = deviations.astype(np.float64, copy=False)
        deviations -= pivot
        sums += weights[block] @ deviations
        squares += weights[block] @ np.square(deviations, out=deviations)
    count = weights.sum()
    removed = sums**2 / count
    found = np.stack([np.full_like(sums, count), pivot + sums / count, squares - removed])
    # That leaves the columns with missing cells, and those where a far pivot cost too many digits.
    for column in np.flatnonzero(~(removed <= 100 * found[2])):
        found[:, column] = _column_moments(X[rows, column].astype(np.float64), weights)
    return found


def _column_moments(values: Doubles, weights: Doubles) -> tuple[float, float, float]:
    is_known = ~np.isnan(values)
    values, weights = values[is_known], weights[is_known]
    if not len(values):
        return 0.0, 0.0, 0.0
    count, pivot = weights.sum(), values[weights.argmax()]
    mean = pivot + weights @ (values - pivot) / count
    return count, mean, weights @ (values - mean) ** 2


def _sparse_moments(X: Matrix, labels: Labels) -> tuple[Doubles, Doubles, Doubles]:
    shape = len(labels.classes), X.shape[1]
    lengths = np.diff(X.indptr)
    cells = np.repeat(labels.codes * shape[1], lengths) + X.indices
    weights = np.repeat(np.ones(X.shape[0]) if labels.weights is None else labels.weights, lengths)

    def by_cell(values: Array | None) -> Doubles:
        return np.bincount(cells, values, shape[0] * shape[1]).reshape(shape).astype(np.float64)

    has_zeros = by_cell(None) < np.bincount(labels.codes)[:, None]
    zeros = has_zeros * np.maximum(labels.totals()[:, None] - by_cell(weights), 0)
    is_missing = np.isnan(X.data)
    values, weights = np.where(is_missing, 0, X.data), np.where(is_missing, 0, weights)
    counts, means = zeros + by_cell(weights), np.zeros(shape)
    for _ in range(2):  # the second round removes the rounding of the first
        means += ratio(by_cell(weights * (values - means.flat[cells])) - zeros * means, counts)
    return counts, means, by_cell(weights * (values - means.flat[cells]) ** 2) + zeros * means**2
