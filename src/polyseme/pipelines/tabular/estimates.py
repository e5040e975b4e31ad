"""What can be said of a whole sheet, given that some of its predictions are wrong."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from polyseme.arrays import Doubles
from polyseme.classify.arrays import Array
from polyseme.metrics.classification import Confusion

_N_DRAWS = 1000
_PRIOR = 0.5  # Jeffreys', of a prediction being right, and of its being wrong in a new way


class LabelCount(NamedTuple):
    given: int
    predicted: int
    low: int  # of the 95% interval for how many rows truly have the label
    high: int


class Acceptance(NamedTuple):
    accuracy: float
    n_rows: int
    least_confidence: float | None  # None if no row can be accepted


def count_labels(
    given: Mapping[str, int], predicted: Counter[str], confusion: Confusion
) -> dict[str, LabelCount]:
    """The commonest label first.

    The rows that got each prediction are shared out among the true labels as such rows were in
    cross-validation, by draws from the posterior of those shares.
    """
    codes = {label: code for code, label in enumerate(given)}
    truths = defaultdict[str, Counter[int]](Counter)
    for (truth, prediction), count in confusion.counts.items():
        truths[prediction][codes[truth]] = count
    random, sizes = np.random.default_rng(0), np.array(list(given.values()))
    draws, unassigned = np.tile(sizes, (_N_DRAWS, 1)), np.zeros(_N_DRAWS, dtype=np.int64)
    for label, n_rows in predicted.items():
        seen = {codes[label]: 0} | truths[label]
        alphas = [count + _PRIOR * (code == codes[label]) for code, count in seen.items()]
        shared = random.multinomial(n_rows, random.dirichlet([*alphas, _PRIOR], _N_DRAWS))
        draws[:, list(seen)] += shared[:, :-1]
        unassigned += shared[:, -1]
    draws += random.multinomial(unassigned, sizes / sizes.sum())
    lows, highs = np.quantile(draws, [0.025, 0.975], axis=0).round().astype(int).tolist()
    totals = Counter(given) + predicted
    return {
        label: LabelCount(
            given[label],
            predicted[label],
            min(lows[codes[label]], total),
            max(highs[codes[label]], total),
        )
        for label, total in totals.most_common()
    }


def acceptable_rows(
    accuracy: float, confidence: Doubles, tested: Doubles, was_right: Array
) -> Acceptance:
    """How many predictions, from the most confident down, are right at this rate.

    Their mean confidence must reach it, and so must the labelled rows that were as confident.

    Args:
        accuracy: the rate.
        confidence: of each prediction.
        tested: the confidence of each labelled row, out of fold.
        was_right: whether each of those got its label.
    """
    cuts = np.unique(confidence)

    def totals(keys: Doubles, values: Array) -> tuple[Array, Array]:  # at or above each cut
        order = np.argsort(-keys)
        counts = np.searchsorted(-keys[order], -cuts, side="right")
        return counts, np.append(0, np.cumsum(values[order]))[counts]

    (n_rows, expected), (n_tested, n_right) = (
        totals(confidence, confidence),
        totals(tested, was_right),
    )
    is_enough = (expected >= accuracy * n_rows) & ((n_right + 1) >= accuracy * (n_tested + 2))
    if not is_enough.any():
        return Acceptance(accuracy, 0, None)
    return Acceptance(accuracy, int(n_rows[at := is_enough.argmax()]), float(cuts[at]))
