"""The coordinates in which the pooled covariance is the identity."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from polyseme.arrays import Doubles
from polyseme.classify.arrays import Array
from polyseme.classify.scatter import AnyScatter, FactoredScatter, most_columns

# The variance granted to a direction that separates classes and has no spread inside them, as a
# share of its columns' own. Less would swamp the digits of all other evidence.
_LEAST_VARIANCE = 1e-8
# Columns may have been through a few roundings, but this much spread is never put down to those.
_ROUNDINGS, _SURELY_REAL = 400, 1e-3
_SLACK = 100 * np.finfo(np.float64).eps  # the error of our own sums and of the solver


class Whitening(NamedTuple):
    matrix: Doubles  # (n_columns, rank)
    shrinkage: float


def whiten(scatter: AnyScatter, shrinkage: float | str | None) -> Whitening:
    """Directions in which nothing varies are dropped; those where only the class does are kept.

    With few rows, so are the directions outside the space of the rows, which change no score.
    """
    moments = scatter.moments
    variance, rounding, n_rows = moments.variance(), moments.rounding(), moments.totals.sum()
    varies = np.flatnonzero(variance > rounding)
    within, rounding = moments.within()[varies], rounding[varies]
    has_spread = within > rounding
    # Standardising first is what makes the result blind to units.
    scale = np.sqrt(np.where(has_spread, within, variance[varies]))
    means = (moments.means - moments.centre())[:, varies]
    means *= np.sqrt(moments.totals / n_rows)[:, None] / scale

    basis = None
    if isinstance(scatter, FactoredScatter) and _prefers_row_space(scatter):
        factor = np.vstack(scatter.factors)[:, varies] * (has_spread / scale / np.sqrt(n_rows))
        basis, correlation, diagonal = _in_row_space(factor, means, has_spread)
        energy = np.square(correlation).sum()
    else:
        correlation = scatter.covariance()[np.ix_(varies, varies)] / np.outer(scale, scale)
        energy = np.square(correlation[np.ix_(has_spread, has_spread)]).sum()
        diagonal = np.diag(correlation.diagonal())
    if shrinkage == "auto":
        shrinkage = _oracle(float(energy), int(has_spread.sum()), n_rows)
    amount = float(shrinkage or 0)
    diagonal -= correlation
    correlation += np.multiply(diagonal, amount, out=diagonal)
    del diagonal

    noise = _ROUNDINGS * rounding / scale**2
    standard = _by_cholesky(correlation, noise)
    if standard is None:
        standard = _by_eigenvectors(correlation, noise, means, basis)
    matrix = np.zeros((len(variance), standard.shape[1]))
    matrix[varies] = (standard if basis is None else basis @ standard) / scale[:, None]
    return Whitening(matrix, amount)


def _prefers_row_space(scatter: FactoredScatter) -> bool:
    """With over half as many rows as columns, finding a basis costs more than it saves."""
    n_classes, width = scatter.moments.means.shape
    n_rows = sum(map(len, scatter.factors)) + n_classes
    return bool(2 * n_rows < width or width > most_columns(1))


def _in_row_space(
    factor: Doubles, means: Doubles, has_spread: Array
) -> tuple[Doubles, Doubles, Doubles]:
    """An orthonormal basis, and in it the correlation matrix and that matrix's diagonal part.

    The diagonal is 1 for a column with spread and 0 for any other. So the span of the factor and
    of those two parts of the means is mapped to itself by both matrices, at any shrinkage.
    """
    parts = [means * has_spread, means * ~has_spread] if not has_spread.all() else [means]
    spanning = np.vstack([factor, *parts]).T
    basis, coordinates = linalg.qr(spanning, overwrite_a=True, mode="economic", check_finite=False)
    rows, flat = coordinates[:, : len(factor)], basis[~has_spread]
    return basis, rows @ rows.T, np.eye(len(rows)) - flat.T @ flat


def _by_cholesky(correlation: Doubles, noise: Doubles) -> Doubles | None:
    """Eight times as quick, where it can show that no direction is flat."""
    if not (width := len(noise)):
        return None
    factor, failure = linalg.lapack.dpotrf(correlation)
    if failure:
        return None
    inverse: Doubles = linalg.lapack.dtrtri(factor, overwrite_c=True)[0]
    least_spread = linalg.norm(inverse.ravel("K"), check_finite=False) ** -2  # a lower bound
    return inverse if least_spread > min(noise.max(), _SURELY_REAL) + _SLACK * width**2 else None


def _by_eigenvectors(
    correlation: Doubles, noise: Doubles, means: Doubles, basis: Doubles | None
) -> Doubles:
    """`noise` and `means` are by column. `correlation` and the result are in `basis`, if any."""
    spreads, axes = linalg.eigh(correlation, driver="evd", check_finite=False)
    by_column = axes if basis is None else basis @ axes
    cut_off = np.minimum(noise @ by_column**2, _SURELY_REAL)
    cut_off += _SLACK * len(noise) * spreads.max(initial=1)
    is_flat = spreads <= cut_off
    granted = np.sqrt(np.maximum(cut_off[is_flat], _LEAST_VARIANCE))
    _, gaps, turn = linalg.svd(means @ by_column[:, is_flat] / granted, full_matrices=False)
    separating = (axes[:, is_flat] / granted) @ turn[gaps > 1].T
    return np.hstack([axes[:, ~is_flat] / np.sqrt(spreads[~is_flat]), separating])


def _oracle(energy: float, width: int, n_rows: float) -> float:
    """Oracle approximating shrinkage (Chen et al. 2010, eq. 23), without its terms in 2/p.

    `energy` is the sum of the squares in the correlation matrix.
    """
    excess = (n_rows + 1) * (energy - width)
    return 1.0 if excess <= energy + width**2 else (energy + width**2) / excess
