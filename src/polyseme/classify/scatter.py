"""Scatter matrices about the class means: all that a discriminant needs."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from polyseme.classify.arrays import Indices, Matrix, Reals, dense, pick, ratio, row_blocks
from polyseme.classify.inputs import Labels, refuse_infinity
from polyseme.classify.moments import Moments
from polyseme.classify.parallel import count_threads, in_threads
from polyseme.classify.stored import stored_as
from polyseme.errors import UsageError

MOST_BYTES = 1 << 30  # of scatter; solving takes about five times as much
_BLOCK_ROWS = 4096
_PARTS_BYTES = 512 << 20  # for the threads' own sums


def most_columns(n_matrices: int) -> int:
    return math.isqrt(MOST_BYTES // (8 * max(n_matrices, 1)))


def check_width(n_columns: int, n_matrices: int) -> None:
    if n_columns > most_columns(n_matrices):
        size = 8 * n_matrices * n_columns**2
        raise UsageError(
            f"{n_columns:,} columns are too many for a discriminant: their scatter would take "
            f"{size / 2**30:,.1f} GiB, and the limit is {MOST_BYTES >> 30}. Use naive Bayes, "
            "which has no such limit, or fewer columns."
        )


@stored_as("Scatter")
@dataclass(frozen=True)
class Scatter:
    moments: Moments
    matrices: Reals  # (n_classes, n_columns, n_columns), or just their sum: (1, ...)
    by_class: bool

    @classmethod
    def of(cls, X: Matrix, labels: Labels, *, by_class: bool) -> Self:
        n_matrices, width = len(labels.classes) if by_class else 1, X.shape[1]
        check_width(width, n_matrices)
        moments = Moments.of(X, labels)
        if (moments.counts != moments.totals[:, None]).any():
            refuse_infinity(X, missing_too=True)
        groups = [np.flatnonzero(labels.codes == code) for code in range(n_matrices) if by_class]
        matrices = [
            _scatter(X, rows, labels, moments.means) for rows in groups or [np.arange(X.shape[0])]
        ]
        return cls(moments, np.stack(matrices), by_class)

    def __add__(self, other: Self) -> Self:
        if self.by_class != other.by_class:
            raise UsageError("The rule has changed since the first rows. Start again with fit.")
        ours, theirs = self.moments, other.moments
        weights = ratio(ours.totals * theirs.totals, ours.totals + theirs.totals)
        gaps = np.sqrt(weights)[:, None] * (theirs.means - ours.means)
        matrices = self.matrices + other.matrices
        for code, matrix in enumerate(matrices):
            part = gaps[code : code + 1] if self.by_class else gaps
            matrix += part.T @ part
        return type(self)(ours + theirs, matrices, self.by_class)

    def for_classes(self, classes: Indices) -> Self:
        matrices = pick(self.matrices, classes) if self.by_class else self.matrices
        return type(self)(self.moments.for_classes(classes), matrices, self.by_class)

    def for_columns(self, columns: Indices) -> Self:
        matrices = pick(pick(self.matrices, columns, axis=1), columns, axis=2)
        return type(self)(self.moments.for_columns(columns), matrices, self.by_class)

    def covariance(self) -> Reals:
        """The pooled covariance, with the number of rows as its divisor."""
        return np.asarray(self.matrices.sum(axis=0) / self.moments.totals.sum())


def _scatter(X: Matrix, rows: Indices, labels: Labels, means: Reals) -> Reals:
    """Threads take a part of the rows each, so that centring them is shared out too."""
    width = X.shape[1]

    def add_up(part: Indices) -> Reals:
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
