"""Which optimiser moves which weights, and how fast."""

from dataclasses import replace
from typing import Literal

from torch import nn
from torch.optim import Adagrad, Adam, Optimizer, SparseAdam

from polyseme.pretrain.recipes import TrainingPlan
from polyseme.training import Schedule
from polyseme.training.soap import Soap

Kind = Literal["softmax", "words", "matrices", "heads", "others"]

_BETAS = (0.85, 0.98)
_WEIGHT_DECAY, _DISTILLING_DECAY = 0.05, 0.02
_SCHEDULE = Schedule(warm_up_steps=100, easing_step=400, decay=0.7)
_SOFTMAX_FIRST = 0.1  # of a run, while a new softmax catches up with a trained model


class Optimizers(list[Optimizer]):
    def __init__(self, model: nn.Module, plan: TrainingPlan) -> None:
        self.plan = plan
        kinds: dict[Kind, list[nn.Parameter]] = {}
        for name, parameter in model.named_parameters():
            kinds.setdefault(_kind(name), []).append(parameter)
        self._kinds = list(kinds)
        super().__init__(self._make(kind, parameters) for kind, parameters in kinds.items())

    def _make(self, kind: Kind, parameters: list[nn.Parameter]) -> Optimizer:
        rate = self.plan.recipe.learning_rate
        if self.plan.recipe.is_paper:
            return Adagrad(parameters, lr=rate, initial_accumulator_value=1.0, eps=0.0)
        if kind in ("matrices", "heads"):
            decay = 0.0 if self.plan.adapts else _WEIGHT_DECAY  # it would erase what was learnt
            decay = _DISTILLING_DECAY if self.plan.distils else decay
            return Soap(parameters, lr=rate, betas=_BETAS, weight_decay=decay)
        if kind == "others":
            return Adam(parameters, lr=rate, betas=_BETAS, fused=True)
        return SparseAdam(parameters, lr=rate, betas=_BETAS)

    def set_rates(self, step: int, fraction: float) -> float:
        plan = self.plan
        schedule = Schedule() if plan.recipe.is_paper else _SCHEDULE
        rate = plan.recipe.learning_rate * schedule.factor(step, fraction)
        # Trained weights start to move gradually, as a new softmax's gradients gain meaning.
        waits = plan.adapts and plan.has_new_softmax
        readiness = min(fraction / _SOFTMAX_FIRST, 1) if waits else 1
        # New heads need no warm-up, and are fitted by the time that the model moves fast.
        at_once = replace(schedule, warm_up_steps=0).factor(step, fraction)
        rates = {"softmax": rate, "heads": plan.recipe.learning_rate * at_once}
        for kind, optimizer in zip(self._kinds, self, strict=True):
            optimizer.param_groups[0]["lr"] = rates.get(kind, rate * readiness)
        return rate


def _kind(name: str) -> Kind:
    if name.startswith("softmax."):
        return "softmax"
    if name.startswith("heads.") and name.endswith(".weight"):
        return "heads"
    if name.endswith(".words"):
        return "words"
    return "matrices" if name.endswith((".weight", ".projection")) else "others"
