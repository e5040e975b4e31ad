"""Scores that are linear in a row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from polyseme.arrays import Doubles
from polyseme.classify.arrays import Array, Matrix, dense, row_blocks
from polyseme.classify.base import Indicator
from polyseme.classify.inputs import refuse_infinity
from polyseme.classify.moments import Range
from polyseme.classify.parallel import by_rows

# The most that rounding may move a score if a product is formed in the input's own type.
_TOLERANCES = {np.dtype(np.float32): 1e-3, np.dtype(np.float64): 1e-10}
_LEAST_WIDTH = 64  # below which that saves little


def project(
    X: Matrix, centre: Doubles, directions: Doubles, magnitudes: Doubles | None = None
) -> Doubles:
    """`(X - centre) @ directions`, with no copy of X.

    It is centred and summed in float64, unless the columns' `magnitudes` show that one plain
    product is good enough.
    """

    def centred(rows: Array) -> Doubles:
        blocks = (rows[block].astype(np.float64) for block in row_blocks(*rows.shape))
        return np.vstack([np.subtract(block, centre, out=block) @ directions for block in blocks])

    with np.errstate(invalid="ignore", over="ignore"):
        if sparse.issparse(X):
            result = X @ directions - centre @ directions
        elif magnitudes is not None and _is_safe(X, directions, magnitudes):
            result = X @ directions.astype(X.dtype) - centre @ directions
        else:
            result = by_rows(centred, X, directions.shape[1])
    if not (result.size and np.isfinite(result).all()):
        refuse_infinity(X, missing_too=True)
    return np.asarray(result)


def _is_safe(X: Array, directions: Doubles, magnitudes: Doubles) -> bool:
    if X.dtype not in _TOLERANCES or X.shape[1] < _LEAST_WIDTH:
        return False
    error = np.finfo(X.dtype).eps * (magnitudes @ np.abs(directions)).max()
    return bool(error <= _TOLERANCES[X.dtype])


@dataclass(frozen=True)
class LinearModel:
    centre: Doubles  # (n_columns,)
    magnitudes: Doubles  # (n_columns,) root mean squares
    range: Range
    means: Doubles  # (n_classes, n_columns)
    weights: Doubles  # (n_columns, n_classes)
    offsets: Doubles  # (n_classes,): the scores at the centre

    def scores(self, X: Matrix) -> Doubles:
        scores = project(X, self.centre, self.weights, self.magnitudes)
        scores += self.offsets
        return scores

    def evidence(self, row: Matrix) -> Doubles:
        # Measured from halfway to each class's mean, the columns' parts add up to its score.
        return np.asarray(self.weights.T * (dense(row) - (self.means + self.centre) / 2))

    def indicators(self, code: int) -> Sequence[Indicator]:
        gaps = self.means[code] - self.centre
        strengths = self.weights[:, code] * gaps / 2
        return [
            Indicator(column, "high" if gaps[column] > 0 else "low", strengths[column])
            for column in np.flatnonzero(strengths > 0).tolist()
        ]

    def outlying_columns(self, X: Matrix) -> list[int]:
        return self.range.outlying_columns(X)
