"""Where a job's shards run, and whether it may go on from an earlier run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from polyseme.cluster.executor import Executor
from polyseme.embedder.loading import unload
from polyseme.errors import UsageError
from polyseme.errors.arguments import argument, check_number
from polyseme.errors.extras import import_extra


@dataclass(frozen=True, kw_only=True)
class Sharding:
    """With any of these set, a job works in shards, and keeps them so that it can be resumed."""

    workers: int | None = None
    scheduler: str | None = None
    resume: bool = False

    def __post_init__(self) -> None:
        if self.workers is not None:
            check_number(argument("workers"), self.workers, whole=True, below=1025)
        if self.scheduler is None:
            return
        if self.workers is not None:
            raise UsageError(
                f"{argument('workers')} starts workers here, and {argument('scheduler')} uses a "
                "cluster's. Choose one."
            )
        if not isinstance(self.scheduler, str) or not self.scheduler.strip():
            raise UsageError(
                f"{argument('scheduler')} takes an address such as tcp://HOST:8786; "
                f"got {self.scheduler!r}."
            )

    @property
    def is_wanted(self) -> bool:
        return self != Sharding()

    @contextmanager
    def executor(self) -> Iterator[Executor]:
        if self.workers is None and self.scheduler is None:
            executor = Executor()
            try:
                yield executor
            finally:
                for model in executor.models:
                    unload(*model)
            return
        purpose = argument("workers" if self.scheduler is None else "scheduler")
        import_extra("distributed", extra="dask", purpose=purpose)
        from polyseme.cluster.dask_executor import local_executor, remote_executor

        with (
            local_executor(self.workers) if self.workers else remote_executor(str(self.scheduler))
        ) as executor:
            yield executor


def check_unchanged(name: object, earlier: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Refuse to resume `name` with other settings. They are plain JSON, keyed by flag."""
    for key in {**now, **earlier}:
        old, new = earlier.get(key), now.get(key)
        if old != new:
            shown = ["not set" if value in (None, []) else str(value) for value in (old, new)]
            is_short = max(map(len, shown)) < 64
            change = "was {} and is now {}".format(*shown) if is_short else "has changed"
            setting = argument(key[2:].replace("-", "_")) if key.startswith("--") else key
            raise UsageError(
                f"Can't resume {name}: {setting} {change}. Put it back as it was, or leave out "
                f"{argument('resume')} to start again."
            )
