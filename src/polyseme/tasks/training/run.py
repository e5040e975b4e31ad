"""Training a task model, from a user's files to a saved model."""

import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import fields, replace
from functools import partial
from typing import Literal

from polyseme.checkpoint.layout import MODEL_FILE
from polyseme.data.options import ReadOptions
from polyseme.defaults import DEFAULT_MODEL
from polyseme.embedder import ModelSpec, Precision, RuntimeOptions, load_spec, spec_to_store
from polyseme.embedder.spec import WarmUp
from polyseme.errors import UsageError
from polyseme.errors.arguments import argument, check_choice, check_number
from polyseme.files import StrPath
from polyseme.nn.devices import explaining_memory
from polyseme.progress import OnProgress, ignore_progress
from polyseme.tasks.catalogue import TASKS, TaskName
from polyseme.tasks.common.bilm import FrozenBilm
from polyseme.tasks.common.datasets import Columns, Format
from polyseme.tasks.common.stored import read_header, read_model
from polyseme.tasks.model import TaskModel
from polyseme.tasks.module import TorchRunner
from polyseme.tasks.training.data import TrainingData
from polyseme.tasks.training.job import TaskJob
from polyseme.tasks.training.settings import TrainingSettings
from polyseme.tasks.training.setup import first_difference, new_model
from polyseme.text import TOKENIZERS, TokenizerName
from polyseme.training import Budget, Loop, OnRecord, RunFolder, using_hardware
from polyseme.wording import counted

_FEWEST_STEPS = 400  # of a run with no limit, however small its data


def train(
    task: TaskName,
    *,
    train: StrPath | Sequence[StrPath],
    output: StrPath,
    dev: StrPath | Sequence[StrPath] | None = None,
    size: Literal["default", "paper"] = "default",
    word_vectors: StrPath | None = None,
    balance: bool = False,
    elmo: StrPath | None = DEFAULT_MODEL,
    options: StrPath | None = None,
    tokenizer: TokenizerName | None = None,
    warm_up: WarmUp = None,
    elmo_at: Literal["input", "output", "both"] = "input",
    elmo_layers: Literal["all", "top"] = "all",
    layer_norm: bool = False,
    penalty: float | None = None,
    elmo_dropout: float | None = None,
    dropout: float | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    seed: int = 0,
    max_steps: int | None = None,
    epochs: float | None = None,
    max_minutes: float | None = None,
    patience: int = 10,
    resume: bool = False,
    overwrite: bool = False,
    text: Columns = None,
    target: str | int | None = None,
    format: Format | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    quoting: bool | None = None,
    sheet: str | None = None,
    skip_rows: int | None = None,
    cache_gb: float = 3.0,
    cache_dir: StrPath | None = None,
    precision: Precision = "float32",
    device: str = "cpu",
    threads: int | None = None,
    progress: OnProgress = ignore_progress,
    on_start: Callable[[str], None] | None = None,
    on_record: OnRecord | None = None,
    started: float | None = None,
) -> TaskModel:
    """Train a task model on a frozen biLM.

    Args:
        task: what the model learns.
        train: one or more files of labelled examples.
        output: the run's folder, for the model, its checkpoint and its log.
        dev: files by which the best model is picked. By default a tenth of `train` is held out.
        size: "default" suits two cores, and "paper" has the published shapes. It also sets the
            dropouts, the penalty, the batch size, the learning rate and the epochs, if not given.
        word_vectors: a text file of GloVe or word2vec vectors.
        balance: for sentiment and entailment, learn as if all labels were equally common.
        elmo: anything that `polyseme.load` takes; None or "none" for a model with no biLM.
        options: the biLM's options file, if it isn't beside the weights.
        tokenizer: by default the biLM's own.
        warm_up: sentences for the biLM to read first, or "auto", as in `polyseme.load`.
        elmo_at: where ELMo joins the task's RNN. With "both", each place has its own mix.
        elmo_layers: which of the biLM's layers are mixed.
        layer_norm: normalise each layer before mixing.
        penalty: the paper's lambda, which pulls the mix towards the layers' mean.
        elmo_dropout: the share of the mix that is dropped in training.
        dropout: the same in the task's own layers.
        batch_size: examples in a step.
        learning_rate: the rate at its highest.
        seed: for the initial weights, the order of the examples and dropout.
        max_steps: end after this many steps.
        epochs: end after this many passes over the data.
        max_minutes: end after this many minutes, including reading and scoring.
        patience: end after this many dev scores with no gain.
        resume: go on from the folder's checkpoint.
        overwrite: replace the folder's model, which is deleted when training begins.
        text: the column or field of the text, by name or by index from 0; two for pairs.
        target: the column or field of the labels.
        format: the file's format, if its name and its first lines don't tell.
        encoding: such as "cp1251". By default it is detected.
        delimiter: what separates a table's cells.
        header: whether a table has a header.
        quoting: whether quotation marks enclose cells.
        sheet: a workbook's sheet. By default the first.
        skip_rows: how many rows at the top of a table to pass over.
        cache_gb: memory for the biLM's vectors. Those that don't fit are computed in each epoch.
        cache_dir: a folder in which to keep the vectors that don't fit.
        precision: of the biLM.
        device: "cpu", "cuda" or "cuda:N".
        threads: by default, as many as the process has CPUs to use.
        progress: called as training goes on.
        on_start: called with a description of the run, before its first step.
        on_record: called with each line of the log.
        started: the `time.monotonic()` from which `max_minutes` counts. By default, now.

    Returns:
        The model that scored best on dev.

    Examples:
        >>> tagger = tasks.train("ner", train="train.conll", output="tagger", max_minutes=5)
        >>> tagger.evaluate("test.conll")["score"]
    """
    given, started = dict(locals()), time.monotonic() if started is None else started
    check_choice("The task", task, TASKS)
    check_number(argument("cache_gb"), cache_gb, least=0)
    if tokenizer is not None:
        check_choice(argument("tokenizer"), tokenizer, TOKENIZERS)
    settings = TrainingSettings(**{own.name: given[own.name] for own in fields(TrainingSettings)})
    n_epochs, reading = settings.size_for(TASKS[task]).epochs, ReadOptions.of(given)
    budget = Budget(max_steps=max_steps, epochs=epochs, max_minutes=max_minutes)
    runtime = RuntimeOptions(precision=precision, device=device, threads=threads, progress=progress)
    folder = RunFolder(output)
    model_file = folder.path / MODEL_FILE

    with ExitStack() as stack:
        hardware = stack.enter_context(using_hardware(device, "auto", threads))
        stack.enter_context(explaining_memory(f"A lower {argument('batch_size')} needs less."))
        advice = f"Or add {argument('overwrite', True)}."
        stack.enter_context(folder.claimed(resume=resume, overwrite=overwrite, advice=advice))
        if model_file.exists():
            read_header(model_file)  # which refuses a biLM, so that one is never replaced
        bilm = spec = None
        if elmo is None or elmo == "none":
            settings.check_without_elmo(options=options, warm_up=warm_up)
        else:
            wanted = ModelSpec(
                model=elmo,
                options=options,
                tokenizer=tokenizer,
                warm_up=warm_up,
                layers=elmo_layers,
            )
            embedder = load_spec(wanted, runtime)
            spec = spec_to_store(embedder.spec, runtime)
            top_only, n_bytes = elmo_layers == "top", int(cache_gb * 1e9)
            bilm = FrozenBilm(embedder, top_only=top_only, n_bytes=n_bytes, folder=cache_dir)
            stack.callback(bilm.close)
        tokenizer_name = str(spec.tokenizer if spec else tokenizer or "words")
        data = TrainingData.read(task, _listed(train), _listed(dev), reading, tokenizer_name)

        build = partial(new_model, data, settings, bilm, spec, word_vectors)
        snapshot = folder.snapshot() if resume else None
        model, description = build(snapshot.description if snapshot else None)
        if snapshot and (differing := first_difference(description, snapshot.description)):
            if not overwrite:  # with both, the same run goes on and another is replaced
                raise UsageError(
                    f"The run in {folder.path} had another {differing}. Resume it with the same "
                    f"files and settings, or start again with {argument('overwrite', True)}."
                )
            snapshot, (model, description) = None, build()
        job = TaskJob(model.to(hardware.device), bilm, data, settings, description, model_file)
        if not snapshot:
            folder.forget_run()
        n_steps = max(math.ceil(n_epochs * job.steps_per_epoch), _FEWEST_STEPS)
        if on_start:
            n_parameters = sum(parameter.numel() for parameter in model.parameters())
            on_start(
                f"Training on {data.summary}. {n_parameters:,} parameters; "
                f"{counted(job.steps_per_epoch, 'step')} an epoch; {hardware}."
            )
        Loop(
            job=job,
            folder=folder,
            budget=budget or (snapshot and snapshot.budget) or Budget(max_steps=n_steps),
            hardware=hardware,
            seed=settings.seed,
            started=started,
            evaluate_every=job.evaluate_every,
            has_stalled=lambda: job.has_stalled,
            progress=progress,
            on_record=on_record,
        ).run()
    runtime = replace(runtime, device=str(hardware.device), progress=ignore_progress)
    saved = read_model(model_file)
    return TaskModel(TorchRunner(saved, runtime.device, threads), saved.notes, bilm, runtime)


def _listed(paths: StrPath | Sequence[StrPath] | None) -> list[StrPath]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths or ())
