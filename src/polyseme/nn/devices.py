"""Which device, and in what precision."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from polyseme.engine.cpu import PRECISIONS, choose_isa, missing_kernels
from polyseme.errors import UsageError
from polyseme.errors.arguments import check_choice
from polyseme.errors.warnings import warn


def choose_device(name: str) -> torch.device:
    if not isinstance(name, str) or not re.fullmatch(r"cpu|cuda(:[0-9]{1,2})?", name):
        raise UsageError(f"device must be cpu, cuda or cuda:N; got {name!r}.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        reason = f"PyTorch sees {count} GPUs" if torch.version.cuda else "this PyTorch has no CUDA"
        raise UsageError(f"Can't run on {name}: {reason}. Use the device cpu.")
    return device


@contextmanager
def explaining_memory(fix: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise UsageError(f"The GPU is out of memory. {fix}") from error


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bfloat16. Emulated, it is tens of times slower."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return not missing_kernels() and choose_isa() in ("amx", "avx512-bf16")


def uses_bfloat16(precision: str, device: torch.device) -> bool:
    check_choice("precision", precision, PRECISIONS)
    narrows = precision == "bfloat16" and has_bfloat16(device)
    if precision != "float32" and not narrows:
        warn(f"Using float32, because {precision} would be no faster in PyTorch on {device}.")
    return narrows
