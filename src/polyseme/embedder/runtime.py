"""How a biLM is run: in which precision, on which device and with how many threads."""

import re
from dataclasses import dataclass, field
from typing import Literal

from polyseme.checkpoint import Checkpoint
from polyseme.engine import PRECISIONS, BackEnd, Engine
from polyseme.errors import UsageError
from polyseme.errors.arguments import argument, check_choice
from polyseme.errors.extras import import_extra
from polyseme.progress import OnProgress, ignore_progress

Precision = Literal["float32", "bfloat16", "int8"]

_DEVICES = re.compile(r"cpu|cuda(:[0-9]+)?|torch-cpu")


@dataclass(frozen=True, kw_only=True)
class RuntimeOptions:
    """The settings that change a model's vectors by no more than rounding."""

    precision: str = "float32"
    device: str = "cpu"
    threads: int | None = None
    progress: OnProgress = field(default=ignore_progress, compare=False)

    def __post_init__(self) -> None:
        check_choice(argument("precision"), self.precision, PRECISIONS)
        if not _DEVICES.fullmatch(self.device):
            raise UsageError(
                f"{argument('device')} must be cpu, cuda, cuda:N or torch-cpu; got {self.device!r}."
            )


def start_back_end(
    checkpoint: Checkpoint, *, device: str, precision: str = "float32", threads: int | None = None
) -> BackEnd:
    if device == "cpu":
        return Engine(checkpoint, precision=precision, threads=threads)
    import_extra("torch", extra="torch", purpose=f"The device {device}")
    from polyseme.nn.backend import TorchEngine

    return TorchEngine(checkpoint, device=device.removeprefix("torch-"), precision=precision)
