"""A pre-training job without the loop. Run by torchrun, it saves the gradients of two processes."""

import sys
from pathlib import Path

import torch

from polyseme.nn import Elmo
from polyseme.pretrain.job import PretrainingJob
from polyseme.pretrain.setup import Request
from polyseme.progress import ignore_progress
from polyseme.training import Hardware, Team, joining_team
from polyseme.training.gradients import find_gradients

HARDWARE = Hardware(torch.device("cpu"), "float32", 1)
TEXTS = ["The play opens tonight.", "Children play.", "A b c d e f g h", "So it goes."]


def make_job(corpus, team=None, **settings):
    team = team or Team()
    if "from_model" not in settings:
        settings.setdefault("size", "tiny")
    request = Request(
        paths=[corpus],
        heldout=corpus,
        settings=settings,
        cache=Path(f"corpus-{team.rank}.cache"),
        progress=ignore_progress,
    )
    setup, text = request.begin(team.size)
    return PretrainingJob(
        setup.model, text, setup.plan, heldout=[], description={}, hardware=HARDWARE, team=team
    )


def pretraining_gradients(corpus, model, team):
    """Of a second step, so that the carried state counts. Five rows divide unevenly."""
    job = make_job(corpus, team, from_model=model, batch_size=5, unroll=7, negatives=6, dropout=0)
    for step in range(2):
        loss, *_ = find_gradients(job, step, HARDWARE, team)
    gradients = {name: value.grad.to_dense() for name, value in job.model.named_parameters()}
    return gradients | {"loss": torch.tensor(loss)} | job.carried()


def task_gradients(model, team):
    elmo = Elmo(model, n_mixes=2, layer_norm=True, trainable=True)
    module = torch.nn.parallel.DistributedDataParallel(elmo) if team.size > 1 else elmo
    for _ in range(2):  # a parameter that went unused would fail the second round
        elmo.zero_grad()
        first, second = module(elmo.prepare(TEXTS[team.share(len(TEXTS))])).mixes
        (team.size * (first * second.sin()).sum() / 1000).backward()
    return {name: value.grad for name, value in elmo.named_parameters()}


def all_gradients(corpus, model, team):
    return pretraining_gradients(corpus, model, team), task_gradients(model, team)


if __name__ == "__main__":
    with joining_team(HARDWARE.device) as joined:
        torch.save(all_gradients(*sys.argv[1:], joined), f"gradients-{joined.rank}.pt")
