"""A real Dask scheduler and worker processes, all on 127.0.0.1."""

import gc
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import tracemalloc
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import psutil
import pytest
from support import COMMAND, posix_only, run_process
from support.sharding import contents, labelled_text, numbered_text, shards_in

import polyseme
from polyseme.cluster import Sharding
from polyseme.data.tables import chunks
from polyseme.pipelines import embed_corpus
from polyseme.pipelines.corpus import input_shards

pytestmark = [pytest.mark.slow, posix_only]

HERE = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
# Run in each worker: notes every load of a model, and holds tasks back while the file `hold` is
# in the worker's folder, so that a test can act in the middle of a run however fast that is.
PRELOAD = """
import os, time
from polyseme.embedder import loading
from polyseme.pipelines.corpus import sharded
from polyseme.pipelines.tabular import folds

def note(name):
    with open(name, "a") as file:
        print(os.getpid(), file=file)

def hold():
    if os.path.exists("hold"):
        note("holding")
    while os.path.exists("hold"):
        time.sleep(0.02)

def load(*arguments, load=loading.load_spec):
    note("loads")
    return load(*arguments)

def write(path, rows, write=sharded.write_shard):
    if int(path.name[:7]) >= 3:
        hold()
    write(path, rows)

def cached(*arguments, cached=folds.load_cached):
    hold()
    return cached(*arguments)

if sharded.write_shard.__name__ != "write":  # Dask imports this file several times
    loading.load_spec, sharded.write_shard, folds.load_cached = load, write, cached
"""


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


@contextmanager
def started(*command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Cluster:
    def __init__(self, folder, stack):
        self.folder, self._stack, self.workers = folder, stack, []
        (folder / "preload.py").write_text(PRELOAD)
        self.scheduler = self._start("scheduler", "--port", 0, "--scheduler-file", "address")
        file = folder / "address"
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def fill(self):
        from distributed import Client

        self.workers = [worker for worker in self.workers if worker.poll() is None]
        flags = "--no-nanny", "--nthreads", 1, "--preload", "preload.py", "--local-directory", "."
        while len(self.workers) < 2:
            self.workers.append(self._start("worker", self.address, *flags))
        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=90)
        for name in "loads", "holding":
            (self.folder / name).write_text("")

    def noted(self, name):
        return list(map(int, (self.folder / name).read_text().split()))

    @contextmanager
    def holding(self):
        (self.folder / "hold").touch()
        try:
            yield
        finally:
            (self.folder / "hold").unlink()

    def kill_a_busy_worker(self):
        pid = wait_until(lambda: self.noted("holding"))[0]
        (worker,) = (worker for worker in self.workers if worker.pid == pid)
        worker.kill()
        worker.wait()

    def _start(self, *arguments):
        command = sys.executable, "-m", "dask", *arguments, *HERE
        process = started(*command, cwd=self.folder, stderr=subprocess.DEVNULL)
        return self._stack.enter_context(process)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("cluster"), stack)


@pytest.fixture
def cluster(running):
    running.fill()
    return running


@pytest.fixture(scope="module")
def big(tiny, tmp_path_factory):
    """The start of a command on more shards than are ever in flight, and what it should write."""
    folder = tmp_path_factory.mktemp("big")
    (folder / "in.txt").write_text(numbered_text(7000))
    embed_corpus(folder / "in.txt", folder / "out.jsonl", model=tiny, layers="top")
    flags = "embed", folder / "in.txt", "--model", tiny, "--layers", "top"
    return flags, (folder / "out.jsonl").read_bytes()


def client(*arguments, **options):
    return started(*COMMAND, *arguments, stderr=subprocess.PIPE, text=True, **options)


def test_workers_give_a_local_runs_vectors_and_load_the_model_once(cluster, big, command):
    flags, expected = big
    Path("local.jsonl").write_bytes(expected)
    outcome = command(*flags, "-o", "out", "--scheduler", cluster.address)
    assert (outcome.status, outcome.stderr.count("\n")) == (0, 1), outcome.stderr
    assert len(shards_in("out")) > 8
    assert contents("out") == contents("local.jsonl")
    assert sorted(cluster.noted("loads")) == sorted(worker.pid for worker in cluster.workers)


def test_the_client_reads_only_a_little_ahead(cluster):
    with Sharding(scheduler=cluster.address).executor() as executor:
        numbers = iter(range(1000))
        results = executor.run((number, os.getpid) for number in numbers)
        assert [next(results)[0] for _ in range(10)] == list(range(10))
        assert next(numbers) <= 10 + 3 * 2


@pytest.mark.parametrize("is_local", [False, True])
def test_the_client_lets_go_of_finished_shards(cluster, is_local):
    n_shards, shard_bytes = 100, 1 << 20
    sharding = Sharding(workers=1) if is_local else Sharding(scheduler=cluster.address)
    with sharding.executor() as executor:
        tracemalloc.start()
        try:
            tasks = ((None, partial(len, os.urandom(shard_bytes))) for _ in range(n_shards))
            assert [size for _, size in executor.run(tasks)] == [shard_bytes] * n_shards
            gc.collect()
            held, _ = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert held < 20 * shard_bytes  # the last few may still be on their way out


def test_a_killed_worker_loses_and_duplicates_nothing(cluster, big):
    flags, expected = big
    with client(*flags, "-o", "out.jsonl", "--scheduler", cluster.address) as process:
        with cluster.holding():
            cluster.kill_a_busy_worker()
        assert process.communicate(timeout=90)[1].startswith("Wrote 7,000 sentences")
    assert Path("out.jsonl").read_bytes() == expected


def test_a_killed_client_resumes_while_its_tasks_live_on(cluster, big, command):
    flags, expected = big
    flags = *flags, "-o", "out.jsonl", "--scheduler", cluster.address
    with cluster.holding(), client(*flags):
        wait_until(lambda: cluster.noted("holding") and shards_in("out.jsonl.partial"))
    assert not Path("out.jsonl").exists()
    assert "from an earlier run" in command(*flags, "--resume").stderr
    assert Path("out.jsonl").read_bytes() == expected
    assert sorted(os.listdir()) == [".out.jsonl.manifest", "out.jsonl"]


def test_workers_warn_once_in_each_run(cluster, embed, monkeypatch):
    monkeypatch.setattr(input_shards, "_SMALLEST", 5)
    proteins = "".join(f"{first}{'CDEFGHIKLM' * 4}\n" for first in "ACDEFGHIKL")
    for _ in range(2):
        outcome = embed("in.txt", proteins, "-o", "out.h5", "--scheduler", cluster.address)
        assert outcome.stderr.count("warning: ") == 1
        assert "warning: 'ACDEFGHIKLM" in outcome.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs a path that differs between processes")
def test_workers_that_do_not_share_the_storage(cluster, embed, tiny_copy, seeded):
    flags = "in.txt", "a b", "--scheduler", cluster.address
    embed(*flags, "-o", "/proc/self/cwd/out.h5").assert_error("can't see", "same path")
    flags = *flags, "-o", "out.h5", "--model", "/proc/self/cwd/model"
    embed(*flags).assert_error("On the worker", "There is no file")
    shutil.copytree(seeded("tanh"), cluster.folder / "model")
    embed(*flags).assert_error("On the worker", "is not the biLM")
    assert sorted(os.listdir()) == ["in.txt", "model"]


@pytest.mark.parametrize("method", ["multinomial-nb", "lda"])
def test_workers_fit_a_local_runs_classifier(cluster, fit, monkeypatch, method):
    monkeypatch.setattr(chunks, "_MOST_ROWS", 20)
    table, flags = labelled_text(300), ("--method", method, "--json")
    expected = fit(table, *flags).stdout, Path("saved").read_bytes()
    outcome = fit(table, *flags, "--scheduler", cluster.address)
    assert (outcome.stdout, Path("saved").read_bytes()) == expected


def test_a_workers_mistake_names_its_line(cluster, fit):
    table = labelled_text(60).assign(size=[n / 7 for n in range(59)] + [None])
    flags = "--method", "lda", "--numeric", "size", "--scheduler", cluster.address
    fit(table, *flags, fails=True).assert_error("train.csv:61: column 'size' has a missing value")


def test_a_fit_counts_a_killed_workers_shard_once(cluster, fit, tiny):
    table = labelled_text(2000).assign(unused="x" * 500)
    flags = "--features", "elmo", "--model", tiny, "--drop", "unused", "--json"
    fit(table, *flags)
    command = "classify", "fit", "train.csv", "--target", "kind", "-o", "theirs", *flags
    with ExitStack() as stack:
        with cluster.holding():
            process = stack.enter_context(client(*command, "--scheduler", cluster.address))
            cluster.kill_a_busy_worker()
        assert "Learnt from 2,000 rows" in process.communicate(timeout=90)[1]
    ours, theirs = map(polyseme.pipelines.load_classifier, ("saved", "theirs"))
    # BLAS may sum in another order on another number of threads.
    assert theirs.predict_proba(table) == pytest.approx(ours.predict_proba(table), abs=1e-6)
    assert theirs._fitted.model.on_matrix.class_count_.sum() == 2000


@pytest.mark.parametrize(("listens", "reason"), [(False, "refused"), (True, "no answer")])
def test_an_unreachable_scheduler(listens, reason):
    Path("in.txt").write_text("a")
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        address = f"tcp://127.0.0.1:{port.getsockname()[1]}"
        outcome = run_process("embed", "in.txt", "-o", "out.h5", "--scheduler", address)
    outcome.assert_error(f"Can't reach a Dask scheduler at {address}", reason)
    assert outcome.stderr.count("\n") == 1
    assert os.listdir() == ["in.txt"]


def test_a_scheduler_with_no_workers_and_one_that_dies(embed, big, monkeypatch, tmp_path_factory):
    monkeypatch.setattr("polyseme.cluster.dask_executor._SECONDS_FOR_A_FIRST_WORKER", 0.2)
    with ExitStack() as stack:
        cluster = Cluster(tmp_path_factory.mktemp("doomed"), stack)
        flags = "-o", "out.h5", "--scheduler", cluster.address
        embed("in.txt", "a", *flags).assert_error("has had no workers", "dask worker")
        assert os.listdir() == ["in.txt"]
        cluster.fill()
        with cluster.holding(), client(*big[0], *flags) as process:
            wait_until(lambda: cluster.noted("holding"))
            cluster.scheduler.kill()
            note, error = process.communicate(timeout=90)[1].splitlines()
    assert "--resume" in note
    assert error.startswith("error: Lost the connection to the scheduler")


def test_local_workers_stay_on_this_machine_and_stop_cleanly(big, command):
    flags, expected = big
    flags = *flags, "-o", "out.jsonl"
    with client(*flags, "--workers", 2, start_new_session=True) as process:
        wait_until(lambda: shards_in("out.jsonl.partial"))
        process.send_signal(signal.SIGSTOP)  # which keeps the run from ending
        family = [parent := psutil.Process(process.pid), *parent.children()]
        sockets = [found for member in family for found in member.net_connections()]
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        process.send_signal(signal.SIGCONT)
        (note,) = process.communicate(timeout=90)[1].splitlines()
    assert sum(found.status == psutil.CONN_LISTEN for found in sockets) >= 6
    assert {found.laddr.ip for found in sockets} == {"127.0.0.1"}
    assert (process.returncode, "--resume goes on" in note) == (130, True)
    assert os.listdir() == ["out.jsonl.partial"]

    outcome = command(*flags, "--workers", 2, "--resume")
    assert (outcome.stderr.count("\n"), "from an earlier run" in outcome.stderr) == (1, True)
    assert Path("out.jsonl").read_bytes() == expected


def test_local_workers_die_with_their_client(big):
    def is_alive(child):
        return child.is_running() and child.status() != psutil.STATUS_ZOMBIE

    with client(*big[0], "-o", "out.shards", "--workers", 1) as process:
        wait_until(lambda: shards_in("out.shards"))
        children = psutil.Process(process.pid).children()
    assert children
    wait_until(lambda: not any(map(is_alive, children)))
