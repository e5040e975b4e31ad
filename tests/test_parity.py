"""Every back end gives the vectors that AllenNLP and bilm-tf gave.

The tolerances are those of the reference files: see reference/README.md.
"""

import json

import h5py
import numpy as np
import pytest
from reference import make_weights
from support import GOLDEN, ISAS, REFERENCE, SENTENCES, assert_close, read_golden, shared

import polyseme
from polyseme.checkpoint import State, open_checkpoint
from polyseme.engine import Engine
from polyseme.text import Batch

TINY_SIZES = [path.stem for path in sorted((REFERENCE / "golden").glob("*.npz"))]


@pytest.fixture(params=ISAS)
def isa(request, monkeypatch):
    monkeypatch.setenv("POLYSEME_ISA", request.param)
    return request.param


def run_with_state(folder, batches):
    """As the older tools do: each row of a batch goes on from where that row last ended."""
    with open_checkpoint(folder) as checkpoint:
        engine = Engine(checkpoint)
    kept = State.zeros(engine.config.lstm, max(map(len, batches)))
    results = []
    for sentences in batches:
        batch = Batch.of([["<S>", *words, "</S>"] for words in sentences])
        layers, state = engine.run(batch, kept.rows(range(batch.n_rows)))
        kept.cells[:, :, : batch.n_rows], kept.hidden[:, :, : batch.n_rows] = state
        results += [part[:, 1:-1] for part in np.split(layers, batch.offsets[1:-1], axis=1)]
    return results


def test_seeded_weights_are_those_that_the_golden_files_were_made_with(tmp_path):
    manifest = json.loads((REFERENCE / "golden" / "manifest.json").read_text())
    assert make_weights.write("tiny", tmp_path) == manifest["tiny"]["weights_sha256"]


@pytest.mark.parametrize("size", TINY_SIZES)
def test_tiny_models(isa, seeded, size):
    elmo = polyseme.load(seeded(size))
    assert isa in repr(elmo)
    assert_close(elmo.embed(SENTENCES), read_golden(REFERENCE / "golden" / f"{size}.npz"), 5e-5)


@pytest.mark.parametrize("size", ["tiny", "odd", "layers3"])
def test_state_carried_between_batches(isa, seeded, size):
    batches = [[SENTENCES[index] for index in batch] for batch in GOLDEN["batches"]]
    expected = read_golden(REFERENCE / "golden" / f"{size}.npz", "stateful")
    assert_close(run_with_state(seeded(size), batches), expected, 5e-5)


@pytest.mark.parametrize(
    "size",
    ["small", *(pytest.param(size, marks=pytest.mark.slow) for size in ("medium", "original"))],
)
def test_published_shapes(isa, seeded, size):
    expected = read_golden(shared(f"reference/golden/{size}.npz"))
    assert_close(polyseme.load(seeded(size)).embed(SENTENCES), expected, 5e-5)


@pytest.mark.parametrize(("name", "atol"), [("tf-checkpoint", 5e-5), ("trained", 2e-4)])
def test_trained_models(isa, name, atol):
    folder = shared(f"reference/{name}")
    assert_close(polyseme.load(folder).embed(SENTENCES), read_golden(folder / "golden.npz"), atol)


@pytest.mark.parametrize("name", ["word-input", "no-lstm-projection", "one-layer"])
def test_rarer_layouts(isa, name):
    folder = shared(f"reference/variants/{name}")
    sentences = json.loads((folder.parent / "sentences.json").read_bytes())["sentences"]
    expected = read_golden(folder / "golden.npz")
    assert_close(polyseme.load(folder).embed(sentences), expected, 5e-5)


@pytest.mark.parametrize(
    "sentences_file", ["allennlp/sentences.json", "bilm-tf/model/lm_embeddings_sentences.json"]
)
def test_tensorflow_outputs_with_state(isa, sentences_file):
    path = shared(f"reference/{sentences_file}")
    lists = json.loads(path.read_text(encoding="utf-8"))
    batches = [[text.split() for text in texts] for texts in zip(*lists, strict=True)]
    results = run_with_state(path.parent, batches)
    for row in range(3):
        with h5py.File(path.parent / f"lm_embeddings_{row}.hdf5") as file:
            expected = [np.hstack(file[str(index)][()]) for index in range(10)]
        assert_close([layers[-1] for layers in results[row::3]], expected, 1e-5)
