"""Estimators that were stored earlier still predict as they did. test_formats.py has version 1."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import REFERENCE
from support.estimators import ESTIMATORS, outputs

from polyseme import OutputError, classify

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


def test_save_replaces_only_an_earlier_estimator():
    model = classify.GaussianNB().fit([[0], [1]], [0, 1])
    Path("mine").write_text("notes")
    with pytest.raises(OutputError, match="overwrite=True"):
        model.save("mine")
    assert Path("mine").read_text() == "notes"
    model.save("mine", overwrite=True)
    model.save("mine")
