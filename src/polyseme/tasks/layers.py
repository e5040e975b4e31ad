"""Layers that the task models share. Tensors are (batch, time, dim), with padding at the end."""

import torch
from torch import Tensor, nn


class SequenceDropout(nn.Dropout):
    """The same values are dropped at every step (Gal and Ghahramani 2016), which is cheaper too."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or not self.p:
            return input
        return input * super().forward(torch.ones_like(input[:, :1]))


class BiLstm(nn.Module):
    """Two LSTMs on padded rows, one of them on each row reversed.

    Packed sequences would also keep the padding out, but not take PyTorch's fused CPU kernel.
    """

    def __init__(self, input_dim: int, hidden_dim: int) -> None:
        super().__init__()
        self.ahead = nn.LSTM(input_dim, hidden_dim, batch_first=True)
        self.back = nn.LSTM(input_dim, hidden_dim, batch_first=True)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        n_rows, n_steps = mask.shape
        steps = torch.arange(n_steps, device=x.device)
        mirrored = torch.where(mask, mask.sum(dim=1, keepdim=True) - 1 - steps, steps)
        order = (mirrored + n_steps * torch.arange(n_rows, device=x.device)[:, None]).flatten()

        def reverse(rows: Tensor) -> Tensor:
            return rows.flatten(0, 1).index_select(0, order).view(n_rows, n_steps, -1)

        return torch.cat([self.ahead(x)[0], reverse(self.back(reverse(x))[0])], dim=2)


class Maxout(nn.Module):
    def __init__(self, input_dim: int, output_dim: int, pool_size: int) -> None:
        super().__init__()
        self.linear = nn.Linear(input_dim, output_dim * pool_size)
        self._pool_size = pool_size

    def forward(self, x: Tensor) -> Tensor:
        pools: Tensor = self.linear(x).unflatten(-1, (-1, self._pool_size))
        return pools.max(dim=-1).values


def join(*parts: Tensor | None) -> Tensor:
    """Side by side, in the first one's precision."""
    first, *rest = (part for part in parts if part is not None)
    return torch.cat([first, *(part.to(first.dtype) for part in rest)], dim=-1) if rest else first


def attend(scores: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """(batch, n, dim): means of the real values, weighted by softmaxes of (batch, n, time)."""
    return scores.masked_fill(~mask[:, None], -torch.inf).softmax(dim=2).to(values.dtype) @ values


def compare(x: Tensor, aligned: Tensor) -> list[Tensor]:
    return [x - aligned, x * aligned]


def max_pool(x: Tensor, mask: Tensor) -> Tensor:
    return x.masked_fill(~mask[..., None], -torch.inf).max(dim=1).values


def mean_pool(x: Tensor, mask: Tensor) -> Tensor:
    return ((mask / mask.sum(dim=1, keepdim=True)).to(x.dtype)[:, None] @ x)[:, 0]
