"""The CPU time that Linux's control groups allow this process."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def quota_cpus(root: Path = Path("/")) -> int | None:
    """The tightest quota of the process's groups and of all above them, rounded up."""
    quotas = []
    for group in _groups(root):
        # Version 2 has the quota and the period in one file. No quota is "max" there, and -1 in 1.
        for names in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:
            with suppress(OSError, ValueError):
                text = " ".join((group / name).read_text() for name in names)
                quota, period = map(int, text.split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return min(quotas, default=None)


def _groups(root: Path) -> Iterator[Path]:
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                own = Path(path.lstrip("/"))
                for group in own, *own.parents:
                    yield root / "sys/fs/cgroup" / controllers / group
