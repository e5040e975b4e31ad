"""MUC, B-cubed and CEAF-e, as the CoNLL-2012 scorer has them (Pradhan et al. 2014)."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

Clusters = Sequence[Sequence[Hashable]]

METRICS = {"muc": "MUC", "bcub": "B-cubed", "ceafe": "CEAF-e"}


def tally(key: Clusters, response: Clusters) -> NDArray[np.float64]:
    """One document's (metric, recall or precision, credit or chances). Documents' tallies add up.

    A mention that the response repeats stays in its first cluster. One that the key repeats can
    be found only in its last.
    """
    in_key = {mention: at for at, cluster in enumerate(key) for mention in cluster}
    in_response = {m: at for at, cluster in reversed([*enumerate(response)]) for m in cluster}
    key_sizes, sizes = list(map(len, key)), Counter(in_response.values())
    overlaps = Counter((in_key[m], at) for m, at in in_response.items() if m in in_key)

    n_links = overlaps.total() - len(overlaps)
    muc = (n_links, sum(key_sizes) - len(key)), (n_links, sizes.total() - len(sizes))
    b_cubed = (
        (sum(n * n / key_sizes[k] for (k, _), n in overlaps.items()), sum(key_sizes)),
        (sum(n * n / sizes[r] for (_, r), n in overlaps.items()), sizes.total()),
    )
    likeness = _best_alignment(
        {(k, r): 2 * n / (key_sizes[k] + sizes[r]) for (k, r), n in overlaps.items()}
    )
    return np.array([muc, b_cubed, [(likeness, len(key)), (likeness, len(sizes))]], dtype=float)


def rates(tallies: NDArray[np.float64]) -> NDArray[np.float64]:
    """From (..., 2, 2), as in a tally, to (..., 3): recall, precision and F1."""
    recall, precision = np.moveaxis(tallies[..., 0] / np.maximum(tallies[..., 1], 1), -1, 0)
    f1 = 2 * recall * precision / np.maximum(recall + precision, np.finfo(float).tiny)
    return np.stack([recall, precision, f1], axis=-1)


def cluster_scores(documents: Iterable[tuple[Clusters, Clusters]]) -> dict[str, dict[str, float]]:
    """Each metric's figures, from each document's key and response."""
    total = sum((tally(*pair) for pair in documents), np.zeros((len(METRICS), 2, 2)))
    return {
        name: dict(zip(("recall", "precision", "f1"), figures, strict=True))
        for name, figures in zip(METRICS, rates(total).tolist(), strict=True)
    }


def _best_alignment(likeness: dict[tuple[int, int], float]) -> float:
    """The largest sum in which no cluster is used twice."""
    from scipy.optimize import linear_sum_assignment  # here, since predicting doesn't need SciPy

    if not likeness:
        return 0.0
    rows, columns = (np.unique(side, return_inverse=True)[1] for side in np.array([*likeness]).T)
    table = np.zeros((rows.max() + 1, columns.max() + 1))
    table[rows, columns] = list(likeness.values())
    return float(table[linear_sum_assignment(table, maximize=True)].sum())
