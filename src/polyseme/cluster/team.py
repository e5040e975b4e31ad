"""Tasks, what comes back from one, and the team of one that is this process."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

import polyseme
from polyseme.cluster.bilm import SharedBilm
from polyseme.embedder.record import BilmRecord, Running
from polyseme.errors import PolysemeError, UsageError, collected_warnings, warn

K = TypeVar("K")
T = TypeVar("T")
Task = Callable[[], T]


@dataclass(frozen=True)
class Outcome(Generic[T]):
    value: T | None
    error: PolysemeError | OSError | MemoryError | None
    warnings: dict[str, str]  # by the place that gave each


def attempt(task: Task[T], version: str = polyseme.__version__) -> Outcome[T]:
    """A user's mistake comes back as a value, so that it isn't taken for the cluster's fault."""
    with collected_warnings() as warnings:
        try:
            if version != polyseme.__version__:
                raise UsageError(
                    f"A worker has polyseme {polyseme.__version__}, and this is {version}. "
                    "Install the same version everywhere."
                )
            return Outcome(task(), None, warnings)
        except (PolysemeError, OSError, MemoryError) as error:
            return Outcome(None, error.with_traceback(None), warnings)


class Team:
    """Runs the tasks of one job, here and in turn."""

    is_remote = False

    def __init__(self, threads: int | None = None) -> None:
        self.job = secrets.token_hex(8)
        self._threads = threads  # for each task, unless the user has chosen
        self._warned: set[str] = set()

    def share(self, record: BilmRecord, running: Running) -> SharedBilm:
        """Check a biLM here, without loading it, and give tasks the means to."""
        return SharedBilm(
            job=self.job,
            record=self.accept(attempt(lambda: record.pinned(running.progress))),
            precision=running.precision,
            device=running.device,
            threads=self._threads if running.threads is None else running.threads,
            is_remote=self.is_remote,
        )

    def run(self, tasks: Iterable[tuple[K, Task[T] | None]]) -> Iterator[tuple[K, T | None]]:
        """Each key with its task's result: once, in order, and reading only a little ahead.

        A task may be run more than once, even twice at the same time. None is nothing to do.
        """
        for key, task in tasks:
            yield key, None if task is None else self.accept(attempt(task))

    def accept(self, outcome: Outcome[T]) -> T:
        """Give each kind of warning once in a job, as one process would."""
        for place, message in outcome.warnings.items():
            if place not in self._warned:
                self._warned.add(place)
                warn(message)
        if outcome.error is not None:
            raise outcome.error
        return cast(T, outcome.value)
