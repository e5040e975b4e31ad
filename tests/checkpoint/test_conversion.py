"""Version 2 of our own format, and converting to and from it."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import REFERENCE, random_checkpoint
from support.foreign import fingerprint_of

import polyseme
from polyseme.checkpoint.stored import write_checkpoint


def test_a_word_table_in_lower_case():
    cased = random_checkpoint(cnn=None, word_dim=12)
    cased = replace(cased, config=replace(cased.config, projects_tokens=False))
    cased = replace(cased, tensors={name: cased.tensors[name] for name in cased.shapes()})
    write_checkpoint(cased, Path("cased"))
    write_checkpoint(replace(cased, lowercases_words=True), Path("lower"))
    assert np.array_equal(*polyseme.load("lower").embed(["W1", "w1"]))
    assert not np.array_equal(*polyseme.load("cased").embed(["W1", "w1"]))
    assert fingerprint_of("lower") != fingerprint_of("cased")
    polyseme.convert("cased", "cased.hdf5")
    with pytest.raises(polyseme.ModelError, match="no room for this model"):
        polyseme.convert("lower", "lower.hdf5")


def test_converting_keeps_a_sentence_map_or_says_that_it_is_lost():
    sample = REFERENCE / "bilm-v2.safetensors"
    assert fingerprint_of(polyseme.convert(sample, "kept")) == fingerprint_of(sample)
    with pytest.warns(polyseme.PolysemeWarning, match="no place for a sentence map"):
        lost = polyseme.convert(sample, "lost", to="hdf5")
    assert fingerprint_of(lost) != fingerprint_of(sample)
    assert np.array_equal(*(polyseme.load(model).embed(["a b"]) for model in (lost, sample)))


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("classifier.safetensors", "is not a biLM"),
        ("published/weights.hdf5", "is not a biLM"),
        ("run", "belongs to a training run"),
    ],
)
def test_converting_replaces_other_files_only_when_told_to(command, tiny, seeded, name, phrase):
    shutil.copy(REFERENCE / "classifier-v1.safetensors", "classifier.safetensors")
    shutil.copytree(seeded("tanh"), "published")
    polyseme.convert(seeded("tanh"), "run")
    shutil.copy(REFERENCE / "training-v1.safetensors", "run/training.safetensors")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    command("convert", tiny, name).assert_error(phrase, "--overwrite")
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before
    assert command("convert", tiny, name, "--overwrite").status == 0
    assert fingerprint_of(name) == fingerprint_of(tiny)


@pytest.mark.parametrize("name", ["model.pt", "model.zip"])
def test_another_formats_suffix_is_not_taken_for_a_folder(command, tiny, name):
    command("convert", tiny, name).assert_error("End the name in")
    assert not Path(name).exists()
