"""The adapters beside the real packages, which are installed under build/ on first use."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import SENTENCES, peer_allennlp
from support.peer_allennlp import build, disturb, observe

from polyseme.compat import allennlp
from polyseme.compat.simple_elmo import ElmoModel

pytestmark = pytest.mark.slow

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
HARNESS = runpy.run_path(str(BENCHMARKS / "harness.py"))
ATOL = 5e-5  # what suits two float32 implementations: see reference/README.md

SIMPLE_ELMO = """
import json, sys, numpy, tensorflow as tf
from simple_elmo import ElmoModel
model, found = ElmoModel(), []
model.load(sys.argv[1], max_batch_size=4)
for method, texts, options in json.load(sys.stdin):
    found.append(getattr(model, method)(texts, **options))
sizes = [model.vector_size, model.n_layers, model.batch_size, model.max_chars]
numpy.savez("theirs.npz", *found, sizes)
"""


def assert_same(ours, theirs):
    torch.testing.assert_close(ours[0], theirs[0], rtol=0, atol=ATOL)
    assert list(ours[1]) == list(theirs[1])  # an optimiser's state goes by this order
    for name, gradient in theirs[1].items():
        # Gradients differ in size by orders of magnitude, so each is held to its own largest value.
        atol = 0 if gradient is None else ATOL * float(gradient.abs().max())
        torch.testing.assert_close(
            ours[1][name],
            gradient,
            rtol=0,
            atol=atol,
            msg=lambda text, name=name: f"{name}: {text}",
        )


@pytest.mark.parametrize("size", ["tiny", "odd"])  # on the kernels, and in plain PyTorch
def test_outputs_gradients_and_state_dicts_agree_with_allennlp(seeded, size):
    folder, cases = seeded(size), peer_allennlp.CASES
    ours = {case: disturb(build(allennlp, folder, case), seed=1) for case in cases}
    torch.save(ours, "ours.pt")
    path = os.pathsep.join(map(str, [HARNESS["allennlp_folder"](), BENCHMARKS]))
    script = [sys.executable, peer_allennlp.__file__, folder]
    subprocess.run(script, env=os.environ | {"PYTHONPATH": path}, check=True)

    results = torch.load("theirs.pt")
    for case in cases:
        as_published, with_ours, theirs, with_theirs = results[case]
        model = build(allennlp, folder, case)
        assert_same(observe(allennlp, model, case), as_published)
        for state, expected in (ours[case], with_ours), (theirs, with_theirs):
            model.load_state_dict(state)
            assert_same(observe(allennlp, model, case), expected)


def test_vectors_agree_with_simple_elmos_at_real_tokens(tiny):
    calls = [
        ("get_elmo_vectors", SENTENCES, {}),
        ("get_elmo_vectors", SENTENCES, {"layers": "top"}),
        ("get_elmo_vectors", [[], *SENTENCES, "MKV"], {"layers": "all", "warmup": False}),
        # Its averages are sound where nothing is padded and, with all layers, for one token.
        ("get_elmo_vector_average", [["a", "b"], ["c", "d"]], {}),
        ("get_elmo_vector_average", [["a"], ["b"]], {"layers": "all"}),
    ]
    subprocess.run(
        [HARNESS["peer_python"]("simple-elmo"), "-c", SIMPLE_ELMO, tiny],
        input=json.dumps(calls).encode(),
        env=os.environ | HARNESS["PEER_ENVIRONMENT"],
        check=True,
    )
    with np.load("theirs.npz") as arrays:
        *results, sizes = arrays.values()
    model = ElmoModel()
    model.load(tiny, max_batch_size=4)
    assert [model.vector_size, model.n_layers, model.batch_size, model.max_chars] == sizes.tolist()
    for (method, texts, options), theirs in zip(calls, results, strict=True):
        if method == "get_elmo_vectors":
            for row, words in zip(theirs, texts, strict=True):
                row[..., len(words) :, :] = 0
        ours = getattr(model, method)(texts, **options)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=ATOL, strict=True)
