"""The probabilities of entities, tags, labels and answers, and their calibration on dev."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit, softmax
from support.task_data import as_jsonl

from polyseme import tasks
from polyseme.tasks.common.calibration import LogitScaling, fit_platt, fit_temperature


def test_platts_fit_finds_the_map_that_made_the_outcomes():
    rng = np.random.default_rng(0)
    logits = rng.normal(2, 4, 20_000)
    is_right = rng.random(len(logits)) < expit(0.5 * logits - 1)
    found = fit_platt(zip(expit(logits), is_right, strict=True))
    assert (found.slope, found.intercept) == pytest.approx((0.5, -1), abs=0.06)  # three errors


def test_the_temperature_is_the_one_that_made_the_labels():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 5, (10_000, 4))
    truths = rng.multinomial(1, softmax(logits / 3, axis=1)).argmax(axis=1)
    found = fit_temperature(logits, truths, np.ones(len(truths)))
    assert found.slope == pytest.approx(1 / 3, abs=0.02)
    assert found.softmax(logits[0]) == pytest.approx(softmax(found.slope * logits[0]), abs=1e-4)


def test_a_dev_set_with_no_mistake_gives_no_certainty():
    (tagged,) = fit_platt([(1.0, True)] * 18).adjust([1.0])
    logits = np.tile([20.0, 0], (18, 1))
    labelled, _ = fit_temperature(logits, np.zeros(18, int), np.ones(18)).softmax(logits[0])
    assert 0.9 < tagged < 0.99
    assert 0.9 < labelled < 0.99
    assert fit_platt([]) == LogitScaling()


def row(task, is_usual):
    """The same text always, with the label that training has or with another."""
    return {
        "ner": {"text": "Ada sings", "entities": [[0, 3, "PER"] if is_usual else [4, 9, "PER"]]},
        "tag": {"tokens": ["Ada", "sings"], "tags": ["N", "V"] if is_usual else ["V", "N"]},
        "sentiment": {"text": "Ada sings", "label": "a" if is_usual else "b"},
        "qa": {
            "context": "Ada sings",
            "question": "Who?",
            "answer": "Ada" if is_usual else "sings",
        },
    }[task]


@pytest.mark.parametrize("task", ["ner", "tag", "sentiment", "qa"])
def test_a_model_that_is_sure_but_right_in_seven_of_ten_on_dev_says_so(task):
    Path("train").write_text(as_jsonl(row(task, n > 0) for n in range(40)))
    Path("dev").write_text(as_jsonl(row(task, n < 140) for n in range(200)))
    options = {"elmo": None, "max_steps": 30, "batch_size": 40, "threads": 1}
    with warnings.catch_warnings(action="ignore"):  # that one row has a label to itself
        tasks.train(task, train="train", dev="dev", output="run", **options)
    (answer,) = tasks.load("run").predict([("Ada sings", "Who?") if task == "qa" else "Ada sings"])
    probabilities = {
        "ner": lambda: [entity["probability"] for entity in answer["entities"]],
        "tag": lambda: answer["probabilities"],
        "sentiment": lambda: [answer["probabilities"]["a"]],
        "qa": lambda: [answer["score"]],
    }[task]()
    assert probabilities == pytest.approx([0.7] * (1 + (task == "tag")), abs=0.03)
