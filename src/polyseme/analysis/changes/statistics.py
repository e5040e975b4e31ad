"""How far a word's uses differ between periods, and whether chance could explain it.

The distance is the squared distance between the periods' mean vectors, estimated from products of
different uses only. That estimate has no bias, so rare words don't seem to change more (Gretton et
al. 2012, lemma 6). Uses from one document are averaged first, and are shuffled together.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit
from scipy.stats import false_discovery_control

from polyseme.analysis.senses.clustering import Codes
from polyseme.analysis.senses.features import centred_products
from polyseme.arrays import Doubles, Floats

_N_NULL = 10_000  # shuffles of all the words together, at least
_FEWEST_SHUFFLES = 100


class Comparison(NamedTuple):
    distance: float  # the mean over all pairs of periods
    error: float  # its standard error
    steps: Doubles  # the distance from each period to the next
    z: float  # the evidence of a difference, on the scale of a standard normal
    null: Floats  # the same, after each shuffle


class Scores(NamedTuple):
    score: Doubles
    low: Doubles
    high: Doubles
    p_value: Doubles


def count_shuffles(n_words: int) -> int:
    return max(_FEWEST_SHUFFLES, _N_NULL // n_words)


def compare(vectors: Floats, periods: Codes, documents: Codes, n_shuffles: int) -> Comparison:
    """One word's uses, sorted by period and document. Each period needs three documents."""
    starts = np.flatnonzero(np.diff(periods, prepend=-1) | np.diff(documents, prepend=-1))
    if len(starts) < len(vectors):
        n_uses = np.diff(starts, append=len(vectors)).astype(np.float32)
        vectors = np.add.reduceat(vectors, starts)
        vectors /= n_uses[:, None]
    _, codes, sizes = np.unique(periods[starts], return_inverse=True, return_counts=True)
    n_periods, products = len(sizes), centred_products(vectors)

    members = (codes[:, None] == np.arange(n_periods)).astype(np.float32)
    with_periods = products @ members / (sizes - members)  # (n_documents, n_periods), as means
    means = members.T @ with_periods / sizes[:, None]
    contrasts = 2 * (np.eye(n_periods) - 1 / n_periods) / (n_periods - 1)
    influences = (with_periods * contrasts[codes]).sum(axis=1)
    influences -= (members.T @ influences / sizes)[codes]
    variance = 4 * (influences**2 / (sizes * (sizes - 1))[codes]).sum()  # Hoeffding's projection
    own = means.diagonal()

    shuffled = np.random.default_rng(len(codes)).permuted(np.tile(codes, (n_shuffles, 1)), axis=1)
    labels = np.vstack([codes, shuffled])
    z = _normal_scores(_within_sums(products, labels, sizes), products, sizes)
    return Comparison(
        distance=float((means * contrasts).sum()),
        error=float(np.sqrt(variance)),
        steps=own[:-1] + own[1:] - 2 * means.diagonal(1),
        z=float(z[0]),
        null=z[1:].astype(np.float32),
    )


def _within_sums(products: Floats, labels: Codes, sizes: Codes) -> Doubles:
    """The test statistic for each row of labels: how alike the documents of one period are."""
    sums = np.zeros(len(labels))
    for period, size in enumerate(sizes):
        members = (labels == period).astype(np.float32)
        sums += np.einsum("ij,ij->i", members @ products, members) / (size - 1)
    return sums


def _normal_scores(sums: Doubles, products: Floats, sizes: Codes) -> Doubles:
    """Put all words on one scale, so that each can be compared with the shuffles of all.

    Under shuffling the statistic has mean zero and a known variance (Mantel 1967). It is skewed
    like a chi-squared variable, which a cube root undoes (Wilson and Hilferty 1931).
    """
    n, squares = len(products), float(np.vdot(products, products))
    if squares < 1e-9:  # the uses are all alike
        return np.zeros_like(sums)
    z = sums / np.sqrt(2 * squares * ((sizes / (sizes - 1)).sum() - n / (n - 1)) / (n * (n - 3)))
    cubes = float(np.vdot(products @ products.T, products))
    skew = max(np.sqrt(8 / (len(sizes) - 1)) * cubes / squares**1.5, 0.01)
    return np.asarray(6 / skew * (np.cbrt(1 + skew * z / 2) - 1) + skew / 6)


def score_words(comparisons: list[Comparison]) -> Scores:
    """Weigh each distance by the probability that it is real, and correct the p-values.

    Among thousands of rare words some have a large distance by chance. So the prior odds of a
    change are one to the number of words, and z multiplies them by exp(z² / 2).
    """
    distances, errors, z = np.array([(c.distance, c.error, c.z) for c in comparisons]).T
    weights = expit(z.clip(min=0) ** 2 / 2 - np.log(len(z)))
    scores, low, high = weights * distances, distances - 1.96 * errors, distances + 1.96 * errors
    null = np.sort(np.concatenate([comparison.null for comparison in comparisons]))
    n_as_high = len(null) - np.searchsorted(null, (z - 1e-4).astype(np.float32))
    p_values = false_discovery_control((1 + n_as_high) / (1 + len(null)))
    return Scores(scores, np.minimum(low, weights * low), np.maximum(high, scores), p_values)
