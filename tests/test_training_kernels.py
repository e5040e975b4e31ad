"""The native forward and backward passes against PyTorch's autograd in float64."""

import pytest
import torch
from support import NATIVE_BACK_ENDS, random_checkpoint

from polyseme.checkpoint import CnnConfig
from polyseme.nn import BiLM
from polyseme.nn.recurrence import LstmState, Steps

BACK_ENDS = [pair for pair in NATIVE_BACK_ENDS if pair[1] != "int8"]
CNN = CnnConfig(character_dim=5, filters=((1, 16), (4, 48), (2, 7)), n_highways=1, max_characters=9)
SHAPES = {
    # More positions than one span, clips that bite, and rows that end early or never start.
    "shrinking": ({"cell_dim": 128, "projection_dim": 70}, 41, [40] * 14 + [13, 13, 1]),
    "deep": ({"cell_dim": 576, "projection_dim": 260, "n_layers": 1}, 3, [3, 2]),
    "wider than a span": ({"cell_dim": 64, "projection_dim": 3}, 530, [530, 530]),
}


@pytest.fixture
def threads():
    earlier = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(earlier)


def run_lstm(shape, dtype, narrows=False):
    """Every result, and every gradient of a random function of them."""
    config, n_rows, sizes = SHAPES[shape]
    lstm = BiLM(random_checkpoint(cell_clip=0.8, projection_clip=0.5, **config)).lstm.to(dtype)
    generator = torch.Generator().manual_seed(1)  # leaves no value within rounding of a clip

    def noise(shape):
        return torch.randn(shape, generator=generator).to(dtype)

    x = noise((2, sum(sizes), config["projection_dim"])).requires_grad_()
    state = LstmState(*(noise(part.shape).requires_grad_() for part in lstm.zero_state(n_rows, x)))
    with torch.autocast("cpu", enabled=narrows):
        outputs, last = lstm(x, Steps(sizes, noise(x.shape[:2]) > 1), state)
    assert ("_Layer" in type(outputs[0].grad_fn).__name__) == (dtype == torch.float32)
    results = [*outputs, *last]
    loss = sum((result * noise(result.shape)).sum() for result in results)
    return [*results, *torch.autograd.grad(loss, [x, *state, *lstm.parameters()])]


def relative_error(found, expected):
    return ((found - expected).norm() / expected.norm()).item()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("isa", "precision"), BACK_ENDS)
def test_lstm(monkeypatch, isa, precision, shape):
    monkeypatch.setenv("POLYSEME_ISA", isa)
    found = run_lstm(shape, torch.float32, narrows=precision == "bfloat16")
    errors = list(map(relative_error, found, run_lstm(shape, torch.float64)))
    # bfloat16 rounds to 2^-9. That also moves a few values across a clip, and their whole gradient
    # comes or goes.
    assert max(errors) < (1e-5 if precision == "float32" else 0.1)


def test_threads_change_no_bit(threads):
    threads(1)
    expected = run_lstm("shrinking", torch.float32)
    for n_threads in (2, 3, 6):
        threads(n_threads)
        torch.testing.assert_close(run_lstm("shrinking", torch.float32), expected, atol=0, rtol=0)


@pytest.mark.parametrize("isa", dict(BACK_ENDS))
def test_convolution(monkeypatch, isa):
    monkeypatch.setenv("POLYSEME_ISA", isa)
    words = ["", "a", "aaaaaa", "<S>", "longer-than-the-limit", *map(str, range(300))]

    def run(dtype):
        bilm = BiLM(random_checkpoint(cnn=CNN)).to(dtype)
        vectors = bilm.encoder(*bilm._spell(words))
        return [vectors, *torch.autograd.grad(vectors.sin().sum(), bilm.encoder.parameters())]

    assert max(map(relative_error, run(torch.float32), run(torch.float64))) < 1e-5


def test_a_retained_graph_can_be_gone_over_twice():
    bilm = BiLM(random_checkpoint(cnn=CNN, cell_dim=64))
    loss = bilm(bilm.prepare(["a b c", "d"])).layers.square().sum()
    first = torch.autograd.grad(loss, bilm.parameters(), retain_graph=True)
    torch.testing.assert_close(torch.autograd.grad(loss, bilm.parameters()), first, atol=0, rtol=0)
