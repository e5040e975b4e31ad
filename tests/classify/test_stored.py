"""Estimators that were stored earlier still predict as they did. test_formats.py has version 1."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import REFERENCE
from support.estimators import ESTIMATORS, outputs

from polyseme import classify
from polyseme.classify.stored import read_state

SAMPLES = REFERENCE / "estimators-v2"


def test_the_first_releases_pickles():
    cases = pickle.loads((REFERENCE / "estimators-v1/pickled.pkl").read_bytes())
    assert [type(model) for model, _, _ in cases] == list(map(type, ESTIMATORS))
    for model, X, expected in cases:
        assert_allclose(outputs(model, X), expected, atol=1e-9)
        assert model.partial_fit(X, model.predict(X)).class_count_.sum() == 30 + 3


@pytest.mark.parametrize("name", ["wide-lda", "gaussian"])
def test_version_2(name):
    case = json.loads((SAMPLES / "expected.json").read_bytes())[name]
    model = getattr(classify, case["class"]).load(SAMPLES / f"{name}.safetensors")
    assert_allclose(outputs(model, case["X"]), case["outputs"], atol=1e-9)  # kept to ten places


def test_sparse_counts_of_version_2():
    """Row r had only the word 53 r mod 10,500, and the class r mod 101."""
    model = classify.MultinomialNB.load(SAMPLES / "many-classes.safetensors")
    X = np.arange(10_500) == 53 * np.array([[3], [150]])
    assert model.predict(X).tolist() == [3, 49]


def test_solved_models_of_version_2():
    """Both are of the rows 0, 2 in one class and 4, 6 in the other, so the log-odds are 4x - 12."""
    lda, fisher = read_state(SAMPLES / "solved.safetensors", kind="fitted estimator")
    rows = np.array([[0.0], [5.0]])
    assert_allclose(np.diff(lda.scores(rows)), [[-12], [8]])
    assert_allclose(np.diff(fisher.scores(rows)), [[-6], [4]])  # it adds the two covariances
    assert lda.outlying_columns(1000 * rows) == [0]
