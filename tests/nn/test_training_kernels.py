"""The native forward and backward passes against PyTorch's autograd in float64."""

import pytest
import torch
from support import NATIVE_BACK_ENDS, random_checkpoint
from support.gradients import CNN, MOST_ERROR, relative_error, run_encoder, run_lstm

from polyseme.nn import BiLM
from polyseme.training.hardware import using_threads

BACK_ENDS = [pair for pair in NATIVE_BACK_ENDS if pair[1] != "int8"]
SHAPES = {
    # More positions than one span, clips that bite, and rows that end early or never start.
    "shrinking": ({"cell_dim": 128, "projection_dim": 70}, 41, [40] * 14 + [13, 13, 1]),
    "deep": ({"cell_dim": 576, "projection_dim": 260, "n_layers": 1}, 3, [3, 2]),
    "wider than a span": ({"cell_dim": 64, "projection_dim": 3}, 530, [530, 530]),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("isa", "precision"), BACK_ENDS)
def test_lstm(monkeypatch, isa, precision, shape):
    monkeypatch.setenv("POLYSEME_ISA", isa)
    found = run_lstm(SHAPES[shape], torch.float32, narrows=precision == "bfloat16")
    assert relative_error(found, run_lstm(SHAPES[shape], torch.float64)) < MOST_ERROR[precision]


def test_threads_change_no_bit():
    def run(n_threads):
        with using_threads(n_threads):
            return run_lstm(SHAPES["shrinking"], torch.float32)

    expected = run(1)
    for n_threads in (2, 3, 6):
        torch.testing.assert_close(run(n_threads), expected, atol=0, rtol=0)


@pytest.mark.parametrize("isa", dict(BACK_ENDS))
def test_convolution(monkeypatch, isa):
    monkeypatch.setenv("POLYSEME_ISA", isa)
    assert relative_error(run_encoder(torch.float32), run_encoder(torch.float64)) < 1e-5


def test_a_retained_graph_can_be_gone_over_twice():
    bilm = BiLM(random_checkpoint(cnn=CNN, cell_dim=64))
    loss = bilm(bilm.prepare(["a b c", "d"])).layers.square().sum()
    first = torch.autograd.grad(loss, bilm.parameters(), retain_graph=True)
    torch.testing.assert_close(torch.autograd.grad(loss, bilm.parameters()), first, atol=0, rtol=0)
