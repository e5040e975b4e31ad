"""How long a run lasts."""

from dataclasses import dataclass
from typing import NamedTuple

from polyseme.errors.arguments import argument, check_number


class RunPosition(NamedTuple):
    """How much of a run has gone by, over all its starts."""

    step: int = 0
    tokens: int = 0
    seconds: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Limits on the whole run. The first that is reached ends it."""

    max_steps: int | None = None
    epochs: float | None = None
    max_minutes: float | None = None

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            if limit is not None:
                check_number(argument(name), limit, whole=name == "max_steps")
                # JSON can't hold NumPy's numbers.
                object.__setattr__(self, name, int(limit) if name == "max_steps" else float(limit))

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def fraction_used(
        self, clock: RunPosition, steps_per_epoch: int, overhead: float = 0.0
    ) -> float:
        """`overhead` is the seconds that can't go to training: setting up, and finishing."""
        fractions = [0.0]
        if self.max_steps:
            fractions.append(clock.step / self.max_steps)
        if self.epochs:
            fractions.append(clock.step / (self.epochs * steps_per_epoch))
        if self.max_minutes and clock.step:  # however short the time, one step is taken
            fractions.append(clock.seconds / max(60 * self.max_minutes - overhead, 1e-9))
        return min(max(fractions), 1.0)
