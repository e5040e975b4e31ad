"""The sampled softmax (Jean et al. 2015, arXiv:1412.2007), which both directions share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from polyseme.arrays import Floats
from polyseme.checkpoint import Checkpoint
from polyseme.nn.tensors import to_array, to_parameter
from polyseme.pretrain.sampling import Sample


class SampledSoftmax(nn.Module):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        weight, bias = checkpoint.linear("softmax")
        # A word's weights and then its bias, so that a step's gradient is some rows of one table.
        self.table = to_parameter(np.column_stack([weight, bias]))
        self.prior: Tensor
        self.register_buffer("prior", torch.tensor(checkpoint.tensors["softmax.prior"]))

    def forward(
        self, contexts: Tensor, targets: NDArray[np.int64], samples: Sequence[Sample]
    ) -> Tensor:
        """The summed loss of (2, n) targets in (2, n, dim) contexts, with a sample for each way."""

        def place(array: NDArray[Any]) -> Tensor:
            return torch.from_numpy(array).to(contexts.device)

        wanted = [np.concatenate([s.words, ids]) for s, ids in zip(samples, targets, strict=True)]
        rows = np.unique(np.concatenate(wanted))
        table = nn.functional.embedding(place(rows), self.table, sparse=True)
        losses = []
        for x, sample, own, ids in zip(contexts, samples, targets, wanted, strict=True):
            # A target that was also sampled would otherwise be its own rival.
            (hits,) = np.isin(own, sample.words).nonzero()
            clashes = np.stack([hits, sample.words.searchsorted(own[hits])])
            words = table.index_select(0, place(rows.searchsorted(ids)))
            losses.append(_Loss.apply(x, words, place(sample.log_chances), place(clashes)))
        return torch.stack(losses).sum()

    def tensors(self) -> dict[str, Floats]:
        return {
            "softmax.weight": to_array(self.table[:, :-1]),
            "softmax.bias": to_array(self.table[:, -1]),
            "softmax.prior": to_array(self.prior),
        }


class _Loss(torch.autograd.Function):
    """Cross-entropy over the sampled words and each row's own target.

    The gradients are made in the forward pass, so the logits are gone over just once, and not kept.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, words: Tensor, log_chances: Tensor, clashes: Tensor) -> Tensor:
        """`words` has the table's rows for the sample, and then for each row's target."""
        n_sampled = len(words) - len(x)
        weights, biases = words[:, :-1], words[:, -1] - log_chances
        # One row too many is multiplied, and its column is lent to the targets.
        sampled, own = weights[: n_sampled + 1], weights[n_sampled:]
        logits = torch.addmm(biases[: n_sampled + 1], x, sampled.T)
        logits[:, -1] = (x * own).sum(dim=1) + biases[n_sampled:]
        logits[clashes[0], clashes[1]] = -torch.inf
        shares = logits.softmax(dim=1)
        own_shares = shares[:, -1:].to(x.dtype, copy=True)
        shares[:, -1] = 0

        x_and_one = nn.functional.pad(x, (0, 1), value=1)
        x_grads = torch.addcmul((shares @ sampled).to(x.dtype), own_shares - 1, own)
        sampled_grads = (x_and_one.T @ shares).T[:-1].to(x.dtype)
        word_grads = torch.cat([sampled_grads, (own_shares - 1) * x_and_one])
        ctx.save_for_backward(x_grads, word_grads)
        return -own_shares.clamp(min=torch.finfo(x.dtype).tiny).log().sum()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return *(scale * grads for grads in ctx.saved_tensors), None, None
