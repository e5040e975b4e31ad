"""Bidirectional attention with a residual self-attention block (Clark and Gardner 2018)."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from polyseme.tasks.example import Example, Text
from polyseme.tasks.inputs import Encoded
from polyseme.tasks.layers import (
    MARK,
    STEM,
    BiLstm,
    SequenceDropout,
    attend,
    fan_out,
    join,
    possible_spans,
)
from polyseme.tasks.task import Network

_LEVELLING = 0.3


class BestSpan(NamedTuple):
    """Of one window. The logits of a paragraph's windows are compared with each other."""

    logit: float
    log_totals: tuple[float, float]  # of all the starts and all the ends
    start: int  # in characters
    end: int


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
        longest: tokens in an answer.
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
        self._longest, self._marks_shared = longest, marks_shared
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
        owners, rows = fan_out(counts, texts[0].mask.device)
        x, question = (
            join(self.dropout(self.encoder(vectors, mask)), at_output)
            for vectors, mask, at_output in (texts[0], texts[1].rows(rows))
        )
        x, mask, asks = x.index_select(0, owners), texts[0].mask[owners], texts[1].mask[rows]

        scores, marks = self.across(x, question), None
        if self._marks_shared:
            same = _same_words(pieces, texts, owners, rows)
            scores = scores + same[:, 1] * self.sameness.to(scores.dtype)
            marks = MARK * same.any(dim=3).mT
        aligned = attend(scores, question, asks)
        focus = attend(scores.masked_fill(~asks[:, None], -torch.inf).amax(dim=2)[:, None], x, mask)
        gist = attend(self.salience(question).mT, question, asks)
        bias, for_start, for_end = self.asked(gist).chunk(3, dim=2)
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
        """The second term gives the logits a level that holds from one window to another."""
        logits = self(texts, pieces)
        truths = [(start, stop - 1) for piece in pieces for start, stop in piece.target]
        right = logits.gather(2, torch.tensor(truths, device=logits.device)[..., None])[..., 0]
        level = nn.functional.softplus(logits).sum() - right.sum()
        total: Tensor = (logits.logsumexp(dim=2) - right).sum() + _LEVELLING * level
        return total

    def predict(self, texts: Sequence[Encoded], pieces: Sequence[Example]) -> list[BestSpan]:
        logits = self(texts, pieces)
        table = logits[:, 0, :, None] + logits[:, 1, None, :]
        table.masked_fill_(~possible_spans(texts[0].mask, self._longest), -torch.inf)
        best, places = (found.tolist() for found in table.flatten(1).max(dim=1))
        totals, found = logits.logsumexp(dim=2).tolist(), []
        for piece, logit, total, place in zip(pieces, best, totals, places, strict=True):
            first, last = divmod(place, logits.shape[2])
            found.append(BestSpan(logit, tuple(total), *piece.texts[0].characters(first, last + 1)))
        return found


def _same_words(
    pieces: Sequence[Example], texts: Sequence[Encoded], owners: Tensor, rows: Tensor
) -> Tensor:
    """(n_questions, word or stem, time, question's time): which pairs are the same."""
    codes: dict[str, int] = {}

    def coded(side: Sequence[Text], mask: Tensor, padding: int) -> Tensor:
        words = [word.lower() for text in side for word in text.words]
        found = [codes.setdefault(form, len(codes)) for w in words for form in (w, w[:STEM])]
        padded = torch.full((*mask.shape, 2), padding, device=mask.device)
        padded[mask] = torch.tensor(found, device=mask.device).view(-1, 2)
        return padded.mT

    paragraphs = coded([piece.texts[0] for piece in pieces], texts[0].mask, -1)
    questions = coded([text for piece in pieces for text in piece.texts[1:]], texts[1].mask, -2)
    return paragraphs[owners, :, :, None] == questions[rows, :, None, :]
