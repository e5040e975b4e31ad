"""A task model as the training loop sees it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim import AdamW

from polyseme.nn import ScalarMix
from polyseme.tasks.catalogue import TASKS
from polyseme.tasks.common.bilm import FrozenBilm, Layers, Words
from polyseme.tasks.common.calibration import LogitScaling
from polyseme.tasks.common.prediction import Predictor, network_inputs
from polyseme.tasks.common.stored import SavedModel, read_header, write_model
from polyseme.tasks.common.task import Json
from polyseme.tasks.module import TaskModule, TorchRunner
from polyseme.tasks.training.data import TrainingData
from polyseme.tasks.training.settings import TrainingSettings
from polyseme.training import Loss, Schedule

_SCHEDULE = Schedule(warm_up_steps=40, decay=0.7)
_BETAS = (0.9, 0.99)
_WEIGHT_DECAY = 0.05
# Multiples of the rate: a word gets few updates, and a mix must move far from its start.
_RATE_FACTORS: dict[type, int] = {torch.nn.Embedding: 3, ScalarMix: 5}
_SORTED_TOGETHER = 64  # batches
_BATCHES_AHEAD = 16
_FEWEST_BATCHES, _FEWEST_ROWS = 20, 8  # in an epoch and in a batch, where the data is small
_FEWEST_STEPS, _MOST_STEPS = 40, 500  # between dev scores


class TaskJob:
    max_gradient_norm = 5.0

    def __init__(
        self,
        model: TaskModule,
        bilm: FrozenBilm | None,
        data: TrainingData,
        settings: TrainingSettings,
        description: Mapping[str, Any],
        model_file: Path,
    ) -> None:
        self.model, self.description, self._model_file = model, description, model_file
        self._task, self._bilm, self._layers = TASKS[data.task], bilm, dict[Words, Layers]()
        self._instances = instances = list(self._task.training_instances(data.train))
        self._dev, self._settings, size = data.dev, settings, settings.size_for(self._task)
        if settings.balance:
            model.network.balance(instances)
        self._lengths = np.array([instance.n_tokens for instance in instances])
        # Each text is padded apart, so pairs are sorted by roughly one length and then the other.
        firsts = np.array([len(instance.texts[0].words) for instance in instances])
        self._keys = np.log(firsts) // 0.2 * self._lengths.max() + self._lengths - firsts
        small = max(len(instances) // _FEWEST_BATCHES, _FEWEST_ROWS)
        self._n_rows = settings.batch_size or min(size.batch_size, small)
        self.steps_per_epoch = math.ceil(len(instances) / self._n_rows)
        self._rate = size.learning_rate
        self.optimizers = [_optimizer(model, is_paper=settings.size == "paper")]
        self._batches = lru_cache(maxsize=1)(self._make_batches)

        # Dev is scored each epoch, but no sooner than five times its tokens have been learnt from.
        dev_share = sum(example.n_tokens for example in data.dev) / self._lengths.sum()
        fewest = max(math.ceil(5 * dev_share * self.steps_per_epoch), _FEWEST_STEPS)
        self.evaluate_every = max(min(self.steps_per_epoch, _MOST_STEPS), fewest)
        self._step, self._best, self._n_stale = 0, -1.0, 0

    @property
    def has_stalled(self) -> bool:
        return self._n_stale >= self._settings.patience

    def _make_batches(self, epoch: int) -> list[NDArray[np.intp]]:
        """Shuffled batches, each of instances that are about equally long."""
        rng = np.random.default_rng([self._settings.seed, epoch])
        order, n_sorted = rng.permutation(len(self._instances)), self._n_rows * _SORTED_TOGETHER
        for start in range(0, len(order), n_sorted):
            part = order[start : start + n_sorted]
            part[:] = part[self._keys[part].argsort(kind="stable")]
        batches = np.split(order, range(self._n_rows, len(order), self._n_rows))
        return [batches[at] for at in rng.permutation(len(batches))]

    def set_rates(self, step: int, fraction: float) -> float:
        rate = self._rate * _SCHEDULE.factor(step, fraction)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate * group.get("speed", 1)
        return rate

    def loss(self, step: int) -> Loss:
        epoch, number = divmod(step, self.steps_per_epoch)
        rows = self._batches(epoch)[number]
        if self._bilm and (number % _BATCHES_AHEAD == 0 or not self._layers):
            coming = np.concatenate(self._batches(epoch)[number : number + _BATCHES_AHEAD])
            self._layers = self._bilm.embed((self._instances[n] for n in coming), self._layers)
        batch = [self._instances[row] for row in rows.tolist()]
        self._step = step + 1
        arrays = network_inputs(self._task, batch, self.model.config, self._layers)
        given = self.model.as_tensors(arrays)
        total = self.model.network.loss(self.model.encode(given), given, batch)
        objective = total / self._n_rows + self.model.inputs.penalty()
        return Loss(objective, total / len(batch), int(self._lengths[rows].sum()))

    def evaluate(self) -> dict[str, float]:
        """Of equal scores the later model is kept, but patience is counted from the first."""
        config, score = replace(self.model.config, calibration=LogitScaling()), None
        saved = SavedModel(config, self.model.arrays(), {})
        if self._dev:
            device = str(self.model.inputs.words.weight.device)
            runner = TorchRunner(saved, device, torch.get_num_threads())
            predictor = Predictor(self._task, runner, self._bilm)
            predictions = predictor.predict(self._dev)
            score = self._task.score(self._dev, predictor.answers(self._dev, predictions))["score"]
        if self._step and (score is None or score >= self._best):
            if self._dev:
                calibration = self._task.calibrate(self._dev, predictions, config)
                config = replace(config, calibration=calibration)
            notes: Json = {"dev_score": score, "step": self._step, "run": self.description}
            notes["mix"] = self.model.inputs.learnt_mixes()
            write_model(self._model_file, SavedModel(config, saved.arrays, notes))
        if score is None or not self._step:
            return {}
        has_not_begun = max(score, self._best) == 0  # a tagger finds nothing for a while
        self._n_stale = 0 if score > self._best or has_not_begun else self._n_stale + 1
        self._best = max(score, self._best)
        return {"dev_score": score, "best_dev_score": self._best}

    def carried(self) -> dict[str, Tensor]:
        figures = [self._step, self._best, self._n_stale]
        return {"stopping": torch.tensor(figures, dtype=torch.float64)}

    def restore(self, carried: Mapping[str, Tensor]) -> None:
        step, self._best, n_stale = carried["stopping"].tolist()
        self._step, self._n_stale = int(step), int(n_stale)
        if (
            not self._model_file.exists()
            or read_header(self._model_file).get("run") != self.description
        ):
            self._best, self._n_stale = -1.0, 0  # the best model is gone


def _optimizer(model: TaskModule, *, is_paper: bool) -> AdamW:
    """The paper's models have plain Adam."""
    if is_paper:
        return AdamW(model.parameters(), weight_decay=0, fused=True)
    groups = []
    for module in model.modules():
        speed = _RATE_FACTORS.get(type(module), 1)
        for parameter in module.parameters(recurse=False):
            decay = _WEIGHT_DECAY if speed == 1 and parameter.dim() > 1 else 0
            groups.append(((speed, decay), parameter))
    return AdamW(
        [
            {
                "params": [p for own, p in groups if own == kind],
                "speed": kind[0],
                "weight_decay": kind[1],
            }
            for kind in dict(groups)
        ],
        betas=_BETAS,
        fused=True,
    )
