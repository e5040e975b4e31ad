"""What the report says of a whole sheet."""

from collections import Counter

import numpy as np
import pytest

from polyseme.metrics.classification import Confusion
from polyseme.pipelines.tabular.dates import Trend
from polyseme.pipelines.tabular.estimates import acceptable_rows, count_labels


def test_the_intervals_hold_the_true_counts_of_a_biased_classifier():
    rng, n_held = np.random.default_rng(0), 0
    for _ in range(100):
        truths = rng.choice(["a", "b", "c"], 2000, p=[0.6, 0.3, 0.1])
        predictions = np.where(rng.random(2000) < 0.25, "a", truths)
        (confusion := Confusion()).add(truths[:150], predictions[:150])
        counts = count_labels(Counter(truths[:150]), Counter(predictions[150:]), confusion)
        n_held += counts["b"].low <= (truths == "b").sum() <= counts["b"].high
        assert counts["b"].high - counts["b"].low < 400
    assert n_held >= 90


def test_the_accepted_rows_are_as_accurate_as_promised():
    rng = np.random.default_rng(0)
    confidence = rng.uniform(0.5, 1, 20_000)
    is_right = rng.random(20_000) < confidence
    found = acceptable_rows(0.9, confidence, confidence, is_right)
    assert found.least_confidence == pytest.approx(0.8, abs=0.02)  # the mean of 0.8 to 1 is 0.9
    assert found.n_rows == (confidence >= found.least_confidence).sum()
    assert acceptable_rows(0.9, confidence, confidence, ~is_right).n_rows == 0


@pytest.mark.parametrize(
    "days",
    [
        ("2024-01-05", "2024-12-13 10:30"),
        ("05/01/2024", "13/12/2024"),
        ("2024-01-05", "13/12/2024"),
        ("1/5/24", "12/13/24"),
        ("5 January 2024", "Dec 13, 2024"),
    ],
)
def test_dates_are_counted_by_month(days):
    (trend := Trend("day")).add([*days, "soon"], ["a", "b", "a"])
    period, counts = trend.by_period()
    assert (period, counts.index.month.tolist()) == ("month", [1, 12])
    assert counts.to_dict("list") == {"a": [1, 0], "b": [0, 1]}
