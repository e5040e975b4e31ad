"""A character CNN, biLSTMs and a CRF over BIOUL tags (Peters et al. 2017)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from polyseme.metrics.spans import tags_of
from polyseme.tasks.common.example import Example
from polyseme.tasks.ner.crf import Crf
from polyseme.tasks.ner.decoding import bioul_tags, follows_in_bioul
from polyseme.tasks.nn.inputs import Encoded
from polyseme.tasks.nn.layers import BiLstm, SequenceDropout, join
from polyseme.tasks.nn.network import Network, to_numpy


class Tagger(Network):
    def __init__(
        self,
        labels: Sequence[str],
        input_dim: int,
        output_dim: int,
        dropout: float,
        *,
        hidden_dims: Sequence[int],
    ) -> None:
        super().__init__()
        self._tags = bioul_tags(labels)
        self._ids = {tag: number for number, tag in enumerate(self._tags)}
        widths = [input_dim, *(2 * dim for dim in hidden_dims)]
        self.lstms = nn.ModuleList(map(BiLstm, widths, hidden_dims))
        self.dropout = SequenceDropout(dropout)
        self.output = nn.Linear(widths[-1] + output_dim, len(self._tags))
        self.crf = Crf(self._tags, follows_in_bioul)

    def _emissions(self, text: Encoded) -> Tensor:
        x = text.vectors
        for lstm in self.lstms:
            x = self.dropout(lstm(x, text.mask))
        emissions: Tensor = self.output(join(x, text.at_output))
        return emissions

    def loss(self, texts: Sequence[Encoded], pieces: Sequence[Example]) -> Tensor:
        (text,) = texts
        rows = (tags_of(piece.target, text.mask.shape[1], bioul=True) for piece in pieces)
        tags = torch.tensor([[self._ids[tag] for tag in row] for row in rows])
        return self.crf.loss(self._emissions(text), tags.to(text.mask.device), text.mask).sum()

    def score_batch(self, texts: Sequence[Encoded], pieces: Sequence[Example]) -> Any:
        return to_numpy(self._emissions(texts[0])), to_numpy(self.crf.moves())
