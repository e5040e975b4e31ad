"""What this CPU and this build can run."""

import os
from importlib.util import find_spec
from numbers import Integral

from polyseme.engine.quota import quota_cpus
from polyseme.errors import UsageError
from polyseme.errors.arguments import argument, check_choice
from polyseme.errors.warnings import warn

PRECISIONS = ("float32", "bfloat16", "int8")
TWINS = "numpy"


def instruction_sets() -> dict[str, list[str]]:
    """The ways to run a model here, fastest first, each with the precisions that it speeds up."""
    twins = {TWINS: ["float32"]}
    if missing_kernels():
        return twins
    from polyseme.engine import _kernels

    return _kernels.instruction_sets() | twins


def missing_kernels() -> str | None:
    """Why there are no native kernels, if there are none."""
    if find_spec("polyseme.engine._kernels") is None:
        return (
            "the native kernels were not built at installation, which takes a C++20 compiler "
            "(GCC or Clang) on Linux or macOS"
        )
    try:
        from polyseme.engine import _kernels  # noqa: F401
    except ImportError as error:
        return f"the native kernels failed to load ({error})"
    return None


def choose_isa() -> str:
    """The fastest instruction set, unless POLYSEME_ISA names another."""
    available = instruction_sets()
    if name := os.environ.get("POLYSEME_ISA"):
        check_choice("On this machine, POLYSEME_ISA", name, available)
        return name
    if reason := missing_kernels():
        warn(
            f"Running on NumPy, which gives the same vectors but is slower: {reason}. To see the "
            "build's error, install again with POLYSEME_REQUIRE_NATIVE=1."
        )
    return next(iter(available))


def choose_precision(precision: str, isa: str) -> str:
    check_choice("precision", precision, PRECISIONS)
    if precision in instruction_sets()[isa]:
        return precision
    warn(f"Using float32, because {precision} would be no faster on this CPU and build ({isa}).")
    return "float32"


def available_threads() -> int:
    """The CPUs that this process may use, by its affinity and its container's quota."""
    n_cpus = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    return min(n_cpus, quota_cpus() or n_cpus)


def choose_threads(threads: int | None) -> int:
    if threads is None:
        return available_threads()
    if isinstance(threads, bool) or not isinstance(threads, Integral) or not 0 < threads <= 1024:
        raise UsageError(f"{argument('threads')} must be from 1 to 1024, got {threads!r}.")
    return int(threads)
