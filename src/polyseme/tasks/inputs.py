"""A task model's token vectors: its own words and characters, and mixes of the biLM's layers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from polyseme.nn import ScalarMix
from polyseme.tasks.layers import SequenceDropout, join, rounded_up
from polyseme.tasks.vocabulary import UNKNOWN, Vocabulary, word_key

PLACES = {"input": ("input",), "output": ("output",), "both": ("input", "output")}

_MOST_CHARACTERS = 20  # of a word: half from each end
_FILTER_WIDTH = 3
# How often training hides a word, so that the model learns what to do with new ones.
_HIDES_RARE, _HIDES_COMMON = 0.5, 0.05


@dataclass(frozen=True, kw_only=True)
class InputShape:
    word_dim: int
    character_dim: int = 0
    n_filters: int = 0


@dataclass(frozen=True, kw_only=True)
class ElmoUse:
    """How the biLM's layers join the model."""

    n_layers: int  # that are mixed
    dim: int
    at: str
    layer_norm: bool
    dropout: float
    penalty: float


class Encoded(NamedTuple):
    vectors: Tensor  # (batch, time, input_dim)
    mask: Tensor  # (batch, time), True at real tokens
    at_output: Tensor | None  # (batch, time, output_dim), to join the RNN's output

    def rows(self, numbers: Tensor) -> "Encoded":
        at_output = None if self.at_output is None else self.at_output.index_select(0, numbers)
        return Encoded(self.vectors.index_select(0, numbers), self.mask[numbers], at_output)


class Inputs(nn.Module):
    """Args:
    fixed: (1 + n_words, word_dim) vectors from a file. They stay, and learnt ones are added.
    """

    fixed: Tensor | None

    def __init__(
        self,
        vocabulary: Vocabulary,
        shape: InputShape,
        elmo: ElmoUse | None,
        *,
        dropout: float,
        fixed: Tensor | None,
    ) -> None:
        super().__init__()
        self._vocabulary, self._elmo = vocabulary, elmo
        self.register_buffer("fixed", fixed, persistent=False)  # or every checkpoint would have it
        self.words = nn.Embedding(1 + vocabulary.n_learnt, shape.word_dim)
        nn.init.normal_(self.words.weight, std=0.1 if fixed is None else 0.0)
        self.spelling = _Spelling(vocabulary, shape) if shape.n_filters else None
        self.dropout = SequenceDropout(dropout)
        self.elmo_dropout = SequenceDropout(elmo.dropout if elmo else 0)
        places = PLACES[elmo.at] if elmo else ()
        self.mixes = nn.ModuleDict(
            {at: ScalarMix(elmo.n_layers, layer_norm=elmo.layer_norm) for at in places if elmo}
        )
        widths = {place: elmo.dim for place in places if elmo}
        self.input_dim = shape.word_dim + shape.n_filters + widths.get("input", 0)
        self.output_dim = widths.get("output", 0)

    def forward(self, sentences: Sequence[Sequence[str]], layers: Sequence[Tensor]) -> Encoded:
        """`layers` has each sentence's (n_layers, n_tokens, dim), or nothing without a biLM."""
        device = self.words.weight.device
        lengths = torch.tensor(list(map(len, sentences)))
        mask = torch.arange(rounded_up(int(lengths.max()))) < lengths[:, None]
        distinct: dict[str, int] = {}
        codes = torch.zeros(mask.shape, dtype=torch.long)
        codes[mask] = torch.tensor(
            [distinct.setdefault(word, len(distinct)) for words in sentences for word in words]
        )
        codes, mask = codes.to(device), mask.to(device)
        own = [self._word_vectors(list(distinct), codes)]
        if self.spelling:
            own.append(nn.functional.embedding(codes, self.spelling(list(distinct))))

        mixes = {}
        if layers:
            padded = layers[0].new_zeros(len(layers[0]), *mask.shape, layers[0].shape[2])
            for row, vectors in enumerate(layers):
                padded[:, row, : vectors.shape[1]] = vectors
            padded = padded.to(device)
            mixes = {at: self.elmo_dropout(mix(padded, mask)) for at, mix in self.mixes.items()}
        return Encoded(
            join(self.dropout(join(*own)), mixes.get("input")), mask, mixes.get("output")
        )

    def _word_vectors(self, words: Sequence[str], codes: Tensor) -> Tensor:
        vocabulary = self._vocabulary
        found = [vocabulary.word_ids.get(word_key(word), UNKNOWN) for word in words]
        ids = torch.tensor(found, device=codes.device)[codes]
        is_known = ids <= vocabulary.n_learnt
        if self.training:
            risks = torch.where(ids > vocabulary.n_common, _HIDES_RARE, _HIDES_COMMON)
            is_known &= torch.rand(ids.shape, device=ids.device) >= risks
        learnt: Tensor = self.words(ids.where(is_known, UNKNOWN))
        return learnt if self.fixed is None else learnt + self.fixed[ids]

    def penalty(self) -> Tensor | float:
        """The paper's lambda term."""
        mixes = (mix for mix in self.mixes.values() if isinstance(mix, ScalarMix))
        return sum(mix.penalty(self._elmo.penalty) for mix in mixes) if self._elmo else 0.0

    def learnt_mixes(self) -> dict[str, dict[str, list[float] | float]]:
        return {
            place: {"weights": mix.weights.tolist(), "gamma": mix.gamma.item()}
            for place, mix in self.mixes.items()
            if isinstance(mix, ScalarMix)
        }


class _Spelling(nn.Module):
    """A convolution over a word's characters, and each filter's best window."""

    def __init__(self, vocabulary: Vocabulary, shape: InputShape) -> None:
        super().__init__()
        self._ids = vocabulary.character_ids
        self._edge = len(self._ids) + 1  # stands before a word, and fills the rest after it
        self.characters = nn.Embedding(self._edge + 1, shape.character_dim)
        self.filters = nn.Linear(_FILTER_WIDTH * shape.character_dim, shape.n_filters)

    def forward(self, words: Sequence[str]) -> Tensor:
        n_rows, half = rounded_up(len(words)), _MOST_CHARACTERS // 2
        ids = np.full((n_rows, _MOST_CHARACTERS + 2), self._edge)
        for row, word in enumerate(words):
            kept = word if len(word) <= _MOST_CHARACTERS else word[:half] + word[-half:]
            ids[row, 1 : len(kept) + 1] = [self._ids.get(letter, UNKNOWN) for letter in kept]
        windows = torch.from_numpy(ids).to(self.filters.weight.device).unfold(1, _FILTER_WIDTH, 1)
        responses: Tensor = self.filters(self.characters(windows).flatten(2))
        return responses.max(dim=1).values.relu()
