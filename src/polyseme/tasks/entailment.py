"""Entailment, or any label of two texts: ESIM (Chen et al. 2017)."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn

from polyseme.tasks.example import Example
from polyseme.tasks.inputs import Encoded, InputShape
from polyseme.tasks.labelling import Labeller, Labelling
from polyseme.tasks.layers import (
    MARK,
    STEM,
    BiLstm,
    SequenceDropout,
    attend,
    compare,
    join,
    max_pool,
    mean_pool,
)
from polyseme.tasks.task import Size


class Esim(Labeller):
    """Args:
    marks_shared: tell it which words the other text has too, which takes much data to learn.
    """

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
        self.encoder = BiLstm(input_dim + 2 * marks_shared, hidden_dim)
        width = 2 * hidden_dim + output_dim
        self.project = nn.Sequential(
            nn.Linear(4 * width, hidden_dim), nn.ReLU(), SequenceDropout(dropout)
        )
        self.composer = BiLstm(hidden_dim, hidden_dim)
        self.output = nn.Sequential(
            *(nn.Dropout(dropout), nn.Linear(8 * hidden_dim, hidden_dim), nn.ReLU()),
            *(nn.Dropout(dropout), nn.Linear(hidden_dim, len(labels))),
        )

    def forward(self, texts: Sequence[Encoded], pieces: Sequence[Example]) -> Tensor:
        encoded = []
        for side, (vectors, mask, at_output) in enumerate(texts):
            marks = _shared(pieces, side, mask) if self._marks_shared else None
            encoded.append(join(self.encoder(join(vectors, marks), mask), at_output))
        scores = encoded[0] @ encoded[1].mT
        pooled = []
        for side, (x, text) in enumerate(zip(encoded, texts, strict=True)):
            aligned = attend(scores.mT if side else scores, encoded[1 - side], texts[1 - side].mask)
            x = self.composer(self.project(join(x, aligned, *compare(x, aligned))), text.mask)
            pooled += [mean_pool(x, text.mask), max_pool(x, text.mask)]
        logits: Tensor = self.output(join(*pooled))
        return logits


def _shared(pieces: Sequence[Example], side: int, mask: Tensor) -> Tensor:
    """(batch, time, 2): whether the other text has each word, and one that begins like it."""
    rows = []
    for piece in pieces:
        own, other = ([w.lower() for w in piece.texts[at].words] for at in (side, 1 - side))
        words, stems = set(other), {word[:STEM] for word in other}
        rows += [(word in words, word[:STEM] in stems) for word in own]
    marks = torch.zeros(*mask.shape, 2, device=mask.device)
    marks[mask] = torch.tensor(rows, dtype=marks.dtype, device=mask.device)
    return MARK * marks


class Entailment(Labelling):
    text_names = ("premise", "hypothesis")
    network = Esim
    sizes: ClassVar[Mapping[str, Size]] = {
        "default": Size(
            inputs=InputShape(word_dim=64),
            layers={"hidden_dim": 96, "marks_shared": True},
            dropout=0.2,
            elmo_dropout=0.2,
            penalty=0.001,
            batch_size=64,
            learning_rate=0.002,
            epochs=6,
        ),
        "paper": Size(
            inputs=InputShape(word_dim=300),
            layers={"hidden_dim": 300, "marks_shared": False},
            dropout=0.5,
            elmo_dropout=0.5,
            penalty=0.001,
            batch_size=32,
            learning_rate=0.0004,
            epochs=75,
        ),
    }
