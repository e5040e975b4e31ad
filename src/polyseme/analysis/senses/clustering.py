"""Dividing a word's uses into senses, with no labels.

`benchmarks/senses.py` measures this on SemCor. The constants were chosen on its development lemmas.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import silhouette_score

from polyseme.analysis.senses.features import centred_products, joined, unit
from polyseme.arrays import Doubles, Floats

Codes = NDArray[np.intp]

_LEAST_EVIDENCE = 0.052  # for a word to be divided; most words of one sense have less
_MOST_COMPARED = 2000  # uses, for that evidence
_USUAL_GROUPS, _MOST_GROUPS = 4, 5  # unless a number is asked for
_LEAST_SHARE = 0.04  # of the uses, for a group
_CLEAR = 0.35  # a silhouette that is high enough to decide how many groups there are


def find_senses(features: Floats) -> Codes:
    """Like `find_groups`, but a word that seems to have one sense is left whole."""
    return find_groups(features, None if sense_evidence(features) >= _LEAST_EVIDENCE else 1)


def find_groups(features: Floats, n_groups: int | None = None) -> Codes:
    """Each use's group, with the largest first. There may be fewer than `n_groups`.

    The tree of average cosines is cut into more groups than are wanted, and the small ones are
    discarded. Then the groups whose uses are most alike are merged.

    Args:
        features: unit vectors of (n_uses, 2, dim), for each use and its context.
    """
    codes = np.zeros(len(features), dtype=np.intp)
    if len(features) < 2 or n_groups == 1:
        return codes
    rows = directions(features)
    distances = np.where(rows.any(axis=1), 1 - rows @ rows.T, 0).round(9).clip(min=0)
    distances = np.maximum(distances, distances.T)
    np.fill_diagonal(distances, 0)
    tree = linkage(distances[np.triu_indices(len(rows), 1)], "average")
    most = n_groups or _MOST_GROUPS
    least = max(min(_LEAST_SHARE, 0.5 / most) * len(rows), 2)
    for n_branches in most + 1, 2 * most, 4 * most:
        codes = _refine(rows, fcluster(tree, n_branches, "maxclust"), least)
        if codes.max() + 1 >= (n_groups or 2):
            break

    by_count, vectors = {int(codes.max()) + 1: codes}, joined(features)
    while codes.max() > 1:
        means = np.array([vectors[codes == code].mean(axis=0) for code in range(codes.max() + 1)])
        np.fill_diagonal(cosines := means @ means.T, -np.inf)
        first, second = divmod(int(cosines.argmax()), len(cosines))
        codes = _by_size(np.where(codes == second, first, codes))
        by_count[int(codes.max()) + 1] = codes
    if not n_groups and codes.any():
        silhouettes = {
            count: silhouette_score(distances, codes, metric="precomputed")
            for count, codes in by_count.items()
            if count <= most
        }
        best = max(silhouettes, key=silhouettes.__getitem__)
        most = best if silhouettes[best] >= _CLEAR else _USUAL_GROUPS
    return by_count[max(count for count in by_count if count <= most)]


def sense_evidence(features: Floats) -> float:
    """How much more alike two uses' contexts are when the uses are one deviation more alike.

    Grammar alone divides the vectors of any word, but only senses occur among different words.
    """
    sample = features[:: len(features) // _MOST_COMPARED + 1]
    words, contexts = (centred_products(sample[:, part]) for part in (0, 1))
    n_pairs = len(sample) * (len(sample) - 1)
    return float(np.vdot(words, contexts) / max(np.linalg.norm(words) * n_pairs**0.5, 1e-3))


def directions(features: Floats) -> Doubles:
    """Unit vectors of (n_uses, 2 * dim) that say how each use differs from the word's others."""
    wide = features.astype(np.float64)
    differences: Doubles = unit(joined(unit(wide - wide.mean(axis=0))))
    return differences


def typical_first(features: Floats, codes: Codes) -> list[list[int]]:
    """Each group's rows, in order of their nearness to its mean."""
    rows, groups = directions(features), []
    for code in range(codes.max() + 1):
        own = np.flatnonzero(codes == code)
        members = rows[own] if codes.any() else joined(features)
        groups.append(own[np.argsort(-(members @ members.mean(axis=0)), kind="stable")].tolist())
    return groups


def _refine(rows: Doubles, codes: Codes, least: float) -> Codes:
    """A few rounds of spherical k-means, from the groups that are large enough."""
    for _ in range(3):
        large = np.flatnonzero(np.bincount(codes) >= least)
        if len(large) < 2:
            return np.zeros(len(codes), dtype=np.intp)
        codes = (rows @ unit((codes == large[:, None]) @ rows).T).argmax(axis=1)
    return _by_size(codes)


def _by_size(codes: Codes) -> Codes:
    return np.asarray(np.argsort(np.argsort(-np.bincount(codes), kind="stable"))[codes])
