"""`train`."""

import hashlib
import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from polyseme.checkpoint.layout import MODEL_FILE
from polyseme.data.records import RecordOptions
from polyseme.data.word_vectors import read_word_vectors
from polyseme.embedder.record import BilmRecord, Running, WarmUp, as_place
from polyseme.errors import DataError, UsageError, check_choice, check_number, warn
from polyseme.files import StoredFile, StrPath
from polyseme.metrics.classification import natural_order
from polyseme.progress import OnProgress, ignore_progress
from polyseme.report.plain import counted
from polyseme.tasks import datasets
from polyseme.tasks.catalogue import TASKS
from polyseme.tasks.example import Example
from polyseme.tasks.frozen import FrozenBilm
from polyseme.tasks.inputs import ElmoUse
from polyseme.tasks.job import TaskJob
from polyseme.tasks.model import FORMAT_VERSION, KIND, Blueprint, Model
from polyseme.tasks.settings import Settings
from polyseme.tasks.task import Task
from polyseme.tasks.trained import TaskModel
from polyseme.tasks.vocabulary import Vocabulary, word_key
from polyseme.text import TOKENIZERS
from polyseme.training import Budget, Loop, OnRecord, RunFolder, Team, using_hardware

_FEWEST_STEPS = 400  # of a run with no limit, however small its data
_OTHER_WORDS = 50_000  # of a file of vectors, that are kept for words that training lacks


def train(
    task: str,
    *,
    train: StrPath | Sequence[StrPath],
    output: StrPath,
    dev: StrPath | None = None,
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
    started: float | None = None,
    **choices: Any,
) -> TaskModel:
    """Train a model in the folder `output`, and return the one that was best on `dev`.

    The arguments are the flags of `polyseme task train`; `--lambda` is `penalty`.

    Args:
        elmo: anything that `polyseme.load` takes; None or "none" for the same model without it.
        on_start: called with a description of the run, before its first step.
        on_record: called with each line of the log.
        started: the `time.monotonic()` that `max_minutes` counts from; by default, now.
    """
    started = time.monotonic() if started is None else started
    check_choice("The task", task, TASKS)
    check_number("--cache-gb", cache_gb, least=0)
    if resume and overwrite:
        raise UsageError("--resume and --overwrite contradict each other.")
    if tokenizer is not None:
        check_choice("tokenizer", tokenizer, TOKENIZERS)
    own = {name: choices.pop(name) for name in Settings.__annotations__ if name in choices}
    settings, reading = Settings(**own), datasets.as_options(choices)  # type: ignore[arg-type]
    size, budget = (
        settings.size_for(TASKS[task]),
        Budget(max_steps=max_steps, epochs=epochs, max_minutes=max_minutes),
    )
    running = Running(precision=precision, device=device, threads=threads, progress=progress)
    folder = RunFolder(output)

    with (
        using_hardware(device, "auto", threads) as hardware,
        folder.claimed(resume=resume, overwrite=overwrite, advice="Or add --overwrite."),
    ):
        if overwrite and (earlier := folder.path / MODEL_FILE).exists():
            with StoredFile(earlier, kind=KIND, newest_version=FORMAT_VERSION):
                pass  # a biLM is never replaced
        bilm = record = use = None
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
            use = ElmoUse(
                n_layers=bilm.shape[0],
                dim=bilm.shape[1],
                at=settings.elmo_at,
                layer_norm=settings.layer_norm,
                dropout=size.elmo_dropout,
                penalty=size.penalty,
            )
        with closing(bilm) if bilm else nullcontext():
            tokenizer = (record and record.tokenizer) or tokenizer or "words"
            paths = [train] if isinstance(train, str | os.PathLike) else list(train)
            examples, scored, told = _read(TASKS[task], paths, dev, reading, tokenizer)
            vocabulary, fixed = _words(examples, word_vectors)
            labels = {label for example in examples for label in TASKS[task].labels(example)}
            blueprint = Blueprint(
                task=task,
                labels=sorted(labels, key=lambda label: (natural_order(label), label)),
                tokenizer=tokenizer,
                vocabulary=vocabulary,
                inputs=size.inputs
                if fixed is None
                else replace(size.inputs, word_dim=fixed.shape[1]),
                layers=dict(size.layers),
                dropout=size.dropout,
                elmo=use,
                bilm=record,
                columns={"text": list(reading.text), "label": reading.label},
            )
            torch.manual_seed(settings.seed)
            model = Model(blueprint, fixed).to(hardware.device)
            model.bilm = bilm
            lessons = list(model.task.lessons(examples))
            if not lessons:
                raise DataError(f"{paths[0]} has no words to learn from.")
            description = _describe(blueprint, settings, examples, scored, fixed)
            job = TaskJob(model, lessons, scored, settings, size, description=description)
            if overwrite:
                folder.forget_run()
            if snapshot := folder.snapshot():
                _check_same(snapshot.description, description, folder.path)
                budget = budget or snapshot.budget
            n_steps = max(math.ceil(size.epochs * job.steps_per_epoch), _FEWEST_STEPS)
            if on_start:
                n_parameters = sum(parameter.numel() for parameter in model.parameters())
                on_start(
                    f"{told} {counted(len(labels), 'label')}; {n_parameters:,} parameters; "
                    f"{job.steps_per_epoch:,} steps an epoch; {hardware}."
                )
            Loop(
                job=job,
                folder=folder,
                budget=budget or Budget(max_steps=n_steps),
                hardware=hardware,
                team=Team(),
                seed=settings.seed,
                started=started,
                evaluate_every=job.evaluate_every,
                has_stalled=lambda: job.has_stalled,
                progress=progress,
                on_record=on_record,
            ).run()
        best, header = Model.read(folder.path / MODEL_FILE)
    best.bilm = bilm
    return TaskModel(best.to(hardware.device), header, replace(running, progress=ignore_progress))


def _read(
    task: Task,
    paths: Sequence[StrPath],
    dev: StrPath | None,
    options: RecordOptions,
    tokenizer: str,
) -> tuple[list[Example], list[Example], str]:
    """The examples to learn from, those to score on, and a sentence that says so."""
    if not paths:
        raise UsageError("Give at least one file to train on.")

    def read(*files: StrPath) -> list[Example]:
        return [e for f in files for e in datasets.read_examples(task, f, options, tokenizer, True)]

    task.check(examples := read(*paths), ", ".join(map(str, paths)))
    if dev is None:
        examples, scored = datasets.hold_out(task, examples)
        how = f"{len(scored):,} more are held out as dev, since there is no --dev"
        if not scored:
            warn("There are too few examples to hold any out, so the last model is kept.")
    else:
        known = {label for example in examples for label in task.labels(example)}
        if unknown := datasets.find_unknown(task, whole := read(dev), known):
            raise DataError(f"{unknown} Correct it, or add examples of it to training.")
        scored = datasets.some_of(whole)
        some = f"a sample of {len(scored):,} of " * (len(scored) < len(whole))
        how = f"dev is {some}{len(whole):,}"
    return examples, scored, f"Training on {counted(len(examples), 'example')}; {how}."


def _words(
    examples: Sequence[Example], path: StrPath | None
) -> tuple[Vocabulary, torch.Tensor | None]:
    """The vocabulary, and its vectors from a file, if there is one."""
    vocabulary = Vocabulary.of(dict.fromkeys(t.words for e in examples for t in e.texts))
    if path is None:
        return vocabulary, None
    found = read_word_vectors(path, vocabulary.word_ids, n_others=_OTHER_WORDS, key=word_key)
    if found.keys().isdisjoint(vocabulary.words):
        raise DataError(f"{path} has none of training's words. Is it another language's?")
    vocabulary = replace(vocabulary, words=list(dict.fromkeys([*vocabulary.words, *found])))
    zeros = np.zeros_like(next(iter(found.values())))
    table = np.stack([zeros, *(found.get(word, zeros) for word in vocabulary.words)])
    return vocabulary, torch.from_numpy(table).half()


def _describe(
    blueprint: Blueprint,
    settings: Settings,
    examples: Sequence[Example],
    dev: Sequence[Example],
    fixed: torch.Tensor | None,
) -> dict[str, Any]:
    """What a resumed run must share with its checkpoint, by the names of the flags."""

    def digest(part: Sequence[Example]) -> str:
        found = hashlib.sha256()
        for texts, target, *_ in part:
            found.update(ascii(([text.words for text in texts], target)).encode())
        return found.hexdigest()

    bilm = blueprint.bilm
    return {
        "task": blueprint.task,
        "--elmo": bilm and bilm.fingerprint,
        "--warm-up": bilm and bilm.warm_up,
        "--tokenizer": blueprint.tokenizer,
        "--train": digest(examples),
        "--dev": digest(dev),
        "--word-vectors": None if fixed is None else hashlib.sha256(fixed.numpy().data).hexdigest(),
        **{
            f"--{name.replace('_', '-').replace('penalty', 'lambda')}": value
            for name, value in asdict(settings).items()
            if name not in ("learning_rate", "patience")
        },
    }


def _check_same(saved: dict[str, Any], given: dict[str, Any], folder: Path) -> None:
    if differing := [name for name, value in given.items() if saved.get(name) != value]:
        raise UsageError(
            f"The run in {folder} had another {differing[0]}. Resume it with the same files and "
            "flags, or start again with --overwrite."
        )
