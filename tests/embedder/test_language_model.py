"""`score`, `perplexity` and `suggest`."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import MARKERS, assert_close, grammar_text, random_checkpoint, random_sentences

import polyseme
from polyseme import ModelError, UsageError
from polyseme.checkpoint.stored import write_checkpoint
from polyseme.engine import Engine
from polyseme.text import Batch

VOCABULARY = (*MARKERS, *(f"w{number}" for number in range(0, 5000, 2)))  # several tiles
CHECKPOINT = random_checkpoint(vocabulary=VOCABULARY)
CHECKPOINT.tensors["softmax.weight"] *= 200


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    write_checkpoint(CHECKPOINT, path)
    return path


def distributions(words):
    """(2, n_tokens + 2, n_words) log-probabilities at each place, markers included."""
    layers, _ = Engine(CHECKPOINT, isa="numpy").run(Batch.of([["<S>", *words, "</S>"]]))
    weight, bias = CHECKPOINT.linear("softmax")
    logits = np.stack(np.split(layers[-1].astype(float), 2, axis=1)) @ weight.T + bias
    return logits - np.log(np.exp(logits).sum(axis=2, keepdims=True))


@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
def test_scores_are_the_full_softmax_in_the_order_of_reading(model, device):
    sentences, expected = [[], *random_sentences(30)], []
    for words in sentences:
        forward, backward = distributions(words)
        ids = [VOCABULARY.index(w if w in VOCABULARY else "<UNK>") for w in ["<S>", *words, "</S>"]]
        places = range(len(words) + 1)
        rows = (
            [forward[k, ids[k + 1]] for k in places],
            [backward[-1 - k, ids[-2 - k]] for k in places],
        )
        expected.append(np.array(rows))
    assert_close(polyseme.load(model, device=device).score(sentences), expected, 5e-5)


def test_neither_direction_sees_the_word_that_it_predicts(trained):
    elmo = polyseme.load(trained)
    words = ["the", "old", "king", "reads", "books", "at", "night", "."]
    # One call each, since BLAS may round a row by its place in the batch.
    (before,), (after,) = elmo.score([words]), elmo.score([[*words[:3], "sings", *words[4:]]])
    for row, n_unchanged in enumerate([3, 4]):
        np.testing.assert_array_equal(before[row, :n_unchanged], after[row, :n_unchanged])
        assert (before[row, n_unchanged:] != after[row, n_unchanged:])[:2].all()

    # If a word could see itself, its probabilities wouldn't add up to 1.
    vocabulary = [*MARKERS, *set(grammar_text(1000).split())]
    scores = np.stack(elmo.score([[*words[:3], word, *words[4:]] for word in vocabulary]))
    assert np.exp(scores[:, [0, 1], [3, 4]]).sum(axis=0) == pytest.approx([1, 1], abs=1e-4)


def test_suggestions_follow_bayess_rule(model):
    words = ["w2", "w1", "w40"]
    forward, backward = distributions(words)
    odds = np.exp(forward[:-2] + backward[2:] - CHECKPOINT.tensors["softmax.prior"])[:, 3:]
    (found,) = polyseme.load(model).suggest([words], top=4, probabilities=True)
    for pairs, row in zip(found, odds, strict=True):
        best = np.argsort(-row)[:4]
        assert [word for word, _ in pairs] == [VOCABULARY[3 + index] for index in best]
        assert [share for _, share in pairs] == pytest.approx(row[best] / row.sum(), rel=1e-3)


def test_suggestions_use_both_sides_and_not_the_token(trained):
    elmo = polyseme.load(trained)
    first, second, empty = elmo.suggest(
        [["a", "dog", "???", "trees", "."], "a dog reads milk .", ""]
    )
    assert (first[2][0], second[2][0], second[3][0]) == ("climbs", "drinks", "books")
    assert (len(first), len(first[0]), empty) == (5, 10, [])
    everything = elmo.suggest([["x"]], top=1000)[0][0]
    assert sorted(everything) == sorted(set(grammar_text(1000).split()))
    with pytest.raises(UsageError, match="`top` must be"):
        elmo.suggest(["a"], top=0)


def test_the_perplexity_command(command, model):
    Path("in.txt").write_text("w2 w3 w4\n\nw6\n")
    found = json.loads(command("perplexity", "in.txt", "--model", model, "--json").stdout)
    scores = np.hstack(polyseme.load(model).score(["w2 w3 w4", "w6"]))
    assert found == pytest.approx(
        {
            "perplexity": np.exp(-scores.mean()),
            "forward": np.exp(-scores[0].mean()),
            "backward": np.exp(-scores[1].mean()),
            "n_sentences": 2,
            "n_tokens": 4,
            "unknown_share": 0.25,
            "vocabulary_size": len(VOCABULARY),
        },
        rel=1e-5,
    )
    assert "25.0% of them" in command("perplexity", "in.txt", "--model", model).stdout
    Path("blank.txt").write_text("\n \n")
    command("perplexity", "blank.txt", "--model", model).assert_error("blank.txt is empty")


def test_the_suggest_command(command, trained):
    lines = command("suggest", "my aunt paints ___.", "-m", trained, "--top", 2).stdout.splitlines()
    assert (len(lines), lines[0].split()[1]) == (2, "walls")
    places = json.loads(command("suggest", "a dog sings", "-m", trained, "--json").stdout)
    assert [(place["position"], place["token"]) for place in places][2] == (2, "sings")
    command("suggest", " ", "-m", trained).assert_error("empty")


def test_a_model_with_no_softmax_says_so(command, elmo, tiny):
    for method in (elmo.score, elmo.suggest, elmo.perplexity):
        with pytest.raises(ModelError, match="no softmax"):
            method(["a"])
    Path("in.txt").write_text("a\n")
    command("perplexity", "in.txt", "-m", tiny).assert_error("no softmax", "--from")
    command("suggest", "a ___", "-m", tiny).assert_error("no softmax")


def test_a_softmax_needs_the_markers():
    with pytest.raises(ValueError, match="softmax lacks <UNK>"):
        replace(CHECKPOINT, vocabulary=("<S>", "</S>"))


@pytest.mark.parametrize("arguments", [("perplexity", "in.txt"), ("suggest", "a ___")])
def test_neither_command_needs_pytorch(model, arguments):
    Path("in.txt").write_text("w2\n")
    script = "import sys; sys.modules['torch'] = None; from polyseme.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments, "-m", model], capture_output=True
    )
    assert done.returncode == 0, done.stderr
    assert b"%" in done.stdout
