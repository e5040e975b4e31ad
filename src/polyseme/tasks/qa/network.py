"""Bidirectional attention with a residual self-attention block (Clark and Gardner 2018)."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from polyseme.tasks.common.batches import Signature
from polyseme.tasks.common.example import Example
from polyseme.tasks.nn.inputs import EncodedText
from polyseme.tasks.nn.layers import (
    SHARED_WORD_SCALE,
    PaddedBiLstm,
    SequenceDropout,
    attend,
    join,
    transposed,
)
from polyseme.tasks.nn.network import Network, Tensors

_LEVEL_LOSS_WEIGHT = 0.3


class _Similarity(nn.Module):
    """`w . [x, y, x * y]` for every pair, which starts as their scaled dot product."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.alone = nn.Linear(dim, 2, bias=False)
        self.product = nn.Parameter(torch.full((dim,), dim**-0.5))

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        left, right = self.alone.weight.to(x.dtype).unbind()
        scores: Tensor = x @ transposed(left + y * self.product.to(x.dtype)) + (y @ right)[:, None]
        return scores


class Bidaf(Network):
    """A piece is a paragraph and any number of questions, which share its encoding.

    Args:
        longest: the most tokens in an answer. Only decoding uses it.
        marks_shared: tell it which words the question has too, which takes much data to learn.
    """

    feature_signature: ClassVar[Signature] = {
        "paragraphs": (np.int64, "pairs"),
        "questions": (np.int64, "pairs"),
        "shared": (np.bool_, "pairs", 2, "context_time", "question_time"),
    }

    def __init__(
        self,
        labels: Sequence[str],
        input_dim: int,
        output_dim: int,
        dropout: float,
        *,
        hidden_dim: int,
        longest: int,
        marks_shared: bool,
    ) -> None:
        super().__init__()
        self._marks_shared = marks_shared
        width = 2 * hidden_dim
        encoded = width + output_dim
        self.dropout = SequenceDropout(dropout)
        self.encoder = PaddedBiLstm(input_dim, hidden_dim)
        self.across = _Similarity(encoded)
        self.sameness = nn.Parameter(torch.ones(()))
        self.salience = nn.Linear(encoded, 1)
        self.merge = nn.Linear(4 * encoded + 2 * marks_shared, width)
        self.asked = nn.Linear(encoded, 3 * width)
        self.reader = PaddedBiLstm(width, hidden_dim)
        self.within = _Similarity(width)
        self.residual = nn.Linear(3 * width, width)
        self.starts, self.ends = (
            PaddedBiLstm(width, hidden_dim),
            PaddedBiLstm(2 * width, hidden_dim),
        )

    def forward(self, texts: Sequence[EncodedText], given: Tensors) -> Tensor:
        """(n_pairs, start or end, time) logits, which are -inf at padding."""
        owners, rows, same = given["paragraphs"], given["questions"], given["shared"]
        x, question = (
            join(self.dropout(self.encoder(vectors, mask)), at_output)
            for vectors, mask, at_output in (texts[0], texts[1].rows(rows))
        )
        x, mask, asks = x.index_select(0, owners), texts[0].mask[owners], texts[1].mask[rows]

        scores, marks = self.across(x, question), None
        if self._marks_shared:
            scores = scores + same[:, 1].to(scores.dtype) * self.sameness.to(scores.dtype)
            marks = SHARED_WORD_SCALE * transposed(same.any(dim=3))
        aligned = attend(scores, question, asks)
        focus = attend(scores.masked_fill(~asks[:, None], -torch.inf).amax(dim=2)[:, None], x, mask)
        summary = attend(transposed(self.salience(question)), question, asks)
        bias, for_start, for_end = self.asked(summary).chunk(3, dim=2)
        x = (self.merge(join(x, aligned, x * aligned, x * focus, marks)) + bias).relu()

        read = self.reader(self.dropout(x), mask)
        # A word can attend to itself only where it stands alone.
        steps = torch.arange(mask.shape[1], device=mask.device)
        itself = steps == steps[:, None]
        others = attend(self.within(read, read).masked_fill(itself, -1e4), read, mask)
        x = self.dropout(x + self.residual(join(read, others, read * others)).relu())
        starts = self.starts(x, mask)
        ends = self.ends(join(x, starts), mask)
        logits = torch.cat(
            [for_start @ transposed(starts), for_end @ transposed(ends)], dim=1
        ).float()
        return logits.masked_fill(~mask[:, None], -torch.inf)

    def loss(
        self, texts: Sequence[EncodedText], given: Tensors, pieces: Sequence[Example]
    ) -> Tensor:
        """The second term, a binary loss for each token, makes the windows' logits comparable."""
        truths = [(start, stop - 1) for piece in pieces for start, stop in piece.target]
        logits = self(texts, given)[: len(truths)]
        right = logits.gather(2, torch.tensor(truths, device=logits.device)[..., None])[..., 0]
        level = nn.functional.softplus(logits).sum() - right.sum()
        total: Tensor = (logits.logsumexp(dim=2) - right).sum() + _LEVEL_LOSS_WEIGHT * level
        return total

    def first_pass(self, texts: Sequence[EncodedText], given: Tensors) -> Tensors:
        return {"logits": self(texts, given)}
