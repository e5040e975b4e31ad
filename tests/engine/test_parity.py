"""Every back end gives the vectors that AllenNLP and bilm-tf gave.

The tolerances are those of the reference files: see reference/README.md.
"""

import json

import h5py
import numpy as np
import pytest
import torch
from reference import make_weights
from support import GOLDEN, ISAS, REFERENCE, SENTENCES, assert_close, read_golden, shared

import polyseme
from polyseme.checkpoint import State, open_checkpoint
from polyseme.embedder.runtime import start_back_end
from polyseme.nn import BiLM
from polyseme.text import Batch

TORCH_DEVICES = ["torch-cpu", *["cuda"] * torch.cuda.is_available()]
TINY_SIZES = [path.stem for path in sorted((REFERENCE / "golden").glob("*.npz"))]


@pytest.fixture(params=[*ISAS, *TORCH_DEVICES])
def device(request, monkeypatch):
    """Each instruction set in turn, and then the PyTorch back end on each device."""
    if request.param in ISAS:
        monkeypatch.setenv("POLYSEME_ISA", request.param)
    return "cpu" if request.param in ISAS else request.param


@pytest.fixture(params=[*ISAS, *TORCH_DEVICES, "BiLM", "BiLM without kernels"])
def vectors(request, monkeypatch):
    """A function from a model and sentences to their arrays."""
    name = request.param
    monkeypatch.setenv(
        "POLYSEME_ISA", name if name in ISAS else ISAS[0] if name == "BiLM" else "numpy"
    )

    def by_embedder(model, sentences):
        elmo = polyseme.load(model, device="cpu" if name in ISAS else name)
        assert (name if name in ISAS else "PyTorch") in repr(elmo)
        return elmo.embed(sentences)

    def by_module(model, sentences):
        bilm = BiLM.from_pretrained(model)
        output = bilm(bilm.prepare(sentences))
        return [output.layers[:, row, mask].numpy() for row, mask in enumerate(output.mask)]

    return by_module if name.startswith("BiLM") else by_embedder


def run_with_state(folder, batches, device):
    """As the older tools do: each row of a batch goes on from where that row last ended."""
    with open_checkpoint(folder) as checkpoint:
        engine = start_back_end(checkpoint, device=device)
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
def test_tiny_models(vectors, seeded, size):
    expected = read_golden(REFERENCE / "golden" / f"{size}.npz")
    assert_close(vectors(seeded(size), SENTENCES), expected, 5e-5)


@pytest.mark.parametrize("size", ["tiny", "odd", "layers3"])
def test_state_carried_between_batches(device, seeded, size):
    batches = [[SENTENCES[index] for index in batch] for batch in GOLDEN["batches"]]
    expected = read_golden(REFERENCE / "golden" / f"{size}.npz", "stateful")
    assert_close(run_with_state(seeded(size), batches, device), expected, 5e-5)


@pytest.mark.parametrize(
    "size",
    ["small", *(pytest.param(size, marks=pytest.mark.slow) for size in ("medium", "original"))],
)
def test_published_shapes(vectors, seeded, size):
    expected = read_golden(shared(f"reference/golden/{size}.npz"))
    assert_close(vectors(seeded(size), SENTENCES), expected, 5e-5)


@pytest.mark.parametrize(("name", "atol"), [("tf-checkpoint", 5e-5), ("trained", 2e-4)])
def test_trained_models(vectors, name, atol):
    folder = shared(f"reference/{name}")
    assert_close(vectors(folder, SENTENCES), read_golden(folder / "golden.npz"), atol)


@pytest.mark.parametrize("name", ["word-input", "no-lstm-projection", "one-layer"])
def test_rarer_layouts(vectors, name):
    folder = shared(f"reference/variants/{name}")
    sentences = json.loads((folder.parent / "sentences.json").read_bytes())["sentences"]
    expected = read_golden(folder / "golden.npz")
    assert_close(vectors(folder, sentences), expected, 5e-5)


@pytest.mark.parametrize(
    "sentences_file", ["allennlp/sentences.json", "bilm-tf/model/lm_embeddings_sentences.json"]
)
def test_tensorflow_outputs_with_state(device, sentences_file):
    path = shared(f"reference/{sentences_file}")
    lists = json.loads(path.read_text(encoding="utf-8"))
    batches = [[text.split() for text in texts] for texts in zip(*lists, strict=True)]
    results = run_with_state(path.parent, batches, device)
    for row in range(3):
        with h5py.File(path.parent / f"lm_embeddings_{row}.hdf5") as file:
            expected = [np.hstack(file[str(index)][()]) for index in range(10)]
        assert_close([layers[-1] for layers in results[row::3]], expected, 1e-5)
