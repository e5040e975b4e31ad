"""A linear-chain conditional random field that gives forbidden sequences no probability."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn


class Crf(nn.Module):
    """`may_follow(before, after)` says which tags can be neighbours. Both ends count as "O"."""

    is_allowed: Tensor

    def __init__(self, tags: Sequence[str], may_follow: Callable[[str, str], bool]) -> None:
        super().__init__()
        # The last row is from the start of a sequence, and the last column to its end.
        allowed = [[may_follow(a, b) for b in (*tags, "O")] for a in (*tags, "O")]
        self.register_buffer("is_allowed", torch.tensor(allowed), persistent=False)
        self.transitions = nn.Parameter(torch.zeros(len(tags) + 1, len(tags) + 1))

    def moves(self) -> Tensor:
        """The transitions' scores, which are -inf where forbidden."""
        return self.transitions.double().masked_fill(~self.is_allowed, -torch.inf)

    def loss(self, emissions: Tensor, tags: Tensor, mask: Tensor) -> Tensor:
        """(batch,) negative log-likelihoods, from (batch, time, n_tags) and (batch, time)."""
        return self.log_partition(emissions, mask) - self.path_score(emissions, tags, mask)

    def path_score(self, emissions: Tensor, tags: Tensor, mask: Tensor) -> Tensor:
        emitted = emissions.double().gather(2, tags[..., None])[..., 0].where(mask, 0)
        edge = len(self.transitions) - 1
        path = nn.functional.pad(tags.where(mask, edge), (1, 1), value=edge)
        moves = self.moves()[path[:, :-1], path[:, 1:]]
        is_move = nn.functional.pad(mask, (1, 0), value=True)
        return emitted.sum(dim=1) + moves.where(is_move, 0).sum(dim=1)

    def log_partition(self, emissions: Tensor, mask: Tensor) -> Tensor:
        """The forward algorithm on probabilities, rescaled at each step, so that a step is one
        matrix product and a forbidden move is an exact zero."""
        peaks = emissions.detach().amax(dim=2, keepdim=True)
        odds, moves = (emissions.double() - peaks).exp().unbind(dim=1), self.moves().exp()
        between, alpha = moves[:-1, :-1], moves[-1, :-1]
        alphas, scales = [], []
        for step, step_odds in enumerate(odds):
            alpha = (alpha @ between if step else alpha) * step_odds
            scales.append(alpha.sum(dim=1, keepdim=True))
            alphas.append(alpha := alpha / scales[-1])
        rows = torch.arange(len(mask), device=mask.device)
        last = torch.stack(alphas, dim=1)[rows, mask.sum(dim=1) - 1]
        logs = torch.cat(scales, dim=1).log() + peaks[..., 0]
        return logs.where(mask, 0).sum(dim=1) + (last @ moves[:-1, -1]).log()
