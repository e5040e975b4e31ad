"""Layers that the task models share. Tensors are (batch, time, dim), with padding at the end."""

from collections.abc import Callable
from contextlib import nullcontext

import torch
from torch import Tensor, nn

SHARED_WORD_SCALE = 6  # large, since training would be slow to notice two inputs among hundreds


class SequenceDropout(nn.Dropout):
    """The same values are dropped at every step (Gal and Ghahramani 2016), which is cheaper too."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or not self.p:
            return input
        return input * super().forward(torch.ones_like(input[:, :1]))


class Lstm(nn.LSTM):
    def __init__(self, input_dim: int, hidden_dim: int) -> None:
        super().__init__(input_dim, hidden_dim, batch_first=True)

    def read(self, x: Tensor) -> Tensor:
        """Autocast would run cuDNN's in float16, whose small gradients vanish."""
        widens = x.is_cuda and torch.is_autocast_enabled("cuda")
        with torch.autocast("cuda", enabled=False) if widens else nullcontext():
            output: Tensor = self(x.float() if widens else x)[0]
        return output.to(torch.get_autocast_dtype("cuda")) if widens else output


class PaddedBiLstm(nn.Module):
    """Two LSTMs on padded rows, one of them on each row reversed.

    Packed sequences would also keep the padding out, but not take PyTorch's fused CPU kernel.
    """

    def __init__(self, input_dim: int, hidden_dim: int) -> None:
        super().__init__()
        self.ahead = Lstm(input_dim, hidden_dim)
        self.back = Lstm(input_dim, hidden_dim)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        reverse = reverser(mask)
        return torch.cat([self.ahead.read(x), reverse(self.back.read(reverse(x)))], dim=2)


class Maxout(nn.Module):
    def __init__(self, input_dim: int, output_dim: int, pool_size: int) -> None:
        super().__init__()
        self.linear = nn.Linear(input_dim, output_dim * pool_size)
        self._pool_size = pool_size

    def forward(self, x: Tensor) -> Tensor:
        pools: Tensor = self.linear(x).view(x.shape[0], -1, self._pool_size)
        return pools.max(dim=-1).values


def reverser(mask: Tensor) -> Callable[[Tensor], Tensor]:
    """A function that reverses each row, and leaves its padding at the end."""
    n_rows, n_steps = mask.shape
    steps = torch.arange(n_steps, device=mask.device)
    mirrored = torch.where(mask, mask.sum(dim=1, keepdim=True) - 1 - steps, steps)
    order = (mirrored + n_steps * torch.arange(n_rows, device=mask.device)[:, None]).flatten()
    return lambda rows: rows.flatten(0, 1).index_select(0, order).view(n_rows, n_steps, -1)


def possible_spans(mask: Tensor, longest: int) -> Tensor:
    """(batch, first token, last token)."""
    steps = torch.arange(mask.shape[1], device=mask.device)
    lengths = steps - steps[:, None] + 1
    return (lengths > 0) & (lengths <= longest) & mask[:, None]


def join(*parts: Tensor | None) -> Tensor:
    """Side by side, in the first one's precision."""
    first, *rest = (part for part in parts if part is not None)
    return torch.cat([first, *(part.to(first.dtype) for part in rest)], dim=-1) if rest else first


def attend(scores: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """(batch, n, dim): means of the real values, weighted by softmaxes of (batch, n, time)."""
    return scores.masked_fill(~mask[:, None], -torch.inf).softmax(dim=2).to(values.dtype) @ values


def transposed(x: Tensor) -> Tensor:
    """`x.mT`, which the ONNX exporter doesn't know."""
    return x.transpose(1, 2)


def compare(x: Tensor, aligned: Tensor) -> list[Tensor]:
    return [x - aligned, x * aligned]


def max_pool(x: Tensor, mask: Tensor) -> Tensor:
    return x.masked_fill(~mask[..., None], -torch.inf).max(dim=1).values


def mean_pool(x: Tensor, mask: Tensor) -> Tensor:
    return ((mask / mask.sum(dim=1, keepdim=True)).to(x.dtype)[:, None] @ x)[:, 0]
