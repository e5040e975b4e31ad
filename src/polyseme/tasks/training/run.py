"""`train`."""

import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from polyseme.checkpoint.layout import MODEL_FILE
from polyseme.embedder.record import BilmRecord, Running, WarmUp, as_place
from polyseme.errors import UsageError
from polyseme.errors.arguments import check_choice, check_number
from polyseme.files import StrPath
from polyseme.nn.devices import explaining_memory
from polyseme.progress import OnProgress, ignore_progress
from polyseme.tasks.catalogue import TASKS
from polyseme.tasks.common import datasets
from polyseme.tasks.common.bilm import FrozenBilm
from polyseme.tasks.common.stored import read_header, read_model
from polyseme.tasks.model import TaskModel
from polyseme.tasks.training.data import TrainingData
from polyseme.tasks.training.job import TaskJob
from polyseme.tasks.training.settings import TrainingSettings
from polyseme.tasks.training.setup import describe, new_model
from polyseme.text import TOKENIZERS
from polyseme.training import Budget, Loop, OnRecord, RunFolder, Team, using_hardware

_FEWEST_STEPS = 400  # of a run with no limit, however small its data


def train(
    task: str,
    *,
    train: StrPath | Sequence[StrPath],
    output: StrPath,
    dev: StrPath | Sequence[StrPath] | None = None,
    elmo: StrPath | None = "mini",
    options: StrPath | None = None,
    tokenizer: str | None = None,
    warm_up: WarmUp = None,
    word_vectors: StrPath | None = None,
    max_steps: int | None = None,
    epochs: float | None = None,
    max_minutes: float | None = None,
    resume: bool = False,
    overwrite: bool = False,
    cache_gb: float = 3.0,
    cache_dir: StrPath | None = None,
    precision: str = "float32",
    device: str = "cpu",
    threads: int | None = None,
    progress: OnProgress = ignore_progress,
    on_start: Callable[[str], None] | None = None,
    on_record: OnRecord | None = None,
    _started: float | None = None,
    **choices: Any,
) -> TaskModel:
    """Train a model in the folder `output`, and return the one that was best on `dev`.

    The arguments are the flags of `polyseme task train`; `--lambda` is `penalty`.

    Args:
        elmo: anything that `polyseme.load` takes; None or "none" for the same model without it.
        on_start: called with a description of the run, before its first step.
        on_record: called with each line of the log.
    """
    started = time.monotonic() if _started is None else _started  # the command's own start
    check_choice("The task", task, TASKS)
    check_number("--cache-gb", cache_gb, least=0)
    if tokenizer is not None:
        check_choice("tokenizer", tokenizer, TOKENIZERS)
    own = {name: choices.pop(name) for name in TrainingSettings.__annotations__ if name in choices}
    settings, reading = TrainingSettings(**own), datasets.as_options(choices)  # type: ignore[arg-type]
    size = settings.size_for(TASKS[task])
    budget = Budget(max_steps=max_steps, epochs=epochs, max_minutes=max_minutes)
    running = Running(precision=precision, device=device, threads=threads, progress=progress)
    folder = RunFolder(output)
    model_file = folder.path / MODEL_FILE

    with ExitStack() as stack:
        hardware = stack.enter_context(using_hardware(device, "auto", threads))
        stack.enter_context(explaining_memory("A lower --batch-size needs less."))
        advice = "Or add --overwrite."
        stack.enter_context(folder.claimed(resume=resume, overwrite=overwrite, advice=advice))
        if model_file.exists():
            read_header(model_file)  # which refuses a biLM, so that one is never replaced
        bilm = record = None
        if elmo is None or elmo == "none":
            settings.check_without_elmo()
        else:
            embedder, record = BilmRecord(
                model=None if elmo == "mini" else as_place(elmo),
                options=as_place(options),
                tokenizer=tokenizer,
                warm_up=warm_up,
                layers=settings.elmo_layers,
            ).load(running)
            top_only, n_bytes = settings.elmo_layers == "top", int(cache_gb * 1e9)
            bilm = FrozenBilm(embedder, top_only=top_only, n_bytes=n_bytes, folder=cache_dir)
            stack.callback(bilm.close)
            tokenizer = record.tokenizer
        data = TrainingData.read(task, _listed(train), _listed(dev), reading, tokenizer or "words")
        model = new_model(data, settings, bilm, record, word_vectors)
        description = describe(model, data, settings)
        job = TaskJob(model.to(hardware.device), bilm, data, settings, description, model_file)
        earlier = _earlier_budget(folder, description, resume=resume, overwrite=overwrite)
        n_steps = max(math.ceil(size.epochs * job.steps_per_epoch), _FEWEST_STEPS)
        if on_start:
            n_parameters = sum(parameter.numel() for parameter in model.parameters())
            on_start(
                f"Training on {data.summary}. {n_parameters:,} parameters; "
                f"{job.steps_per_epoch:,} steps an epoch; {hardware}."
            )
        Loop(
            job=job,
            folder=folder,
            budget=budget or earlier or Budget(max_steps=n_steps),
            hardware=hardware,
            team=Team(),
            seed=settings.seed,
            started=started,
            evaluate_every=job.evaluate_every,
            has_stalled=lambda: job.has_stalled,
            progress=progress,
            on_record=on_record,
        ).run()
    running = replace(running, device=str(hardware.device), progress=ignore_progress)
    return TaskModel(model_file, read_model(model_file), bilm, running)


def _listed(paths: StrPath | Sequence[StrPath] | None) -> list[StrPath]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths or ())


def _earlier_budget(
    folder: RunFolder, description: dict[str, Any], *, resume: bool, overwrite: bool
) -> Budget | None:
    """Of the run that is resumed. With both flags, the same run goes on and another is replaced."""
    if resume and (snapshot := folder.snapshot()):
        differing = [
            key for key in description if snapshot.description.get(key) != description[key]
        ]
        if not differing:
            return snapshot.budget
        if not overwrite:
            raise UsageError(
                f"The run in {folder.path} had another {differing[0]}. Resume it with the same "
                "files and flags, or start again with --overwrite."
            )
    folder.forget_run()
    return None
