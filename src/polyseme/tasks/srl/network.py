"""A deep highway LSTM of alternating directions that tags each predicate's roles (He et al. 2017).

The highway's gate reads a layer's input and output and stands outside the recurrence, so that the
layer can be PyTorch's fused kernel.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from polyseme.metrics.spans import tags_of
from polyseme.tasks.common.example import Example
from polyseme.tasks.nn.inputs import Encoded
from polyseme.tasks.nn.layers import BiLstm, Lstm, SequenceDropout, expand_rows, join, reverser
from polyseme.tasks.nn.network import Network, to_numpy
from polyseme.tasks.srl.decoding import role_tags

_FARTHEST = 12  # tokens from the predicate that its indicator tells apart
_MOST_TOKENS = 8192  # that are tagged at once when predicting
_USUAL_TOKENS = (
    64  # in an instance's frames: dividing by it gives a token's loss, as lambda expects
)


class _Layer(nn.Module):
    def __init__(self, dim: int, dropout: float) -> None:
        super().__init__()
        self.lstm = Lstm(dim, dim)
        self.gate = nn.Linear(2 * dim, dim)
        self.dropout = SequenceDropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        read = self.dropout(self.lstm.read(x)).to(x.dtype)
        return x.lerp(read, self.gate(join(x, read)).sigmoid())


class RoleTagger(Network):
    """A biLSTM reads a sentence once and finds its predicates. The stack reads it for each."""

    def __init__(
        self,
        labels: Sequence[str],
        input_dim: int,
        output_dim: int,
        dropout: float,
        *,
        hidden_dim: int,
        n_pairs: int,
    ) -> None:
        super().__init__()
        self._tags = role_tags(labels)
        self._ids = {tag: number for number, tag in enumerate(self._tags)}
        self.dropout = SequenceDropout(dropout)
        self.context = BiLstm(input_dim, hidden_dim)
        self.finder = nn.Linear(2 * hidden_dim + output_dim, 1)
        self.as_word = nn.Linear(2 * hidden_dim + input_dim, hidden_dim)
        self.as_predicate = nn.Linear(2 * hidden_dim, hidden_dim)
        self.indicator = nn.Embedding(2 * _FARTHEST + 1, hidden_dim)
        nn.init.normal_(self.indicator.weight, std=0.5)
        self.layers = nn.ModuleList(_Layer(hidden_dim, dropout) for _ in range(2 * n_pairs))
        self.output = nn.Linear(hidden_dim + output_dim, len(self._tags))

    def _read(self, text: Encoded) -> tuple[Tensor, Tensor, Tensor]:
        """For each token: its context, the stack's input, and the logit of being a predicate."""
        context = self.dropout(self.context(text.vectors, text.mask))
        finding = self.finder(join(context, text.at_output))[..., 0].float()
        return context, self.as_word(join(context, text.vectors)), finding

    def _logits(
        self, text: Encoded, context: Tensor, words: Tensor, predicates: Sequence[Sequence[int]]
    ) -> Tensor:
        """(n_predicates, time, n_tags), from the predicates of each sentence."""
        owners, rows = expand_rows(list(map(len, predicates)), words.device)
        places = torch.tensor([at for own in predicates for at in own], device=words.device)
        at, mask = places[rows], text.mask[owners]
        offsets = torch.arange(mask.shape[1], device=at.device) - at[:, None]
        indicator = self.indicator(offsets.clamp(-_FARTHEST, _FARTHEST) + _FARTHEST)
        x = words.index_select(0, owners) + indicator.to(words.dtype)
        x = x + self.as_predicate(context[owners, at])[:, None]
        reverse = reverser(mask)
        for layer in self.layers:
            x = reverse(layer(x))
        elmo = None if text.at_output is None else text.at_output.index_select(0, owners)
        logits: Tensor = self.output(join(x, elmo))[: len(places)]
        return logits.float()

    def loss(self, texts: Sequence[Encoded], pieces: Sequence[Example]) -> Tensor:
        """A target is some of a sentence's frames, and all its predicates."""
        (text,) = texts
        context, words, finding = self._read(text)
        is_predicate = torch.zeros(text.mask.shape)
        tags = []
        for row, piece in enumerate(pieces):
            frames, predicates = piece.target
            is_predicate[row, predicates] = 1
            n_words, n_steps = len(piece.texts[0].words), text.mask.shape[1]
            for frame in frames:
                own = [self._ids[tag] for tag in tags_of(frame.spans, n_words)]
                tags.append(own + [-1] * (n_steps - n_words))
        total = nn.functional.binary_cross_entropy_with_logits(
            finding, is_predicate.to(finding.device), text.mask.float(), reduction="sum"
        )
        if tags:
            places = [[frame.predicate for frame in piece.target[0]] for piece in pieces]
            logits = self._logits(text, context, words, places).flatten(0, 1)
            truths = torch.tensor(tags, device=logits.device).flatten()
            total = total + nn.functional.cross_entropy(
                logits, truths, ignore_index=-1, reduction="sum"
            )
        return total / _USUAL_TOKENS

    def score_batch(self, texts: Sequence[Encoded], pieces: Sequence[Example]) -> Any:
        """Groups of predicates, each as (row, token), with their (n, time, n_tags) logits.

        A piece's target is its predicates, or None if they are to be found.
        """
        (text,) = texts
        context, words, finding = self._read(text)
        is_found = ((finding > 0) & text.mask).cpu().numpy()
        wanted = [
            (row, at)
            for row, piece in enumerate(pieces)
            for at in (
                is_found[row].nonzero()[0].tolist() if piece.target is None else piece.target
            )
        ]
        scores = []
        n_at_once = max(_MOST_TOKENS // text.mask.shape[1], 1)
        for start in range(0, len(wanted), n_at_once):
            some = wanted[start : start + n_at_once]
            predicates: list[list[int]] = [[] for _ in pieces]
            for row, at in some:
                predicates[row].append(at)
            scores.append((some, to_numpy(self._logits(text, context, words, predicates))))
        return scores
