"""A deep highway LSTM of alternating directions that tags each predicate's roles (He et al. 2017).

The highway's gate reads a layer's input and output and stands outside the recurrence, so that the
layer can be PyTorch's fused kernel.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from polyseme.data.annotations.frames import PREDICATE, Frame
from polyseme.metrics.spans import spans_of, tags_of
from polyseme.tasks.example import Example
from polyseme.tasks.inputs import Encoded
from polyseme.tasks.layers import BiLstm, Lstm, SequenceDropout, fan_out, join, reverser
from polyseme.tasks.task import Network

_FARTHEST = 12  # tokens from the predicate that its indicator tells apart
_MOST_TOKENS = 8192  # that are tagged at once when predicting
_USUAL_TOKENS = 64  # in a lesson's frames: this brings its loss near a token's, as lambda expects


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
        roles = [PREDICATE, *labels]
        self._tags = ["O", *(f"{prefix}-{role}" for role in roles for prefix in "BI")]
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
        owners, rows = fan_out(list(map(len, predicates)), words.device)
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

    def predict(self, texts: Sequence[Encoded], pieces: Sequence[Example]) -> list[list[Frame]]:
        """A target is the predicates, or None if they are to be found."""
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
        frames: list[list[Frame]] = [[] for _ in pieces]
        n_at_once = max(_MOST_TOKENS // text.mask.shape[1], 1)
        for start in range(0, len(wanted), n_at_once):
            some = wanted[start : start + n_at_once]
            predicates: list[list[int]] = [[] for _ in pieces]
            for row, at in some:
                predicates[row].append(at)
            scores = self._logits(text, context, words, predicates).cpu().numpy()
            lengths = np.array([len(pieces[row].texts[0].words) for row, _ in some])
            paths = best_paths(scores, lengths, np.array([at for _, at in some]))
            for (row, at), path in zip(some, paths, strict=True):
                frames[row].append(Frame(at, tuple(spans_of(self._tags[tag] for tag in path))))
        return frames


def best_paths(
    scores: NDArray[np.float32], lengths: NDArray[np.intp], predicates: NDArray[np.intp]
) -> list[list[int]]:
    """Viterbi's algorithm, where an I goes on from its own B or I and only the predicate is B-V.

    Args:
        scores: (n_rows, time, n_tags). The tags are O, then B and I of each role, V first.
    """
    n_rows, n_steps, n_tags = scores.shape
    rows, inner = np.arange(n_rows), np.arange(2, n_tags, 2)
    allowed = scores.astype(np.float64)
    allowed[:, :, 1] = allowed[:, 0, inner] = allowed[rows, predicates] = -np.inf
    allowed[rows, predicates, 1] = 0
    best, pointers = allowed[:, 0], np.zeros(scores.shape, dtype=np.intp)
    for step in range(1, n_steps):
        back = pointers[:, step]
        back[:] = best.argmax(axis=1)[:, None]
        back[:, inner] = inner - (best[:, inner - 1] >= best[:, inner])
        onward = np.take_along_axis(best, back, axis=1) + allowed[:, step]
        best = np.where((step < lengths)[:, None], onward, best)
    tags, paths = best.argmax(axis=1), np.empty((n_rows, n_steps), dtype=np.intp)
    for step in reversed(range(n_steps)):
        paths[:, step] = tags
        tags = np.where(step < lengths, pointers[rows, step, tags], tags)
    return [path[:length] for path, length in zip(paths.tolist(), lengths, strict=True)]
