"""The choices that shape a task model and its training."""

from dataclasses import dataclass, replace

from polyseme.errors import UsageError
from polyseme.errors.arguments import check_choice, check_number
from polyseme.tasks.common.config import PLACES
from polyseme.tasks.common.task import Size, Task


def flag_of(name: str) -> str:
    return "--lambda" if name == "penalty" else f"--{name.replace('_', '-')}"


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """Each is a flag of `task train`. Whatever is None comes from the task's size."""

    size: str = "default"
    elmo_at: str = "input"
    elmo_layers: str = "all"
    layer_norm: bool = False
    penalty: float | None = None
    elmo_dropout: float | None = None
    dropout: float | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    balance: bool = False
    patience: int = 10
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("--elmo-at", self.elmo_at, PLACES)
        check_choice("--elmo-layers", self.elmo_layers, ("all", "top"))
        check_number("--patience", self.patience, whole=True)
        check_number("--seed", self.seed, least=0, whole=True, below=2**63)
        for name, limits in {
            "penalty": {"least": 0},
            "elmo_dropout": {"least": 0, "below": 1},
            "dropout": {"least": 0, "below": 1},
            "batch_size": {"whole": True},
            "learning_rate": {},
        }.items():
            if (value := getattr(self, name)) is not None:
                check_number(flag_of(name), value, **limits)  # type: ignore[arg-type]

    def check_without_elmo(self) -> None:
        for name in "elmo_at", "elmo_layers", "layer_norm", "penalty", "elmo_dropout":
            if getattr(self, name) != getattr(TrainingSettings, name):
                raise UsageError(f"{flag_of(name)} has no meaning with --elmo none.")

    def size_for(self, task: Task) -> Size:
        check_choice("--size", self.size, task.sizes)
        size = task.sizes[self.size]
        given = {name: value for name, value in vars(self).items() if value is not None}
        return replace(size, **{name: value for name, value in given.items() if name in vars(size)})
