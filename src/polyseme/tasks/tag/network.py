"""A character CNN, biLSTMs and a CRF (Peters et al. 2017)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from polyseme.tasks.common.example import Example
from polyseme.tasks.nn.inputs import EncodedText
from polyseme.tasks.nn.layers import PaddedBiLstm, SequenceDropout, join
from polyseme.tasks.nn.network import Network, Tensors
from polyseme.tasks.tag.crf import Crf


class Tagger(Network):
    """Its tags are the labels, in any order. A subclass can replace the three static methods."""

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
        tags = self.tag_set(labels)
        self._ids = {tag: number for number, tag in enumerate(tags)}
        widths = [input_dim, *(2 * dim for dim in hidden_dims)]
        self.lstms = nn.ModuleList(map(PaddedBiLstm, widths, hidden_dims))
        self.dropout = SequenceDropout(dropout)
        self.output = nn.Linear(widths[-1] + output_dim, len(tags))
        self.crf = Crf(tags, self.may_follow)

    @staticmethod
    def tag_set(labels: Sequence[str]) -> list[str]:
        return list(labels)

    @staticmethod
    def may_follow(before: str, after: str) -> bool:
        return True

    @staticmethod
    def true_tags(instance: Example) -> list[str]:
        return list(instance.target)

    def first_pass(self, texts: Sequence[EncodedText], given: Tensors) -> Tensors:
        ((x, mask, at_output),) = texts
        for lstm in self.lstms:
            x = self.dropout(lstm(x, mask))
        return {"emissions": self.output(join(x, at_output)), "transitions": self.crf.moves()}

    def loss(
        self, texts: Sequence[EncodedText], given: Tensors, pieces: Sequence[Example]
    ) -> Tensor:
        mask = texts[0].mask
        ids = [self._ids[tag] for piece in pieces for tag in self.true_tags(piece)]
        tags = torch.zeros_like(mask, dtype=torch.long)
        tags[mask] = torch.tensor(ids, device=mask.device)
        return self.crf.loss(self.first_pass(texts, given)["emissions"], tags, mask).sum()
