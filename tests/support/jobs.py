"""Ways to run and stop a pre-training job. Under torchrun, this saves two processes' gradients."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import torch

from polyseme.nn import Elmo
from polyseme.pretrain.settings import given_settings
from polyseme.pretrain.setup import JobBuilder
from polyseme.progress import ignore_progress
from polyseme.training import Hardware, ProcessGroup, joining_processes
from polyseme.training.gradients import find_gradients

HARDWARE = Hardware(torch.device("cpu"), "float32", 1)
TEXTS = ["The play opens tonight.", "Children play.", "A b c d e f g h", "So it goes."]


def stop_after(n_steps):
    steps = iter(range(2, 10_000))  # the signal arrives as the next step begins

    def progress(update):
        if update.task == "Training" and next(steps) == n_steps:
            signal.raise_signal(signal.SIGINT)

    return progress


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    done = subprocess.run(
        [*launcher, "--master-addr=127.0.0.1", f"--master-port={port}", *map(str, arguments)],
        env=os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)},  # the loopback
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


def make_job(corpus, processes=None, **settings):
    processes = processes or ProcessGroup()
    if "from_model" not in settings:
        settings.setdefault("size", "tiny")
    builder = JobBuilder(
        paths=[corpus],
        settings=given_settings({"heldout": corpus, **settings}),
        cache=Path(f"corpus-{processes.rank}.cache"),
        hardware=HARDWARE,
        processes=processes,
        progress=ignore_progress,
    )
    return builder.begin()


def pretraining_gradients(corpus, model, processes):
    """Of a second step, so that the carried state counts. Five rows divide unevenly."""
    job = make_job(
        corpus, processes, from_model=model, batch_size=5, unroll=7, negatives=6, dropout=0
    )
    for step in range(2):
        loss, *_ = find_gradients(job, step, HARDWARE, processes)
    gradients = {name: value.grad.to_dense() for name, value in job.model.named_parameters()}
    return gradients | {"loss": torch.tensor(loss)} | job.carried()


def task_gradients(model, processes):
    elmo = Elmo(model, n_mixes=2, layer_norm=True, trainable=True)
    module = torch.nn.parallel.DistributedDataParallel(elmo) if processes.size > 1 else elmo
    for _ in range(2):  # a parameter that went unused would fail the second round
        elmo.zero_grad()
        first, second = module(elmo.prepare(TEXTS[processes.share(len(TEXTS))])).mixes
        (processes.size * (first * second.sin()).sum() / 1000).backward()
    return {name: value.grad for name, value in elmo.named_parameters()}


def all_gradients(corpus, model, processes):
    return pretraining_gradients(corpus, model, processes), task_gradients(model, processes)


if __name__ == "__main__":
    with joining_processes(HARDWARE.device) as joined:
        torch.save(all_gradients(*sys.argv[1:], joined), f"gradients-{joined.rank}.pt")
