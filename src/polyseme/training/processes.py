"""The processes that share a run: one, or all those that `torchrun` started."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor

from polyseme.errors import TrainingError, UsageError

if dist.is_available():
    # This module's default arguments hold whatever process group exists when it is imported,
    # and the first optimiser imports it. A group that is held keeps its threads, and one of
    # them aborts the process if it frees a tensor while Python shuts down.
    import torch.distributed.nn

# The others wait while the main process reads the corpus, which may take hours.
_TIMEOUT = timedelta(hours=24)


@dataclass(frozen=True)
class ProcessGroup:
    rank: int = 0
    size: int = 1
    device: str = "cpu"  # where tensors are exchanged

    @property
    def is_main(self) -> bool:
        """Only the main process writes files and reports progress."""
        return self.rank == 0

    def share(self, count: int) -> slice:
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def barrier(self) -> None:
        """Until every process has come here."""
        self.all_reduce(torch.zeros(1))

    def all_reduce(self, tensor: Tensor) -> Tensor:
        """The sum over all processes, in place."""
        if self.size > 1:
            try:
                dist.all_reduce(placed := tensor.to(self.device))
                tensor.copy_(placed)
            except torch.OutOfMemoryError:
                raise
            except RuntimeError as error:
                raise TrainingError(
                    f"Process {self.rank} lost touch with another of this run's processes "
                    f"({error!s:.200}). If that one failed, its message has the cause."
                ) from error
        return tensor

    def broadcast_values(self, *values: float) -> list[float]:
        """The main process's values, in every process."""
        self.broadcast([shared := torch.tensor(values, dtype=torch.float64)])
        return shared.tolist()

    def broadcast(self, tensors: Sequence[Tensor]) -> None:
        for tensor in tensors if self.size > 1 else ():
            self.all_reduce(tensor.detach() if self.is_main else tensor.detach().zero_())

    def average_gradients(self, parameters: Sequence[Tensor]) -> None:
        """Every process must have gradients for the same parameters, and sparse ones coalesced."""
        if self.size == 1:
            return
        dense = []
        for parameter in parameters:
            if (gradient := parameter.grad) is not None and gradient.is_sparse:
                parameter.grad = self._average_rows(gradient)
            elif gradient is not None:
                dense.append(gradient)
        if dense:
            joined = (
                self.all_reduce(torch.cat([gradient.flatten() for gradient in dense])) / self.size
            )
            for gradient, part in zip(dense, joined.split([g.numel() for g in dense]), strict=True):
                gradient.copy_(part.view_as(gradient))

    def _average_rows(self, gradient: Tensor) -> Tensor:
        """NCCL can't add sparse tensors, so agree on the rows first, and add just those."""
        ours = gradient.indices()[0]
        is_used = ours.new_zeros(len(gradient), dtype=torch.int32).index_fill_(0, ours, 1)
        rows = self.all_reduce(is_used).nonzero()[:, 0]
        values = gradient.values().new_zeros(len(rows), *gradient.shape[1:])
        values[torch.searchsorted(rows, ours)] = gradient.values()
        values = self.all_reduce(values) / self.size
        return torch.sparse_coo_tensor(
            rows[None], values, gradient.shape, is_coalesced=True, check_invariants=False
        )


@contextmanager
def joining_processes(device: torch.device) -> Iterator[ProcessGroup]:
    """A process group that the caller has set up is used as it is."""
    is_ours = int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized()
    needed = ("RANK", "MASTER_ADDR", "MASTER_PORT")
    if is_ours and (missing := [name for name in needed if name not in os.environ]):
        raise UsageError(
            f"WORLD_SIZE asks for several processes, but {missing[0]} isn't set. Start the run "
            "with torchrun, or unset WORLD_SIZE."
        )
    if is_ours:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_TIMEOUT)
    has_group = dist.is_available() and dist.is_initialized()
    try:
        yield (
            ProcessGroup(dist.get_rank(), dist.get_world_size(), str(device))
            if has_group
            else ProcessGroup()
        )
    except BaseException:
        # NCCL would wait for the other processes, which wait for this one's next step.
        is_ours &= device.type != "cuda"
        raise
    finally:
        if is_ours:
            dist.destroy_process_group()
