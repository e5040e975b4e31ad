import numpy as np
import pytest
from scipy import stats

from polyseme.data.reservoir import Reservoir, sample_items


@pytest.mark.parametrize("n_batches", [1, 7, 900])
def test_a_sample_is_uniform_and_does_not_depend_on_the_batches(n_batches):
    reservoir = Reservoir(500, np.take)
    for batch in np.array_split(np.arange(20_000), n_batches):
        reservoir.add(batch, len(batch))
        assert reservoir.total <= 625
    rows = np.concatenate(reservoir.batches()).tolist()
    assert (rows, 20_000) == sample_items(range(20_000), 500)
    assert (len(rows), rows) == (500, sorted(rows))
    assert stats.kstest(rows, stats.uniform(0, 20_000).cdf).pvalue > 0.01


def test_large_items_are_as_likely_as_small_ones():
    sample, total = sample_items([1, 9] * 10_000, 5000, size=lambda item: item)
    assert (total, 5000 - 9 < sum(sample) <= 5000) == (100_000, True)
    assert np.mean(sample) == pytest.approx(5, abs=0.4)  # three standard errors


def test_one_item_stays_however_large_and_a_small_stream_stays_whole():
    assert sample_items([7], 3, size=lambda item: item) == ([7], 7)
    assert sample_items("abc", 3) == (["a", "b", "c"], 3)
