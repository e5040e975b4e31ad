"""An executor on Dask workers. No other module imports Dask."""

import logging
import os
import secrets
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
from polyseme.cluster.executor import Executor, K, T, Task, run_on_worker
from polyseme.embedder.loading import unload
from polyseme.engine import available_threads
from polyseme.errors import ClusterError
from polyseme.errors.arguments import argument, uses_flags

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


class DaskExecutor(Executor):
    is_local = False

    def __init__(self, client: Client, name: str, threads: int) -> None:
        super().__init__(threads)
        self._client, self._name = client, name
        self._job, self._numbers = secrets.token_hex(8), count()
        self._n_threads = self._count_threads(_SECONDS_FOR_A_FIRST_WORKER)

    def run(self, tasks: Iterable[tuple[K, Task[T] | None]]) -> Iterator[tuple[K, T | None]]:
        in_flight: deque[tuple[K, Future[Any] | None]] = deque()
        for key, task in tasks:
            in_flight.append((key, None if task is None else self._submit(task)))
            while len(in_flight) >= _TASKS_PER_THREAD * self._n_threads:
                yield self._finish(*in_flight.popleft())
        while in_flight:
            yield self._finish(*in_flight.popleft())

    def _submit(self, task: Task[T]) -> "Future[Any]":
        # Inside a partial, and with a key of ours, Dask neither searches nor hashes the texts.
        call = partial(run_on_worker, task, polyseme.__version__, uses_flags())
        with self._explaining_errors():
            key = f"polyseme-{self._job}{next(self._numbers):016x}"
            future: Future[Any] = self._client.submit(call, key=key)
        return future

    def _finish(self, key: K, future: "Future[Any] | None") -> tuple[K, Any]:
        if future is None:
            return key, None
        result = None
        while result is None:
            self._n_threads = self._count_threads(_SECONDS_FOR_A_RESTART)
            with self._explaining_errors(), suppress(TimeoutError):
                future.exception(timeout=1)  # waits for the task, and not for its result to arrive
                result = future.result(timeout=_SECONDS_TO_FETCH)
                future.release()
        return key, self.unwrap(result)

    def _count_threads(self, seconds: float) -> int:
        """Of all the workers, which may come and go."""
        deadline = time.monotonic() + seconds
        while True:
            with self._explaining_errors():
                if n_threads := sum(self._client.nthreads().values()):
                    return int(n_threads)
            if time.monotonic() > deadline:
                raise ClusterError(
                    f"The {self._name} has had no workers for {seconds} seconds. Start some with "
                    f"`dask worker ADDRESS`, or use {argument('workers')} to start them here."
                )
            time.sleep(0.1)

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise ClusterError(
                "Several workers in turn have died while they had the same shard. If they "
                f"ran out of memory, use fewer of them, {argument('pool')}, or shorter lines."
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
def remote_executor(address: str) -> Iterator[Executor]:
    """Each of a worker's threads takes a shard, so a shard gets one thread."""
    with _without_logs(), dask.config.set(_FOR_SHARDS), _closing(_connect(address)) as client:
        executor = DaskExecutor(client, f"scheduler at {address}", threads=1)
        try:
            yield executor
        finally:
            with suppress(Exception):
                for model in executor.models:
                    client.run(unload, *model, on_error="ignore", callback_timeout=2)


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
            f"which is like tcp://HOST:8786, or use {argument('workers')} to start workers here."
        ) from error


@contextmanager
def local_executor(n_workers: int) -> Iterator[Executor]:
    """Each worker takes one shard at a time, on its share of the cores."""
    threads = max(available_threads() // n_workers, 1)
    # In place of Dask's own variables, one of which has glibc return every freed buffer at once.
    environment = dict.fromkeys(_BLAS_THREADS, str(threads))
    config = {
        "distributed.nanny.pre-spawn-environ": environment,
        **_FOR_SHARDS,
        **_NO_MONITORING,
    }
    with (
        _without_logs(),
        _restoring_environment(environment),
        dask.config.set(config),
        ExitStack() as stack,
    ):
        try:
            with _blocking_ctrl_c():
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
        yield DaskExecutor(client, "local scheduler", threads)


@contextmanager
def _closing(part: Any) -> Iterator[Any]:
    """A failure to shut down mustn't hide the job's own result."""
    try:
        yield part
    finally:
        with suppress(Exception):
            part.close()


@contextmanager
def _blocking_ctrl_c() -> Iterator[None]:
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
def _restoring_environment(names: Iterable[str]) -> Iterator[None]:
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
