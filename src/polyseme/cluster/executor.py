"""Running a job's tasks in this process, and what any executor gets back from a task."""

import socket
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Generic, TypeVar, cast

import polyseme
from polyseme.embedder import ModelSpec, RuntimeOptions
from polyseme.embedder.layers import Layers
from polyseme.errors import ModelError, PolysemeError, UsageError
from polyseme.errors.arguments import using_flags
from polyseme.errors.warnings import collected_warnings, warn
from polyseme.progress import ignore_progress

K = TypeVar("K")
T = TypeVar("T")
Task = Callable[[], T]


@dataclass(frozen=True)
class TaskResult(Generic[T]):
    value: T | None
    error: PolysemeError | OSError | MemoryError | None
    warnings: dict[str, str]  # by the place that gave each


def run_task(task: Task[T]) -> TaskResult[T]:
    """A user's mistake comes back as a value, so that it isn't taken for the cluster's fault."""
    with collected_warnings() as warnings:
        try:
            return TaskResult(task(), None, warnings)
        except (PolysemeError, OSError, MemoryError) as error:
            return TaskResult(None, error.with_traceback(None), warnings)


def run_on_worker(task: Task[T], version: str, uses_flags: bool) -> TaskResult[T]:
    """Run a task for a client, which has that version and names arguments in that way."""
    if version != polyseme.__version__:
        problem = f"A worker has polyseme {polyseme.__version__}, and this is {version}."
        return TaskResult(None, UsageError(f"{problem} Install the same version everywhere."), {})
    with using_flags(uses_flags):
        result = run_task(task)
    if isinstance(result.error, ModelError):
        problem = f"On the worker at {socket.gethostname()}: {result.error}"
        error = ModelError(f"{problem} Every worker needs the same model at the same path.")
        return replace(result, error=error)
    return result


class Executor:
    """Runs the tasks of one job in this process, one after another."""

    is_local = True

    def __init__(self, threads: int | None = None) -> None:
        self.models: list[tuple[ModelSpec, RuntimeOptions]] = []  # to unload when the job ends
        self._threads = threads  # for each task, unless the user has chosen
        self._warned: set[str] = set()

    def prepare(
        self, spec: ModelSpec, runtime: RuntimeOptions, *, default_layers: Layers | None = None
    ) -> tuple[ModelSpec, RuntimeOptions]:
        """Check a biLM without loading it, and return what a task passes to `load_cached`."""
        pinned = self.unwrap(
            run_task(lambda: spec.pinned(runtime.progress, default_layers=default_layers))
        )
        threads = self._threads if runtime.threads is None else runtime.threads
        self.models.append((pinned, replace(runtime, threads=threads, progress=ignore_progress)))
        return self.models[-1]

    def run(self, tasks: Iterable[tuple[K, Task[T] | None]]) -> Iterator[tuple[K, T | None]]:
        """Yield each key with its task's result, in order, reading only a little ahead.

        A task may be run more than once, even twice at the same time. None has nothing to do.
        """
        for key, task in tasks:
            yield key, None if task is None else self.unwrap(run_task(task))

    def unwrap(self, result: TaskResult[T]) -> T:
        """Return a task's value or raise its error. Each kind of warning is given once in a job."""
        for place, message in result.warnings.items():
            if place not in self._warned:
                self._warned.add(place)
                warn(message)
        if result.error is not None:
            raise result.error
        return cast(T, result.value)
