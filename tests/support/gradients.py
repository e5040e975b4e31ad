"""Results and gradients from the training kernels (float32) or PyTorch's autograd (float64)."""

import torch

from polyseme.checkpoint import CnnConfig
from polyseme.nn import BiLM
from polyseme.nn.recurrence import LstmState, Steps
from support import random_checkpoint

CNN = CnnConfig(character_dim=5, filters=((1, 16), (4, 48), (2, 7)), n_highways=1, max_characters=9)
# bfloat16 rounds to 2^-9. That also moves a few values across a clip, and their whole gradient
# comes or goes.
MOST_ERROR = {"float32": 1e-5, "bfloat16": 0.1}


def run_lstm(shape, dtype, narrows=False):
    """Every result, and every gradient of a random function of them."""
    config, n_rows, sizes = shape
    lstm = BiLM(random_checkpoint(cell_clip=0.8, projection_clip=0.5, **config)).lstm.to(dtype)
    generator = torch.Generator().manual_seed(1)  # leaves no value within rounding of a clip

    def noise(shape):
        return torch.randn(shape, generator=generator).to(dtype)

    x = noise((2, sum(sizes), config["projection_dim"])).requires_grad_()
    state = LstmState(*(noise(part.shape).requires_grad_() for part in lstm.zero_state(n_rows, x)))
    with torch.autocast("cpu", enabled=narrows):
        outputs, last = lstm(x, Steps(sizes, noise(x.shape[:2]) > 1), state)
    assert ("_TapedLayer" in type(outputs[0].grad_fn).__name__) == (dtype == torch.float32)
    results = [*outputs, *last]
    loss = sum((result * noise(result.shape)).sum() for result in results)
    return [*results, *torch.autograd.grad(loss, [x, *state, *lstm.parameters()])]


def run_encoder(dtype):
    words = ["", "a", "aaaaaa", "<S>", "longer-than-the-limit", *map(str, range(300))]
    bilm = BiLM(random_checkpoint(cnn=CNN)).to(dtype)
    vectors = bilm.encoder(*bilm._spell(words))
    return [vectors, *torch.autograd.grad(vectors.sin().sum(), bilm.encoder.parameters())]


def relative_error(found, expected):
    """Of the worst tensor, or NaN if one has NaN."""
    errors = [(a - b).norm() / b.norm() for a, b in zip(found, expected, strict=True)]
    return torch.stack(errors).max().item()
