"""`pretrain`."""

import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Unpack

from polyseme.checkpoint.layout import MODEL_FILE
from polyseme.errors import UsageError, check_number, warn
from polyseme.files import StrPath
from polyseme.nn.devices import explaining_memory
from polyseme.pretrain.corpus import Corpus
from polyseme.pretrain.job import PretrainingJob
from polyseme.pretrain.settings import Settings, checked
from polyseme.pretrain.setup import Request, Setup
from polyseme.progress import OnProgress, ignore_progress
from polyseme.report.curves import write_learning_curve
from polyseme.training import (
    Budget,
    Loop,
    OnRecord,
    Record,
    RunFolder,
    Team,
    joining_team,
    using_hardware,
)

_CACHE = "corpus.cache"
_ADVICE = "To train a model further, name it with --from."
_OVERFITTING = 1.05  # the last held-out perplexity over the best


@dataclass(frozen=True, kw_only=True)
class Result:
    model: Path
    curve: Path
    n_steps: int
    n_tokens: int
    perplexity: float | None  # held-out; None if the corpus was too small to spare any
    records: list[Record]  # the log


def pretrain(
    corpus: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    heldout: StrPath | None = None,
    max_steps: int | None = None,
    epochs: float | None = None,
    max_minutes: float | None = None,
    resume: bool = False,
    save_every: int | None = None,
    device: str = "cpu",
    precision: str = "auto",
    threads: int | None = None,
    progress: OnProgress = ignore_progress,
    on_start: Callable[[str], None] | None = None,
    on_record: OnRecord | None = None,
    _started: float | None = None,
    **settings: Unpack[Settings],
) -> Result | None:
    """Train a biLM on some files, in the folder `output`, which `load` then takes as a model.

    The arguments are the flags of `polyseme pretrain`; `--from` is `from_model`. Under `torchrun`,
    only the first process calls back and gets a result.

    Args:
        on_start: called with a description of the run, before its first step.
        on_record: called with each line of the log.
    """
    started = time.monotonic() if _started is None else _started  # the command's own start
    paths = [corpus] if isinstance(corpus, str | os.PathLike) else list(corpus)
    if not paths:
        raise UsageError("The corpus is empty: give at least one file.")
    if save_every is not None:
        check_number("save_every", save_every, whole=True)
    budget = Budget(max_steps=max_steps, epochs=epochs, max_minutes=max_minutes)
    folder = RunFolder(output)
    request = Request(
        paths=paths,
        heldout=heldout,
        settings=checked(settings),
        cache=folder.path / _CACHE,
        progress=progress,
    )
    with (
        using_hardware(device, precision, threads) as hardware,
        explaining_memory("A lower --batch-size, --unroll or --negatives needs less."),
        joining_team(hardware.device) as team,
        folder.claimed(resume=resume, advice=_ADVICE) if team.leads else nullcontext(),
    ):
        setup, text, earlier_budget = _set_up(request, folder, team)
        job = PretrainingJob(
            setup.model,
            text,
            setup.plan,
            heldout=setup.heldout,
            description=setup.describe(),
            hardware=hardware,
            team=team,
        )
        if on_start and team.leads:
            processes = f" in each of {team.size} processes" if team.size > 1 else ""
            on_start(f"{_describe(setup, text, job)}; {hardware}{processes}.")
        loop = Loop(
            job=job,
            folder=folder,
            budget=budget or earlier_budget or Budget(epochs=setup.plan.recipe.epochs),
            hardware=hardware,
            team=team,
            seed=setup.plan.seed,
            started=started,
            save_every=save_every,
            export=partial(job.export, folder.path),
            progress=progress,
            on_record=on_record,
        )
        del setup  # and with it a copy of the weights
        loop.run()
        if not team.leads:
            return None
        request.cache.unlink(missing_ok=True)
        return _finish(folder)


def _set_up(request: Request, folder: RunFolder, team: Team) -> tuple[Setup, Corpus, Budget]:
    """The leader goes first, so that the others find the corpus tokenised."""
    if team.size > 1 and "-" in (*request.paths, request.heldout):
        raise UsageError("Several processes can't share stdin. Give the text as a file.")
    if not team.leads:
        team.wait()
    if snapshot := folder.snapshot():
        found = request.resume(Setup.from_description(snapshot.description, folder.checkpoint))
    else:
        found = request.begin(team.size)
    if team.leads:
        team.wait()
    return *found, snapshot.budget if snapshot else Budget()


def _describe(setup: Setup, corpus: Corpus, job: PretrainingJob) -> str:
    return (
        f"{corpus.n_tokens:,} tokens, in {job.steps_per_epoch:,} steps an epoch; "
        f"{len(job.vocabulary.words):,} words, which cover {1 - job.vocabulary.unknown_share:.1%}; "
        f"{setup.model.n_parameters:,} parameters"
    )


def _finish(folder: RunFolder) -> Result:
    records = folder.records()
    write_learning_curve(folder.curve, records, title=folder.path.resolve().name)
    # JSON has null for infinity.
    perplexities = [r["perplexity"] or math.inf for r in records if "perplexity" in r]
    if perplexities and perplexities[-1] > _OVERFITTING * min(perplexities):
        warn(
            f"Held-out perplexity rose from {min(perplexities):.1f} to {perplexities[-1]:.1f}. If "
            "the loss fell meanwhile, the model is learning the corpus by heart: train for less "
            "time, or raise --dropout. Otherwise, lower --learning-rate."
        )
    return Result(
        model=folder.path / MODEL_FILE,
        curve=folder.curve,
        n_steps=records[-1]["step"],
        n_tokens=records[-1]["tokens"],
        perplexity=perplexities[-1] if perplexities else None,
        records=records,
    )
