"""Bidirectional attention with a residual self-attention block (Clark and Gardner 2018)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from polyseme.tasks.common.batches import shared_words
from polyseme.tasks.common.example import Example
from polyseme.tasks.nn.inputs import Encoded
from polyseme.tasks.nn.layers import (
    SHARED_WORD_SCALE,
    BiLstm,
    SequenceDropout,
    attend,
    expand_rows,
    join,
)
from polyseme.tasks.nn.network import Network, to_numpy

_LEVEL_LOSS_WEIGHT = 0.3


class _Similarity(nn.Module):
    """`w . [x, y, x * y]` for every pair, which starts as their scaled dot product."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.alone = nn.Linear(dim, 2, bias=False)
        self.product = nn.Parameter(torch.full((dim,), dim**-0.5))

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        left, right = self.alone.weight.to(x.dtype)
        scores: Tensor = x @ (left + y * self.product.to(x.dtype)).mT + (y @ right)[:, None]
        return scores


class Bidaf(Network):
    """A piece is a paragraph and any number of questions, which share its encoding.

    Args:
        longest: the most tokens in an answer. Only decoding uses it.
        marks_shared: tell it which words the question has too, which takes much data to learn.
    """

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
        self.encoder = BiLstm(input_dim, hidden_dim)
        self.across = _Similarity(encoded)
        self.sameness = nn.Parameter(torch.ones(()))
        self.salience = nn.Linear(encoded, 1)
        self.merge = nn.Linear(4 * encoded + 2 * marks_shared, width)
        self.asked = nn.Linear(encoded, 3 * width)
        self.reader = BiLstm(width, hidden_dim)
        self.within = _Similarity(width)
        self.residual = nn.Linear(3 * width, width)
        self.starts, self.ends = BiLstm(width, hidden_dim), BiLstm(2 * width, hidden_dim)

    def forward(self, texts: Sequence[Encoded], pieces: Sequence[Example]) -> Tensor:
        """(n_questions, start or end, time) logits, which are -inf at padding."""
        counts = [len(piece.texts) - 1 for piece in pieces]
        owners, rows = expand_rows(counts, texts[0].mask.device)
        x, question = (
            join(self.dropout(self.encoder(vectors, mask)), at_output)
            for vectors, mask, at_output in (texts[0], texts[1].rows(rows))
        )
        x, mask, asks = x.index_select(0, owners), texts[0].mask[owners], texts[1].mask[rows]

        scores, marks = self.across(x, question), None
        if self._marks_shared:
            pairs = [(piece.texts[0], asked) for piece in pieces for asked in piece.texts[1:]]
            same = torch.from_numpy(shared_words(pairs)).to(rows.device)[rows]
            scores = scores + same[:, 1] * self.sameness.to(scores.dtype)
            marks = SHARED_WORD_SCALE * same.any(dim=3).mT
        aligned = attend(scores, question, asks)
        focus = attend(scores.masked_fill(~asks[:, None], -torch.inf).amax(dim=2)[:, None], x, mask)
        summary = attend(self.salience(question).mT, question, asks)
        bias, for_start, for_end = self.asked(summary).chunk(3, dim=2)
        x = (self.merge(join(x, aligned, x * aligned, x * focus, marks)) + bias).relu()

        read = self.reader(self.dropout(x), mask)
        # A word can attend to itself only where it stands alone.
        itself = torch.eye(mask.shape[1], dtype=torch.bool, device=mask.device)
        others = attend(self.within(read, read).masked_fill(itself, -1e4), read, mask)
        x = self.dropout(x + self.residual(join(read, others, read * others)).relu())
        starts = self.starts(x, mask)
        ends = self.ends(join(x, starts), mask)
        logits = torch.cat([for_start @ starts.mT, for_end @ ends.mT], dim=1).float()
        return logits.masked_fill(~mask[:, None], -torch.inf)[: sum(counts)]

    def loss(self, texts: Sequence[Encoded], pieces: Sequence[Example]) -> Tensor:
        """The second term, a binary loss for each token, makes the windows' logits comparable."""
        logits = self(texts, pieces)
        truths = [(start, stop - 1) for piece in pieces for start, stop in piece.target]
        right = logits.gather(2, torch.tensor(truths, device=logits.device)[..., None])[..., 0]
        level = nn.functional.softplus(logits).sum() - right.sum()
        total: Tensor = (logits.logsumexp(dim=2) - right).sum() + _LEVEL_LOSS_WEIGHT * level
        return total

    def score_batch(self, texts: Sequence[Encoded], pieces: Sequence[Example]) -> Any:
        return to_numpy(self(texts, pieces))
