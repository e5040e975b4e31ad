"""The distance between periods, its interval and its p-value, on vectors whose truth is known."""

from itertools import combinations, permutations

import numpy as np
import pytest
from scipy import stats

from polyseme.analysis.changes.groups import find_trend
from polyseme.analysis.changes.statistics import compare, score_words

DIM = 24


def simulate(rng, sizes, shift=0.0, breadth=1.0, n_shuffles=100):
    """A word whose last period's mean is `shift` away from the others'."""
    periods = np.repeat(range(len(sizes)), sizes)
    vectors = rng.normal(1, breadth, (len(periods), DIM)) / np.arange(1, DIM + 1) ** 0.5
    vectors[periods == periods[-1], -1] += shift
    return compare(vectors.astype(np.float32), periods, np.arange(len(periods)), n_shuffles)


def test_the_distance_is_the_unbiased_estimate_by_its_definition():
    rng = np.random.default_rng(0)
    parts = [rng.normal(mean, 1, (size, 5)) for mean, size in [(0, 4), (1, 7), (3, 5)]]

    def distance(a, b):
        within = (np.mean([x @ y for x, y in permutations(part, 2)]) for part in (a, b))
        return sum(within) - 2 * (a @ b.T).mean()

    periods = np.repeat(range(3), [4, 7, 5])
    found = compare(np.vstack(parts), periods, np.arange(16), 0)
    assert found.distance == pytest.approx(np.mean([distance(*p) for p in combinations(parts, 2)]))
    np.testing.assert_allclose(found.steps, [distance(*parts[:2]), distance(*parts[1:])], 1e-6)


def test_without_change_neither_rarity_nor_breadth_raises_a_score():
    rng = np.random.default_rng(0)
    sizes, breadths = rng.integers(8, 80, (600, 2)), rng.uniform(0.3, 3, 600)
    found = [simulate(rng, *word) for word in zip(sizes, [0] * 600, breadths, strict=True)]
    scores = score_words(found)
    assert scores.p_value.min() > 0.05
    for trait in sizes.sum(axis=1), breadths:
        assert abs(stats.spearmanr(scores.score, trait).statistic) < 0.2
    # 30 of the 600 are expected, with a standard deviation of 5.3.
    assert 14 < sum(word.z > stats.norm.isf(0.05) for word in found) < 46


def test_changed_words_come_first_with_intervals_that_cover_the_truth():
    rng = np.random.default_rng(0)
    found = [simulate(rng, (60, 40), shift) for shift in np.repeat([1.0, 0.0], 200)]
    score, low, high, p_value = score_words(found)
    assert score[:200].min() > score[200:].max()
    assert p_value[:200].max() < 0.001
    assert (p_value[200:] <= 0.05).sum() <= 0.05 * (p_value <= 0.05).sum()
    assert ((low <= score) & (score <= high)).all()
    assert ((low[:200] < 1) & (high[:200] > 1)).mean() > 0.9  # of a 95% interval


def test_one_words_p_value_is_that_of_a_permutation_test():
    rng = np.random.default_rng(3)
    vectors, periods = rng.normal(0, 1, (40, 3)), np.repeat([0, 1], 20)
    vectors[20:] += 0.3

    def distance(first, second, axis):
        return ((vectors[first].mean(axis=-2) - vectors[second].mean(axis=-2)) ** 2).sum(axis=-1)

    expected = stats.permutation_test(
        np.split(np.arange(40), 2), distance, alternative="greater"
    ).pvalue
    assert 0.01 < expected < 0.5
    (found,) = score_words([compare(vectors, periods, np.arange(40), 10_000)]).p_value
    assert found == pytest.approx(expected, abs=0.03)  # four standard errors of the difference


def test_the_uses_of_one_document_count_once():
    rng = np.random.default_rng(0)
    documents = np.repeat(range(12), 20)
    words = rng.normal(0, 1, (50, 12, DIM))[:, documents] + rng.normal(0, 0.3, (50, 240, DIM))

    def n_significant(units):
        found = [compare(vectors, documents // 6, units, 100) for vectors in words]
        return (score_words(found).p_value <= 0.05).sum()

    assert (n_significant(np.arange(240)), n_significant(documents)) == (50, 0)


@pytest.mark.parametrize(
    ("counts", "trend"),
    [
        ([0, 40], "new"),
        ([60, 2], "lost"),
        ([40, 45], "steady"),
        ([100, 100], "steady"),
        ([30, 70], "rising"),
        ([90, 60, 40], "falling"),
        ([10, 70, 15], "varying"),
    ],
)
def test_a_groups_trend(counts, trend):
    assert find_trend(np.array(counts), np.full(len(counts), 100)) == trend
