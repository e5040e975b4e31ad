"""Where each use goes on a map."""

import numpy as np
from scipy.linalg import orthogonal_procrustes
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from polyseme.arrays import Doubles

_FEWEST_FOR_TSNE = 12
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))
_SPACING = 0.014  # between uses that have the same vector


def lay_out(features: Doubles, like: Doubles | None = None) -> Doubles:
    """(n_uses, 2) from -1 to 1, turned to resemble the map `like`. Equal uses lie in a disc."""
    _, firsts, codes = np.unique(
        features.round(6) + 0.0, axis=0, return_index=True, return_inverse=True
    )
    codes = codes.ravel()
    points = _to_plane(features[firsts])[codes]
    if like is not None:
        points = points @ orthogonal_procrustes(points - points.mean(axis=0), like)[0]
    ranks = np.empty(len(codes))
    for code in range(len(firsts)):
        ranks[codes == code] = np.arange(np.count_nonzero(codes == code))
    spacing = _SPACING * np.clip(np.sqrt(2000 / len(codes)) / 2, 1, 2.5)
    turns = np.sqrt(ranks) * spacing * np.exp(1j * _GOLDEN_ANGLE * ranks)
    points = (
        _scaled_to_square(points) * (0.6 if len(firsts) < _FEWEST_FOR_TSNE else 1)
    ) + np.stack([turns.real, turns.imag], axis=1)
    return np.asarray(points / max(np.abs(points).max(), 1))


def _to_plane(rows: Doubles) -> Doubles:
    if len(rows) < 3:
        return np.outer(np.arange(len(rows)), [1.0, 0.0])
    reduced = PCA(min(50, *rows.shape), random_state=0).fit_transform(rows)
    if len(rows) < _FEWEST_FOR_TSNE:
        return np.asarray(reduced[:, :2])
    tsne = TSNE(perplexity=min(30, len(rows) / 4), max_iter=500, angle=0.8, random_state=0)
    return np.asarray(tsne.fit_transform(reduced), dtype=np.float64)


def _scaled_to_square(points: Doubles) -> Doubles:
    """Centred, and stretched a little to fill the square."""
    points = points - (points.min(axis=0) + points.max(axis=0)) / 2
    extents = np.abs(points).max(axis=0)
    return np.asarray(points / np.maximum(extents, extents.max() / 1.7 or 1))
