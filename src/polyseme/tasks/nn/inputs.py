"""A task model's token vectors: its own words and characters, and mixes of the biLM's layers."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from polyseme.nn import ScalarMix
from polyseme.tasks.common.config import PLACES, ElmoConfig, InputShape
from polyseme.tasks.common.vocabulary import UNKNOWN, TaskVocabulary
from polyseme.tasks.nn.layers import SequenceDropout, join

_FILTER_WIDTH = 3
# How often training hides a word, so that the model learns what to do with new ones.
_RARE_WORD_DROPOUT, _WORD_DROPOUT = 0.5, 0.05


class EncodedText(NamedTuple):
    vectors: Tensor  # (batch, time, input_dim)
    mask: Tensor  # (batch, time), True at real tokens
    at_output: Tensor | None  # (batch, time, output_dim), to join the RNN's output

    def rows(self, numbers: Tensor) -> "EncodedText":
        at_output = None if self.at_output is None else self.at_output.index_select(0, numbers)
        return EncodedText(self.vectors.index_select(0, numbers), self.mask[numbers], at_output)


class InputLayer(nn.Module):
    """The layers below a task's own network.

    Args:
        fixed: (1 + n_words, word_dim) pretrained vectors. The model learns a correction to each.
    """

    fixed: Tensor | None

    def __init__(
        self,
        vocabulary: TaskVocabulary,
        shape: InputShape,
        elmo: ElmoConfig | None,
        *,
        dropout: float,
        fixed: Tensor | None,
    ) -> None:
        super().__init__()
        self._vocabulary, self._elmo = vocabulary, elmo
        self.register_buffer("fixed", fixed, persistent=False)  # or every checkpoint would have it
        self.words = nn.Embedding(1 + vocabulary.n_learnt, shape.word_dim)
        nn.init.normal_(self.words.weight, std=0.1 if fixed is None else 0.0)
        self.spelling = _CharacterCnn(vocabulary, shape) if shape.n_filters else None
        self.dropout = SequenceDropout(dropout)
        self.elmo_dropout = SequenceDropout(elmo.dropout if elmo else 0)
        places = PLACES[elmo.at] if elmo else ()
        self.mixes = nn.ModuleDict(
            {at: ScalarMix(elmo.n_layers, layer_norm=elmo.layer_norm) for at in places if elmo}
        )
        widths = {place: elmo.dim for place in places if elmo}
        self.input_dim = shape.word_dim + shape.n_filters + widths.get("input", 0)
        self.output_dim = widths.get("output", 0)

    def forward(
        self,
        mask: Tensor,
        codes: Tensor,
        word_ids: Tensor,
        character_ids: Tensor | None = None,
        layers: Tensor | None = None,
    ) -> EncodedText:
        """`text_signature` describes the arguments."""
        own = [self._word_vectors(word_ids[codes])]
        if self.spelling:
            own.append(nn.functional.embedding(codes, self.spelling(character_ids)))
        mixes = {at: self.elmo_dropout(mix(layers, mask)) for at, mix in self.mixes.items()}
        vectors = join(self.dropout(join(*own)), mixes.get("input"))
        return EncodedText(vectors, mask, mixes.get("output"))

    def _word_vectors(self, ids: Tensor) -> Tensor:
        vocabulary = self._vocabulary
        is_known = ids <= vocabulary.n_learnt
        if self.training:
            rates = torch.where(ids > vocabulary.n_common, _RARE_WORD_DROPOUT, _WORD_DROPOUT)
            is_known &= torch.rand(ids.shape, device=ids.device) >= rates
        learnt: Tensor = self.words(ids.where(is_known, UNKNOWN))
        return learnt if self.fixed is None else learnt + self.fixed[ids].to(learnt.dtype)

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


class _CharacterCnn(nn.Module):
    """A convolution over a word's characters, and each filter's best window."""

    def __init__(self, vocabulary: TaskVocabulary, shape: InputShape) -> None:
        super().__init__()
        self.characters = nn.Embedding(len(vocabulary.characters) + 2, shape.character_dim)
        self.filters = nn.Linear(_FILTER_WIDTH * shape.character_dim, shape.n_filters)

    def forward(self, ids: Tensor) -> Tensor:
        windows = ids.unfold(1, _FILTER_WIDTH, 1)
        responses: Tensor = self.filters(self.characters(windows).flatten(2))
        return responses.max(dim=1).values.relu()
