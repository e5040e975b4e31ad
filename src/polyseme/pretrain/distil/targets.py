"""What the student predicts: the teachers' vectors, reduced to their principal components."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from polyseme.checkpoint import Config
from polyseme.pretrain.corpus import Words
from polyseme.pretrain.distil.teacher import Teachers

# Most of a teacher's vector says which word it is, and the student's layer 0 knows that already.
# So the top layer's target loses this share of what the teacher's own embeddings predict of it.
_IDENTITY_REMOVED = 0.5
# The word teacher's mean fills the sentence vector's spare dimensions. It adds the sentence's form
# for classifiers, at a scale that hardly moves a cosine.
_WORD_MEAN_SCALE = 0.25


class Targets(NamedTuple):
    words: Tensor  # (n_words, n_layers, word_dim), with a mean square of 1
    has_target: Tensor  # (n_words,)
    sentences: Tensor  # (n_sentences, dim) unit vectors


class TargetMaps(nn.Module):
    """Its buffers are saved with a checkpoint, so that a resumed run has the same targets."""

    def __init__(self, teachers: Teachers, config: Config) -> None:
        super().__init__()
        self._teachers = teachers
        self._groups = [[0], *layer_groups(teachers.words.n_layers, config.lstm.n_layers)]
        words, _, sentences = self._read([["a"]])
        n_features, self.word_dim = words[0].numel(), min(words.shape[2], config.dim * 3 // 4)
        n_joined = sentences.shape[1] + self.word_dim
        self.word_mean = nn.Buffer(torch.zeros(n_features))
        self.word_axes = nn.Buffer(torch.zeros(config.lstm.n_layers, n_features, self.word_dim))
        self.sentence_mean = nn.Buffer(torch.zeros(n_joined))
        self.sentence_axes = nn.Buffer(torch.zeros(n_joined, config.dim))

    def _read(self, sentences: Sequence[Words]) -> tuple[Tensor, Tensor, Tensor]:
        first, others = self._teachers
        found = first.read(sentences, self._groups)
        pooled = [(found if one is first else one.read(sentences)).sentences for one in others]
        return found.words, found.has_pieces, torch.cat(pooled, dim=1)

    def fit(self, sentences: Sequence[Words]) -> None:
        words, has_pieces, pooled = self._read(sentences)
        sample = words[has_pieces].double()
        # A few of a transformer's dimensions are far larger than the rest, so standardise each.
        mean, spread = sample.mean(dim=0), sample.std(dim=0, correction=0).clamp(min=1e-6)
        scaled, dim = ((sample - mean) / spread).flatten(1), sample.shape[2]
        covariance = scaled.T @ scaled / len(scaled)
        self.word_mean.copy_(mean.flatten())
        for layer, axes in enumerate(self.word_axes, start=1):
            select = torch.zeros_like(covariance[:, :dim])
            select[layer * dim : (layer + 1) * dim].fill_diagonal_(1)
            if layer == len(self.word_axes):
                ridge = covariance[:dim, :dim] + 0.1 * torch.eye(dim).to(covariance)
                select[:dim] = -_IDENTITY_REMOVED * torch.linalg.solve(
                    ridge, covariance[:dim] @ select
                )
            found, variances = principal_axes(select.T @ covariance @ select, self.word_dim)
            axes.copy_(
                select @ found / spread.view(-1, 1) / variances.mean().sqrt().clamp(min=1e-6)
            )

        joined = self._join(self._reduce(words, has_pieces), pooled, sentences).double()
        self.sentence_mean.copy_(joined.mean(dim=0))
        centred = joined - joined.mean(dim=0)
        # Each teacher counts alike, however narrow the cone in which its vectors lie.
        widths = [teacher.sentence_dim for teacher in self._teachers.sentences]
        parts = centred.split([*widths, self.word_dim], dim=1)
        weights = [*[1 / math.sqrt(len(widths))] * len(widths), _WORD_MEAN_SCALE]
        scales = torch.cat(
            [
                (weight / part.square().sum(dim=1).mean().sqrt().clamp(min=1e-6)).expand(
                    part.shape[1]
                )
                for weight, part in zip(weights, parts, strict=True)
            ]
        )
        scaled = centred * scales
        found, _ = principal_axes(scaled.T @ scaled, self.sentence_axes.shape[1])
        self.sentence_axes.copy_(scales[:, None] * found)

    def forward(self, sentences: Sequence[Words]) -> Targets:
        words, has_pieces, pooled = self._read(sentences)
        with torch.autocast(words.device.type, enabled=False):
            reduced = self._reduce(words, has_pieces)
            joined = self._join(reduced, pooled, sentences) - self.sentence_mean
            vectors = nn.functional.normalize(joined @ self.sentence_axes, dim=1)
        return Targets(reduced.half(), has_pieces, vectors)

    def _reduce(self, words: Tensor, has_pieces: Tensor) -> Tensor:
        centred = (words.flatten(1) - self.word_mean) * has_pieces[:, None]
        return (centred @ self.word_axes).transpose(0, 1)

    def _join(self, reduced: Tensor, pooled: Tensor, sentences: Sequence[Words]) -> Tensor:
        lengths = torch.tensor(list(map(len, sentences)), device=pooled.device)
        means = torch.segment_reduce(reduced[:, -1].contiguous(), "mean", lengths=lengths)
        return torch.cat([pooled, nn.functional.normalize(means, dim=1)], dim=1)


def layer_groups(n_teacher_layers: int, n_layers: int) -> list[list[int]]:
    """The teacher's layers for each LSTM layer: its upper two thirds, divided evenly."""
    edges = [round(n_teacher_layers * (1 + 2 * at / n_layers) / 3) for at in range(n_layers + 1)]
    return [
        list(range(min(low + 1, max(high, 1)), max(high, 1) + 1)) for low, high in pairwise(edges)
    ]


def principal_axes(covariance: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """(dim, width) axes and their variances, largest first. Past `dim`, they are zeros."""
    variances, axes = (part.flip(-1)[..., :width] for part in torch.linalg.eigh(covariance))
    spare = (0, width - len(variances))
    return nn.functional.pad(axes, spare), nn.functional.pad(variances.clamp(min=0), spare)
