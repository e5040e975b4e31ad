"""A team of Dask workers. No other module imports Dask."""

import logging
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent import futures
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count
from multiprocessing import resource_tracker
from typing import Any

import dask.config
from distributed import Client, Future, KilledWorker, LocalCluster

import polyseme
from polyseme.cluster.bilm import unload
from polyseme.cluster.team import K, T, Task, Team, attempt
from polyseme.engine import available_threads
from polyseme.errors import ClusterError

_HOST = "127.0.0.1"
_SECONDS_TO_CONNECT = 5
_SECONDS_FOR_A_FIRST_WORKER = 5
_SECONDS_FOR_A_RESTART = 60
_SECONDS_TO_FETCH = 300
_TASKS_PER_THREAD = 3  # in flight, so that no worker waits for the client or for a slower one
_BLAS_THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_FOR_SHARDS = {
    # Otherwise each connection keeps its last thousand messages, with all their shards' texts.
    "distributed.admin.low-level-log-length": 0,
    # A shard's rows travel with its task by design, and their vectors pass Dask's 10 MB.
    "distributed.admin.large-graph-warning-threshold": "1TB",
}
# Measurements that only a dashboard would show, and that take a few percent of a core.
_NO_MONITORING = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
}


class DaskTeam(Team):
    is_remote = True

    def __init__(self, client: Client, name: str, threads: int) -> None:
        super().__init__(threads)
        self._client, self._name = client, name
        self._numbers = count()
        self._n_threads = self._count_threads(_SECONDS_FOR_A_FIRST_WORKER)

    def run(self, tasks: Iterable[tuple[K, Task[T] | None]]) -> Iterator[tuple[K, T | None]]:
        flying: deque[tuple[K, Future[Any] | None]] = deque()
        for key, task in tasks:
            flying.append((key, None if task is None else self._submit(task)))
            while len(flying) >= _TASKS_PER_THREAD * self._n_threads:
                yield self._finish(*flying.popleft())
        while flying:
            yield self._finish(*flying.popleft())

    def _submit(self, task: Task[T]) -> "Future[Any]":
        # Inside a partial, and with a key of ours, Dask neither searches nor hashes the texts.
        call = partial(attempt, task, polyseme.__version__)
        with self._explaining():
            key = f"polyseme-{self.job}{next(self._numbers):016x}"
            future: Future[Any] = self._client.submit(call, key=key)
        return future

    def _finish(self, key: K, future: "Future[Any] | None") -> tuple[K, Any]:
        if future is None:
            return key, None
        outcome = None
        while outcome is None:
            self._n_threads = self._count_threads(_SECONDS_FOR_A_RESTART)
            with self._explaining(), suppress(TimeoutError):
                future.exception(timeout=1)  # waits for the task, and not for its result to arrive
                outcome = future.result(timeout=_SECONDS_TO_FETCH)
                future.release()
        return key, self.accept(outcome)

    def _count_threads(self, patience: float) -> int:
        """Of all the workers, which may come and go."""
        deadline = time.monotonic() + patience
        while True:
            with self._explaining():
                if n_threads := sum(self._client.nthreads().values()):
                    return int(n_threads)
            if time.monotonic() > deadline:
                raise ClusterError(
                    f"The {self._name} has had no workers for {patience} seconds. Start some with "
                    "`dask worker ADDRESS`, or use --workers N to start them here."
                )
            time.sleep(0.1)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise ClusterError(
                "Several workers in turn have died while they had the same shard. If they "
                "ran out of memory, use fewer of them, --pool, or shorter lines."
            ) from error
        except Exception as error:
            is_cut_off = isinstance(error, OSError | futures.CancelledError)
            if is_cut_off or self._client.status != "running":
                raise ClusterError(f"Lost the connection to the {self._name}.") from error
            raise ClusterError(
                f"The {self._name} couldn't run a shard ({error!r:.300}). It and its workers need "
                f"the same Python and Dask as here, and polyseme {polyseme.__version__}."
            ) from error


@contextmanager
def remote_team(address: str) -> Iterator[Team]:
    """Each of a worker's threads takes a shard, so a shard gets one thread."""
    with _without_logs(), dask.config.set(_FOR_SHARDS), _closing(_connect(address)) as client:
        team = DaskTeam(client, f"scheduler at {address}", threads=1)
        try:
            yield team
        finally:
            with suppress(Exception):
                client.run(unload, team.job, on_error="ignore", callback_timeout=2)


def _connect(address: str) -> Client:
    """In a thread, since Dask's timeout doesn't cover a server that accepts and says nothing."""
    connected: futures.Future[Client] = futures.Future()

    def connect() -> None:
        try:
            connected.set_result(Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False))
        except Exception as error:
            connected.set_exception(error)

    threading.Thread(target=connect, daemon=True).start()
    try:
        return connected.result(timeout=1.5 * _SECONDS_TO_CONNECT)
    except Exception as error:  # of many kinds, by what is at the address
        connected.add_done_callback(lambda late: late.exception() or late.result().close())
        reason = str(error.__cause__ or error) or "no answer"
        # Dask tells only of its last try, which its deadline may cut short of the refusal.
        if "ConnectionRefused" in reason or isinstance(error.__cause__, TimeoutError):
            reason = "connection refused or timed out"
        raise ClusterError(
            f"Can't reach a Dask scheduler at {address} ({reason:.200}). Check the address, "
            "which is like tcp://HOST:8786, or use --workers N to start workers here."
        ) from error


@contextmanager
def local_team(n_workers: int) -> Iterator[Team]:
    """Each worker takes one shard at a time, on its share of the cores."""
    threads = max(available_threads() // n_workers, 1)
    # In place of Dask's own variables, one of which has glibc return every freed buffer at once.
    environment = dict.fromkeys(_BLAS_THREADS, str(threads))
    config = {
        "distributed.nanny.pre-spawn-environ": environment,
        **_FOR_SHARDS,
        **_NO_MONITORING,
    }
    with _without_logs(), _restoring(environment), dask.config.set(config), ExitStack() as stack:
        try:
            with _ctrl_c_held():
                cluster = LocalCluster(
                    n_workers=n_workers,
                    threads_per_worker=1,
                    processes=True,
                    host=_HOST,
                    # Even without a dashboard, the scheduler serves HTTP at this address.
                    dashboard_address=f"{_HOST}:0",
                    scheduler_kwargs={"dashboard": False},
                    memory_limit=0,  # so that nothing is paused, or spilt to disk as a pickle
                    silence_logs=logging.CRITICAL,
                )
                stack.enter_context(_closing(cluster))
            client = stack.enter_context(_closing(Client(cluster, set_as_default=False)))
        except (OSError, RuntimeError) as error:
            raise ClusterError(
                f"Can't start local workers ({error}). In a script, start them under "
                '`if __name__ == "__main__":`.'
            ) from error
        yield DaskTeam(client, "local scheduler", threads)


@contextmanager
def _closing(part: Any) -> Iterator[Any]:
    """A failure to shut down mustn't hide the job's own result."""
    try:
        yield part
    finally:
        with suppress(Exception):
            part.close()


@contextmanager
def _ctrl_c_held() -> Iterator[None]:
    """A terminal sends Ctrl-C to the workers too. Those that start in this block never see it."""
    if os.name != "posix":
        yield
        return
    resource_tracker.ensure_running()  # whose start would unblock the signal
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _restoring(names: Iterable[str]) -> Iterator[None]:
    """Dask passes variables to its workers by setting them in this process."""
    before = {name: os.environ.get(name) for name in (*names, "PYTHONHASHSEED")}
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value


@contextmanager
def _without_logs() -> Iterator[None]:
    """Dask logs a traceback for each fault that it mends, or that we go on to explain."""
    names = (
        "distributed",
        "distributed.client",
        "distributed.gc",
        "tornado.application",
        "asyncio",
    )
    levels = {logger: logger.level for logger in map(logging.getLogger, names)}
    try:
        for logger in levels:
            logger.setLevel(logging.CRITICAL + 1)
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
