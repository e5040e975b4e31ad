"""ESIM (Chen et al. 2017)."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from torch import Tensor, nn

from polyseme.tasks.common.batches import Signature
from polyseme.tasks.nn.inputs import EncodedText
from polyseme.tasks.nn.layers import (
    SHARED_WORD_SCALE,
    PaddedBiLstm,
    SequenceDropout,
    attend,
    compare,
    join,
    max_pool,
    mean_pool,
    transposed,
)
from polyseme.tasks.nn.network import ClassifierNetwork, Tensors


class Esim(ClassifierNetwork):
    """`marks_shared` tells it which words the other text has, which takes much data to learn."""

    feature_signature: ClassVar[Signature] = {
        "shared": (np.bool_, "premise_batch", 2, "premise_time", "hypothesis_time")
    }

    def __init__(
        self,
        labels: Sequence[str],
        input_dim: int,
        output_dim: int,
        dropout: float,
        *,
        hidden_dim: int,
        marks_shared: bool,
    ) -> None:
        super().__init__(labels)
        self._marks_shared = marks_shared
        self.encoder = PaddedBiLstm(input_dim + 2 * marks_shared, hidden_dim)
        width = 2 * hidden_dim + output_dim
        self.project = nn.Sequential(
            nn.Linear(4 * width, hidden_dim), nn.ReLU(), SequenceDropout(dropout)
        )
        self.composer = PaddedBiLstm(hidden_dim, hidden_dim)
        self.output = nn.Sequential(
            *(nn.Dropout(dropout), nn.Linear(8 * hidden_dim, hidden_dim), nn.ReLU()),
            *(nn.Dropout(dropout), nn.Linear(hidden_dim, len(labels))),
        )

    def forward(self, texts: Sequence[EncodedText], given: Tensors) -> Tensor:
        encoded, marks = [], list[Tensor | None]([None, None])
        if self._marks_shared:  # (batch, time, 2): whether the other text has the word, or its stem
            marks = [SHARED_WORD_SCALE * transposed(given["shared"].any(dim=at)) for at in (3, 2)]
        for (vectors, mask, at_output), own in zip(texts, marks, strict=True):
            encoded.append(join(self.encoder(join(vectors, own), mask), at_output))
        scores = encoded[0] @ transposed(encoded[1])
        pooled = []
        for side, (x, text) in enumerate(zip(encoded, texts, strict=True)):
            own_scores = transposed(scores) if side else scores
            aligned = attend(own_scores, encoded[1 - side], texts[1 - side].mask)
            x = self.composer(self.project(join(x, aligned, *compare(x, aligned))), text.mask)
            pooled += [mean_pool(x, text.mask), max_pool(x, text.mask)]
        logits: Tensor = self.output(join(*pooled))
        return logits
