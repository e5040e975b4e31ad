"""`layers="sentence"`, for models with a sentence map and without."""

from pathlib import Path

import numpy as np
import pytest
from support import ISAS, REFERENCE, assert_close, random_sentences

import polyseme
from polyseme.checkpoint import open_checkpoint
from polyseme.pipelines import ElmoVectorizer

MAPPED = REFERENCE / "bilm-v2.safetensors"
TEXTS = [["a"], [], *random_sentences(70)]


@pytest.mark.parametrize("isa", ISAS)
def test_the_map_follows_mean_pooling_whatever_the_batch(monkeypatch, isa):
    monkeypatch.setenv("POLYSEME_ISA", isa)
    elmo = polyseme.load(MAPPED, threads=2)
    with open_checkpoint(MAPPED) as checkpoint:
        weight, bias = checkpoint.linear("sentence")
    expected = [
        layers.mean(axis=1, dtype=float).ravel() @ weight + bias if words else 0 * bias
        for words, layers in zip(TEXTS, elmo.embed(TEXTS), strict=True)
    ]
    found = elmo.encode(TEXTS, layers="sentence")
    assert_close(found, expected, 1e-5)  # float32's rounding of 24 products
    alone = [elmo.encode([words], layers="sentence")[0] for words in TEXTS]
    assert_close(alone, found, 1e-5 if isa == "numpy" else 0)  # the twins' LSTM uses BLAS


def test_it_is_the_default_of_mean_pooling(command):
    elmo = polyseme.load(MAPPED)
    expected = elmo.encode(["a b"], layers="sentence")
    Path("in.txt").write_text("a b")
    (line,) = command("embed", "in.txt", "--pool", "mean", "-m", MAPPED).records
    for found in elmo.encode(["a b"]), ElmoVectorizer(MAPPED).transform(["a b"]), [line["vectors"]]:
        assert_close(np.float32(found), expected, 0)
    assert_close(
        elmo.encode(TEXTS, pool="max"), elmo.encode(TEXTS, layers="average", pool="max"), 0
    )


def test_a_model_with_no_map_keeps_its_defaults(tiny, elmo):
    assert_close(elmo.encode(TEXTS, layers="sentence"), elmo.encode(TEXTS, layers="average"), 0)
    assert_close(ElmoVectorizer(tiny).transform(TEXTS), elmo.encode(TEXTS, layers="concat"), 0)


def test_it_needs_mean_pooling(elmo):
    with pytest.raises(polyseme.UsageError, match="needs pool='mean'"):
        elmo.embed(["a"], layers="sentence")
    with pytest.raises(polyseme.UsageError, match="needs pool='mean'"):
        elmo.encode(["a"], layers="sentence", pool="max")
