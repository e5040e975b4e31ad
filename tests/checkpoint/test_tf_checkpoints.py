"""TensorFlow's training checkpoints, and the softmax files that were published beside weights."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import MARKERS, REFERENCE, SENTENCES, assert_close, read_golden, shared
from support.foreign import (
    as_variables,
    fingerprint_of,
    random_softmax,
    read_datasets,
    write_bundle,
    write_softmax,
)

import polyseme
from polyseme import ModelError, PolysemeWarning
from polyseme.checkpoint import open_checkpoint
from polyseme.embedder import ModelSpec

VOCABULARY = [*MARKERS, "the", "猫", "\ufeffthe", "a\u2028b"]
INDEX, DATA = "model.ckpt-20.index", "model.ckpt-20.data-00000-of-00001"


def write_vocabulary(path, words=VOCABULARY):
    path.write_bytes("".join(f"{word}\n" for word in words).encode())


@pytest.fixture
def variables(tiny):
    softmax = random_softmax(len(VOCABULARY), 16)
    return as_variables(read_datasets(tiny / "weights.hdf5") | softmax)


@pytest.fixture
def run(tiny, variables, tmp_path):
    """The folder in which the tiny model would have been trained."""
    (folder := tmp_path / "run").mkdir()
    shutil.copy(tiny / "options.json", folder)
    write_vocabulary(folder / "vocab.txt")
    write_bundle(folder / "model.ckpt-20", variables)
    (folder / "model.ckpt-20.meta").write_bytes(b"the graph")
    (folder / "checkpoint").write_text('model_checkpoint_path: "/home/them/model.ckpt-20"\n')
    return folder


def test_a_real_checkpoint_gives_tensorflows_vectors_and_losses():
    folder = shared("reference/tf-checkpoint")
    elmo = polyseme.load(folder / "checkpoint")
    assert_close(elmo.embed(SENTENCES), read_golden(folder / "golden.npz"), 5e-5)
    lines = shared("reference/bilm-tf/train/data.txt").read_text(encoding="utf-8").splitlines()
    losses = [-found for found in elmo.score([line.split() for line in lines])]
    assert_close(losses, read_golden(folder / "losses.npz", "nll"), 1e-4)
    assert fingerprint_of(folder / "checkpoint") == fingerprint_of(folder / "weights.hdf5")


@pytest.mark.parametrize(
    "name", ["", "checkpoint", "model.ckpt-20", INDEX, DATA, "model.ckpt-20.meta"]
)
def test_each_way_to_name_a_checkpoint(run, tiny, name):
    assert fingerprint_of(run / name) == fingerprint_of(tiny)


def test_a_prefix_is_recorded_as_an_absolute_path(run):
    assert ModelSpec(model="run/model.ckpt-20").pinned().model == str(run / "model.ckpt-20")


def test_an_archive_converts_with_its_softmax(run, tiny):
    ours = polyseme.convert(shutil.make_archive("packed", "gztar", ".", "run"), "ours")
    assert fingerprint_of(ours) == fingerprint_of(tiny)
    with open_checkpoint(ours) as checkpoint:
        assert list(checkpoint.vocabulary) == VOCABULARY
        shares = np.exp(checkpoint.tensors["softmax.prior"])
    assert shares.sum() == pytest.approx(1)
    assert shares[0] == pytest.approx(np.log(2) / np.log(8))
    assert_close(polyseme.load(ours).score(SENTENCES), polyseme.load(run).score(SENTENCES), 0)


@pytest.mark.parametrize("settings", [{"n_shards": 3}, {"snappy": True}])
def test_shards_and_a_compressed_index(run, variables, tiny, settings):
    write_bundle(run / "other", variables, **settings)
    assert fingerprint_of(run / "other") == fingerprint_of(tiny)


def test_the_names_of_early_releases_and_doubles(run, variables, tiny):
    renamed = {
        name.replace("/kernel", "/weights").replace("/bias", "/biases"): values.astype(float)
        for name, values in variables.items()
    }
    write_bundle(run / "model.ckpt-20", renamed)
    assert fingerprint_of(run) == fingerprint_of(tiny)


def test_which_of_several_steps_is_read(run, variables, tiny):
    write_bundle(run / "model.ckpt-100", {name: -values for name, values in variables.items()})
    pointer, last = run / "checkpoint", fingerprint_of(run / "model.ckpt-100")
    pointer.write_text(r'model_checkpoint_path: "D:\\runs\\model.ckpt-20"')
    assert fingerprint_of(run) == fingerprint_of(tiny) != last
    pointer.write_text('model_checkpoint_path: "model.ckpt-300"')
    with pytest.warns(PolysemeWarning, match="Using model.ckpt-100.index"):
        assert fingerprint_of(run) == last
    pointer.unlink()
    assert fingerprint_of(run) == last


def test_one_layer(run, seeded):
    shutil.copy(seeded("layers1") / "options.json", run)
    found = as_variables(read_datasets(seeded("layers1") / "weights.hdf5"))
    found = {name.replace("multi_rnn_cell/cell_0/", ""): values for name, values in found.items()}
    write_bundle(run / "model.ckpt-20", found)
    expected = read_golden(REFERENCE / "golden" / "layers1.npz")
    assert_close(polyseme.load(run).embed(SENTENCES), expected, 5e-5)


def test_word_input_whose_table_is_also_its_softmax(run, variables):
    table = variables["lm/softmax/W"]
    kept = {name: values for name, values in variables.items() if "RNN" in name or "x/b" in name}
    write_bundle(run / "model.ckpt-20", kept | {"lm/embedding": table})
    options = json.loads((run / "options.json").read_text())
    (run / "options.json").write_text(json.dumps({"lstm": options["lstm"]}))
    (layers,) = polyseme.load(run).embed([["猫", "the", "dog"]])
    np.testing.assert_array_equal(layers[0, :, :16], table[[4, 3, 2]])
    with open_checkpoint(run) as checkpoint:
        np.testing.assert_array_equal(checkpoint.tensors["softmax.weight"], table)


@pytest.mark.parametrize("name", [INDEX, DATA])
@pytest.mark.parametrize("size", [0, 30, 1000, -1])
def test_a_truncated_checkpoint_is_named(run, command, name, size):
    (run / name).write_bytes((run / name).read_bytes()[:size])
    command("info", "--model", run).assert_error(name, "truncated")


@pytest.mark.parametrize("name", [INDEX, DATA])
def test_a_changed_bit_fails_the_checksum(run, name):
    content = bytearray((run / name).read_bytes())
    content[20] ^= 1
    (run / name).write_bytes(content)
    with pytest.raises(ModelError, match=f"{name}.*checksum"):
        polyseme.load(run)


def test_a_missing_shard_is_named_by_its_archive(run):
    (run / DATA).unlink()
    shutil.make_archive("packed", "zip", run)
    with pytest.raises(ModelError, match=f"Can't read packed.zip.{DATA}"):
        polyseme.load("packed.zip")


def test_a_checkpoint_of_something_else(run):
    write_bundle(run / "model.ckpt-20", {"bert/kernel": np.zeros(3, dtype=np.float32)})
    with pytest.raises(ModelError, match="not of a bidirectional model that bilm-tf trained"):
        polyseme.load(run)


def test_without_its_vocabulary_a_checkpoint_still_embeds(run):
    (run / "vocab.txt").unlink()
    with pytest.warns(PolysemeWarning, match="a softmax but no vocabulary"):
        elmo = polyseme.load(run)
    assert_close(elmo.embed(SENTENCES), read_golden(REFERENCE / "golden" / "tiny.npz"), 5e-5)
    with pytest.raises(ModelError, match=r"vocab\.txt"):
        elmo.score(SENTENCES)


@pytest.mark.parametrize(
    ("words", "message"),
    [(VOCABULARY[:-1], "it has 6 words, and the softmax has 7"), ("abcdefg", "lacks </S>")],
)
def test_the_wrong_vocabulary(run, words, message):
    write_vocabulary(run / "vocab.txt", words)
    with pytest.raises(ModelError, match=f"vocab.txt.*{message}"):
        polyseme.load(run)


@pytest.mark.parametrize(
    ("lines", "words"), [([*VOCABULARY, "", " "], VOCABULARY), ([*MARKERS, "", *"abc"],) * 2]
)
def test_a_blank_line_is_a_word_only_if_training_counted_it(run, lines, words):
    write_vocabulary(run / "vocab.txt", lines)
    with open_checkpoint(run) as checkpoint:
        assert list(checkpoint.vocabulary) == words


def test_a_dump_takes_the_softmax_of_its_own_step_only(run, variables, tiny):
    expected = polyseme.load(run).score(SENTENCES)
    shutil.copy(tiny / "weights.hdf5", run)
    assert_close(polyseme.load(run).score(SENTENCES), expected, 0)
    write_bundle(run / "model.ckpt-20", {name: -values for name, values in variables.items()})
    with pytest.raises(ModelError, match="no softmax"):
        polyseme.load(run).score(SENTENCES)
    (run / DATA).unlink()
    assert fingerprint_of(run) == fingerprint_of(tiny)


@pytest.mark.parametrize(
    ("weights", "softmax"),
    [
        ("elmo_a_weights.hdf5", "elmo_a_softmax_weights.hdf5"),
        ("weights.hdf5", "elmo_a_softmax_weights.hdf5"),
        ("model.hdf5", "softmax.h5"),
        ("weights.hdf5", "weights.hdf5"),
    ],
)
def test_published_softmax_files(run, tiny_copy, weights, softmax):
    (tiny_copy / "weights.hdf5").rename(tiny_copy / weights)
    write_softmax(tiny_copy / softmax, n_words=len(VOCABULARY), dim=16)
    write_vocabulary(tiny_copy / "vocab-2016-09-10.txt", [*VOCABULARY, "!!!MAXTERMID"])
    write_vocabulary(tiny_copy / "vocab-enwiki-news-500000.txt", MARKERS)
    assert_close(polyseme.load(tiny_copy).score(SENTENCES), polyseme.load(run).score(SENTENCES), 0)


@pytest.mark.parametrize("names", [["b_weights.hdf5"], ["weights.hdf5", "a_weights.hdf5"]])
def test_another_models_softmax_is_left_alone(tiny, tiny_copy, names):
    (tiny_copy / "weights.hdf5").unlink()
    for name in names:
        shutil.copy(tiny / "weights.hdf5", tiny_copy / name)
    write_softmax(tiny_copy / "a_softmax_weights.hdf5", n_words=len(VOCABULARY), dim=16)
    write_vocabulary(tiny_copy / "vocab.txt")
    with pytest.raises(ModelError, match="no softmax"):
        polyseme.load(tiny_copy / names[0]).score(SENTENCES)


def test_a_softmax_that_is_too_narrow_or_truncated(tiny_copy):
    write_softmax(path := tiny_copy / "softmax_weights.hdf5", n_words=len(VOCABULARY), dim=8)
    write_vocabulary(tiny_copy / "vocab.txt")
    with pytest.raises(ModelError, match=r"softmax/W has shape \(7, 8\) where \(7, 16\)"):
        polyseme.load(tiny_copy)
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(ModelError, match=r"softmax_weights\.hdf5 is truncated"):
        polyseme.load(tiny_copy)


def test_the_commands_score_and_suggest(run, command):
    Path("text.txt").write_text("the cat\n")
    found = json.loads(command("perplexity", "text.txt", "--model", run, "--json").stdout)
    (scores,) = polyseme.load(run).score(["the cat"])
    assert found["perplexity"] == pytest.approx(np.exp(-scores.mean()))
    (place,) = json.loads(command("suggest", "the ___", "--model", run, "--json").stdout)
    assert sorted(place["words"]) == sorted(VOCABULARY[3:])
