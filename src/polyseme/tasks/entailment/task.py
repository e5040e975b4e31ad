"""Entailment, or any label of two texts."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from polyseme.tasks.common.batches import Arrays, shared_words
from polyseme.tasks.common.classification import Classification
from polyseme.tasks.common.config import InputShape, TaskModelConfig
from polyseme.tasks.common.example import Example
from polyseme.tasks.common.task import Size


class Entailment(Classification):
    text_names = ("premise", "hypothesis")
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

    def features(self, pieces: Sequence[Example], config: TaskModelConfig) -> Arrays:
        return {"shared": shared_words([piece.texts for piece in pieces])}
