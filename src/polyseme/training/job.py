"""What the loop needs to know about a model and its data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from torch import Tensor, nn
from torch.optim import Optimizer


class Loss(NamedTuple):
    """The processes' losses are averaged, so each weights its own by its share of the batch."""

    objective: Tensor  # what is differentiated
    reported: Tensor  # what is logged
    n_tokens: int  # in all the processes' batches together


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """A learning rate that rises, eases off, and falls in a straight line to zero."""

    warm_up_steps: int = 0
    # From this step on, the rate goes as step^-1/4. The best rate is lower for a longer run, and
    # this gives that without knowing how many steps a limit in minutes will allow.
    easing_step: float = math.inf
    decay: float = 0.0  # the share of the run that the fall takes

    def factor(self, step: int, fraction: float) -> float:
        # A short run warms up in its first tenth.
        rise = max((step + 1) / (self.warm_up_steps + 1), 10 * fraction)
        fall = (1 - fraction) / self.decay if self.decay else 1.0
        return min(rise, 1.0, fall) * math.pow(min(self.easing_step / (step + 1), 1), 0.25)


class Job(Protocol):
    """A batch depends on nothing but its step, which is why a run can resume exactly."""

    @property
    def model(self) -> nn.Module: ...

    @property
    def optimizers(self) -> Sequence[Optimizer]: ...

    @property
    def max_gradient_norm(self) -> float: ...

    @property
    def steps_per_epoch(self) -> int: ...

    @property
    def description(self) -> Mapping[str, Any]:
        """JSON that each checkpoint keeps, from which the job can be built again."""

    def set_rates(self, step: int, fraction: float) -> float:
        """Set the optimisers' learning rates, and return the main one."""

    def loss(self, step: int) -> Loss: ...

    def evaluate(self) -> Mapping[str, float]:
        """Figures for the log, of the model that was just saved."""

    def carried(self) -> Mapping[str, Tensor]:
        """What one step hands to the next, beside the weights. Every process is asked."""

    def restore(self, carried: Mapping[str, Tensor]) -> None: ...
