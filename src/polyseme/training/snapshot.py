"""A training checkpoint: all that a run needs to go on, in one file that works on any machine."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from polyseme.errors import ModelError
from polyseme.files import StoredFile, write_stored
from polyseme.training.budget import Budget, RunPosition
from polyseme.training.job import Job

_KIND = "training checkpoint"
_FORMAT_VERSION = 2  # its jobs' descriptions have more keys than in version 1, and no user's text


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """A checkpoint's header. Random numbers and the place in the data follow from the step."""

    description: dict[str, Any]  # the job's
    budget: Budget
    clock: RunPosition

    @classmethod
    def read(cls, path: Path) -> Self:
        with StoredFile(path, kind=_KIND, newest_version=_FORMAT_VERSION) as file:
            header = file.header
        try:
            budget, clock = Budget(**header["budget"]), RunPosition(**header["clock"])
            return cls(description=dict(header["description"]), budget=budget, clock=clock)
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(f"{path} has an invalid header: {error}.") from error

    def write(self, path: Path, job: Job, carried: dict[str, Tensor]) -> None:
        tensors = {f"model/{name}": values for name, values in job.model.state_dict().items()}
        tensors |= {f"carried/{name}": values for name, values in carried.items()}
        counts: dict[str, Any] = {}
        for index, optimizer in enumerate(job.optimizers):
            for parameter, state in optimizer.state_dict()["state"].items():
                for name, value in state.items():
                    kept = tensors if isinstance(value, Tensor) else counts
                    kept[f"optimizer.{index}/{parameter}.{name}"] = value
        header = {
            "description": self.description,
            "budget": asdict(self.budget),
            "clock": self.clock._asdict(),
            "counts": counts,
        }
        arrays = {name: values.detach().cpu().numpy() for name, values in tensors.items()}
        write_stored(path, arrays, kind=_KIND, format_version=_FORMAT_VERSION, header=header)


def restore(path: Path, job: Job) -> None:
    """Give a job the weights, optimiser states and carried tensors of a checkpoint."""
    with StoredFile(path, kind=_KIND, newest_version=_FORMAT_VERSION) as file:
        stored = {name: torch.tensor(file.read(name)) for name in file.shapes()}
        stored |= file.header.get("counts", {})

    def part(prefix: str) -> dict[str, Any]:
        names = (name for name in stored if name.startswith(f"{prefix}/"))
        return {name.partition("/")[2]: stored[name] for name in names}

    try:
        job.model.load_state_dict(part("model"))
        job.restore(part("carried"))
        for index, optimizer in enumerate(job.optimizers):
            states: dict[int, dict[str, Any]] = {}
            for key, value in part(f"optimizer.{index}").items():
                parameter, _, name = key.partition(".")
                states.setdefault(int(parameter), {})[name] = value
            optimizer.load_state_dict(optimizer.state_dict() | {"state": states})
    except (KeyError, RuntimeError, ValueError) as error:
        raise ModelError(f"{path} contradicts its own header: {error}") from error
