"""Where a run computes, in what precision and on how many threads."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch

from polyseme.engine.cpu import choose_isa, choose_threads
from polyseme.errors import UsageError
from polyseme.errors.arguments import argument, check_choice
from polyseme.nn.devices import choose_device, has_bfloat16, uses_bfloat16
from polyseme.wording import counted

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


class Hardware(NamedTuple):
    device: torch.device
    precision: str  # of the products; weights, states and the optimiser stay in float32
    n_threads: int

    def autocast(self) -> torch.autocast:
        narrows = self.precision == "bfloat16"
        return torch.autocast(self.device.type, torch.bfloat16 if narrows else None, narrows)

    def __str__(self) -> str:
        if self.device.type == "cuda":
            return f"{self.precision} on {self.device}"
        return f"{self.precision} on {choose_isa()}, {counted(self.n_threads, 'thread')}"


@contextmanager
def using_hardware(device: str, precision: str, threads: int | None) -> Iterator[Hardware]:
    """Under `torchrun`, each process takes a GPU of its own, or its share of the CPUs."""
    check_choice(argument("precision"), precision, ("auto", "float32", "bfloat16"))
    if device.startswith("cuda:") and int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > 1:
        raise UsageError(
            f"Processes can't share {device}. With {argument('device', 'cuda')}, each has its own."
        )
    place = choose_device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if device == "cuda" else device)
    narrows = has_bfloat16(place) if precision == "auto" else uses_bfloat16(precision, place)
    n_neighbours = int(os.environ.get("LOCAL_WORLD_SIZE", 1)) if threads is None else 1
    n_threads = max(choose_threads(threads) // n_neighbours, 1)

    if place.type == "cuda":
        torch.cuda.set_device(place)
    else:
        _keep_freed_memory()
    with using_threads(n_threads), torch.random.fork_rng([place] if place.type == "cuda" else []):
        yield Hardware(place, "bfloat16" if narrows else "float32", n_threads)


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    callers_threads = torch.get_num_threads()
    torch.set_num_threads(choose_threads(threads))
    try:
        yield
    finally:
        torch.set_num_threads(callers_threads)


def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, and each step would fault them all in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, (1 << 31) - 1)
