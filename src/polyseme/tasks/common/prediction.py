"""Running a network over examples, whatever computes its scores."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Protocol

from polyseme.tasks.common.batches import TextBatch, group_by_length, make_batches
from polyseme.tasks.common.bilm import FrozenBilm, Layers, Words
from polyseme.tasks.common.config import TaskModelConfig
from polyseme.tasks.common.example import Example
from polyseme.tasks.common.task import Json, Task

_BATCHES_AHEAD = 4  # that are embedded together


class Scorer(Protocol):
    """A task's network, with NumPy arrays in and out."""

    def running(self) -> AbstractContextManager[None]:
        """Entered around the calls below, to set up threads and precision."""

    def score_batch(self, texts: Sequence[TextBatch], pieces: Sequence[Example]) -> Any:
        """What the task's `decode` takes."""

    def score_example(self, pieces: Sequence[Example], decoded: list[Any]) -> Any:
        """What the task's `answer` takes, given all the decoded pieces of one example."""


@dataclass(frozen=True)
class Predictor:
    """It keeps nothing between calls."""

    task: Task
    config: TaskModelConfig
    scorer: Scorer
    bilm: FrozenBilm | None

    def __call__(self, examples: Sequence[Example]) -> list[Json]:
        divided = list(map(self.task.pieces, examples))
        with self.scorer.running():
            decoded, answers = iter(self._decode(list(chain(*divided)))), []
            for example, own in zip(examples, divided, strict=True):
                predictions = self.scorer.score_example(own, list(islice(decoded, len(own))))
                answers.append(self.task.answer(example, predictions, self.config))
        return answers

    def _decode(self, pieces: Sequence[Example]) -> list[Any]:
        batches, found = list(group_by_length(pieces)), dict[int, Any]()
        layers: dict[Words, Layers] = {}
        for at, numbers in enumerate(batches):
            if self.bilm and at % _BATCHES_AHEAD == 0:
                coming = (pieces[number] for number in chain(*batches[at : at + _BATCHES_AHEAD]))
                layers = self.bilm.embed(coming, layers)
            batch = [pieces[number] for number in numbers]
            texts = make_batches(batch, len(self.task.text_names), self.config, layers)
            decoded = self.task.decode(self.scorer.score_batch(texts, batch), batch, self.config)
            found.update(zip(numbers, decoded, strict=True))
        return [found[number] for number in range(len(pieces))]
