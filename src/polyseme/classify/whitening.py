"""The coordinates in which the pooled covariance is the identity."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from polyseme.classify.arrays import Reals
from polyseme.classify.scatter import Scatter

# The variance granted to a direction that separates classes and has no spread inside them, as a
# share of its columns' own. Less would swamp the digits of all other evidence.
_LEAST_VARIANCE = 1e-8
# Columns may have been through a few roundings, but this much spread is never put down to those.
_ROUNDINGS, _SURELY_REAL = 400, 1e-3
_SLACK = 100 * np.finfo(np.float64).eps  # the error of our own sums and of the solver


class Whitening(NamedTuple):
    matrix: Reals  # (n_columns, rank)
    shrinkage: float


def whiten(scatter: Scatter, shrinkage: float | str | None) -> Whitening:
    """Directions in which nothing varies are dropped; those where only the class does are kept."""
    moments = scatter.moments
    variance, rounding = moments.variance(), moments.rounding()
    varies = np.flatnonzero(variance > rounding)
    within, rounding = moments.within()[varies], rounding[varies]
    has_spread = within > rounding
    # Standardising first is what makes the result blind to units.
    scale = np.sqrt(np.where(has_spread, within, variance[varies]))
    correlation = scatter.covariance()[np.ix_(varies, varies)] / np.outer(scale, scale)
    if shrinkage == "auto":
        shrinkage = _oracle(correlation[np.ix_(has_spread, has_spread)], moments.totals.sum())
    amount = float(shrinkage or 0)
    diagonal = correlation.diagonal().copy()
    correlation *= 1 - amount
    np.fill_diagonal(correlation, diagonal)

    noise = _ROUNDINGS * rounding / scale**2
    standard = _by_cholesky(correlation, noise)
    if standard is None:
        shares = moments.totals / moments.totals.sum()
        means = np.sqrt(shares)[:, None] * (moments.means - moments.centre())[:, varies] / scale
        standard = _by_eigenvectors(correlation, noise, means)
    matrix = np.zeros((len(variance), standard.shape[1]))
    matrix[varies] = standard / scale[:, None]
    return Whitening(matrix, amount)


def _by_cholesky(correlation: Reals, noise: Reals) -> Reals | None:
    """Eight times as quick, where it can show that no direction is flat."""
    if not (width := len(correlation)):
        return None
    factor, failure = linalg.lapack.dpotrf(correlation)
    if failure:
        return None
    inverse: Reals = linalg.lapack.dtrtri(factor, overwrite_c=True)[0]
    least_spread = linalg.norm(inverse.ravel("K"), check_finite=False) ** -2  # a lower bound
    return inverse if least_spread > min(noise.max(), _SURELY_REAL) + _SLACK * width**2 else None


def _by_eigenvectors(correlation: Reals, noise: Reals, means: Reals) -> Reals:
    spreads, axes = linalg.eigh(correlation, driver="evd", check_finite=False)
    cut_off = np.minimum(noise @ axes**2, _SURELY_REAL)
    cut_off += _SLACK * len(spreads) * spreads.max(initial=1)
    is_flat = spreads <= cut_off
    flat = axes[:, is_flat] / np.sqrt(np.maximum(cut_off[is_flat], _LEAST_VARIANCE))
    _, gaps, turn = linalg.svd(means @ flat, full_matrices=False)
    return np.hstack([axes[:, ~is_flat] / np.sqrt(spreads[~is_flat]), flat @ turn[gaps > 1].T])


def _oracle(correlation: Reals, n_rows: float) -> float:
    """Oracle approximating shrinkage (Chen et al. 2010, eq. 23), without its terms in 2/p."""
    width, energy = len(correlation), float(np.square(correlation).sum())
    excess = (n_rows + 1) * (energy - width)
    return 1.0 if excess <= energy + width**2 else (energy + width**2) / excess
