"""The choices that shape a task model and its training."""

from dataclasses import dataclass, replace

from polyseme.errors import UsageError
from polyseme.errors.arguments import argument, check_choice, check_number
from polyseme.tasks.common.config import PLACES
from polyseme.tasks.common.task import Size, Task

_NEED_ELMO = (
    "elmo_at",
    "elmo_layers",
    "layer_norm",
    "penalty",
    "elmo_dropout",
    "options",
    "warm_up",
)


def _named(name: str) -> str:
    return argument(name, flag="--lambda" if name == "penalty" else None)


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """Each is an argument of `train`. Whatever is None comes from the task's size."""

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
        check_choice(_named("elmo_at"), self.elmo_at, PLACES)
        check_choice(_named("elmo_layers"), self.elmo_layers, ("all", "top"))
        check_number(_named("patience"), self.patience, whole=True)
        check_number(_named("seed"), self.seed, least=0, whole=True, below=2**63)
        for name, limits in {
            "penalty": {"least": 0},
            "elmo_dropout": {"least": 0, "below": 1},
            "dropout": {"least": 0, "below": 1},
            "batch_size": {"whole": True},
            "learning_rate": {},
        }.items():
            if (value := getattr(self, name)) is not None:
                check_number(_named(name), value, **limits)  # type: ignore[arg-type]

    def check_without_elmo(self, *, options: object, warm_up: object) -> None:
        given = vars(self) | {"options": options, "warm_up": warm_up}
        for name in _NEED_ELMO:
            if given[name] != getattr(TrainingSettings, name, None):
                raise UsageError(f"{_named(name)} has no meaning with {argument('elmo', 'none')}.")

    def size_for(self, task: Task) -> Size:
        check_choice(_named("size"), self.size, task.sizes)
        size = task.sizes[self.size]
        given = {name: value for name, value in vars(self).items() if value is not None}
        return replace(size, **{name: value for name, value in given.items() if name in vars(size)})
