"""Running a network over examples, whatever computes its scores."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any

from polyseme.tasks.common.batches import Arrays, group_by_length, make_batch
from polyseme.tasks.common.bilm import FrozenBilm, Layers, Words
from polyseme.tasks.common.config import TaskModelConfig
from polyseme.tasks.common.example import Example
from polyseme.tasks.common.task import Json, NetworkRunner, Task

_BATCHES_AHEAD = 4  # that are embedded together


def network_inputs(
    task: Task, pieces: Sequence[Example], config: TaskModelConfig, layers: Mapping[Words, Layers]
) -> Arrays:
    return make_batch(pieces, task.text_names, config, layers) | task.features(pieces, config)


@dataclass(frozen=True)
class Predictor:
    """It keeps nothing between calls, and no thread outlives one."""

    task: Task
    runner: NetworkRunner
    bilm: FrozenBilm | None

    @property
    def config(self) -> TaskModelConfig:
        return self.runner.config

    def __call__(self, examples: Sequence[Example]) -> list[Json]:
        return self.answers(examples, self.predict(examples))

    def predict(self, examples: Sequence[Example]) -> list[Any]:
        """Each example's prediction, in the task's own form and not yet calibrated."""
        divided = list(map(self.task.pieces, examples))
        decoded = iter(self._decode(list(chain(*divided))))
        return [
            self.task.combine(own, [*islice(decoded, len(own))], self.runner) for own in divided
        ]

    def answers(self, examples: Sequence[Example], predictions: Sequence[Any]) -> list[Json]:
        pairs = zip(examples, predictions, strict=True)
        return [self.task.answer(example, own, self.config) for example, own in pairs]

    def _decode(self, pieces: Sequence[Example]) -> list[Any]:
        groups, found = list(group_by_length(pieces, self.runner.batch_tokens)), dict[int, Any]()
        layers: dict[Words, Layers] = {}
        n_workers = self.runner.n_workers
        n_ahead = max(_BATCHES_AHEAD, n_workers)
        with ThreadPoolExecutor(n_workers) as workers:
            for start in range(0, len(groups), n_ahead):
                some = groups[start : start + n_ahead]
                batches = [[pieces[number] for number in group] for group in some]
                if self.bilm:
                    layers = self.bilm.embed(chain(*batches), layers)
                run = workers.map if min(n_workers, len(batches)) > 1 else map
                decoded = run(partial(self._decode_batch, layers), batches)
                found.update(zip(chain(*some), chain(*decoded), strict=True))
        return [found[number] for number in range(len(pieces))]

    def _decode_batch(self, layers: Mapping[Words, Layers], batch: list[Example]) -> list[Any]:
        scores = self.runner.first_pass(network_inputs(self.task, batch, self.config, layers))
        return self.task.decode(scores, batch, self.runner)
