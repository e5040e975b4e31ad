"""`pretrain`."""

import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from polyseme.checkpoint.layout import MODEL_FILE
from polyseme.data.options import TextFormat
from polyseme.errors import UsageError
from polyseme.errors.arguments import argument, check_number
from polyseme.errors.warnings import warn
from polyseme.files import StrPath
from polyseme.nn.devices import explaining_memory
from polyseme.pretrain.job import BilmJob
from polyseme.pretrain.settings import from_argument, given_settings
from polyseme.pretrain.setup import JobBuilder
from polyseme.progress import OnProgress, ignore_progress
from polyseme.report.curves import write_learning_curve
from polyseme.text import TokenizerName
from polyseme.training import (
    Budget,
    Loop,
    OnRecord,
    Record,
    RunFolder,
    joining_processes,
    using_hardware,
)

_CACHE = "corpus.cache"
_OVERFITTING = 1.05  # the last held-out perplexity over the best


@dataclass(frozen=True, kw_only=True)
class PretrainingResult:
    """A finished run.

    Attributes:
        model: the model's file.
        curve: the learning curve, an HTML page.
        n_steps: steps taken, over all the run's starts.
        n_tokens: tokens read.
        perplexity: on held-out text, or None if the corpus was too small to spare any.
        records: the lines of the log.
    """

    model: Path
    curve: Path
    n_steps: int
    n_tokens: int
    perplexity: float | None
    records: list[Record]


def pretrain(
    corpus: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    heldout: StrPath | None = None,
    size: Literal["tiny", "mini", "base", "small", "medium", "original"] | StrPath | None = None,
    from_model: StrPath | None = None,
    options: StrPath | None = None,
    new_softmax: bool | None = None,
    teacher: StrPath | None = None,
    sentence_teacher: StrPath | Sequence[StrPath] | None = None,
    teacher_prompt: str | Sequence[str] | None = None,
    max_steps: int | None = None,
    epochs: float | None = None,
    max_minutes: float | None = None,
    resume: bool = False,
    save_every: int | None = None,
    recipe: Literal["default", "paper"] | None = None,
    batch_size: int | None = None,
    unroll: int | None = None,
    vocabulary_size: int | None = None,
    negatives: int | None = None,
    learning_rate: float | None = None,
    dropout: float | None = None,
    seed: int | None = None,
    tokenizer: TokenizerName | None = None,
    pretokenized: bool | None = None,
    split_sentences: bool | None = None,
    language: str | None = None,
    format: TextFormat | None = None,
    encoding: str | None = None,
    column: str | int | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    quoting: bool | None = None,
    sheet: str | None = None,
    skip_rows: int | None = None,
    paragraphs: bool | None = None,
    device: str = "cpu",
    precision: Literal["auto", "float32", "bfloat16"] = "auto",
    threads: int | None = None,
    progress: OnProgress = ignore_progress,
    on_start: Callable[[str], None] | None = None,
    on_record: OnRecord | None = None,
    _started: float | None = None,
) -> PretrainingResult | None:
    """Train a biLM from nothing, adapt one, or distil one from transformer encoders.

    An argument that is None gets its default, or in a resumed run the value that the run had.

    Args:
        corpus: files or folders of text, tables or FASTA.
        output: the run's folder, which `polyseme.load` then takes as a model.
        heldout: text on which to measure perplexity. By default, every fiftieth sentence.
        size: a shape's name, or an options file in bilm-tf's format. By default "mini", or "base"
            with a teacher. With `from_model`, it widens that model's LSTMs.
        from_model: start from this model, which is anything that `polyseme.load` takes.
        options: the options file of `from_model`, where that isn't beside its weights.
        new_softmax: with `from_model`, predict this corpus's words in place of the model's.
        teacher: an encoder, as `hf:owner/name` or a folder, whose word vectors the model learns.
        sentence_teacher: encoders whose sentence vectors it learns. By default `teacher`.
        teacher_prompt: for each sentence teacher, the text to put before every sentence. By
            default, the prompt in the teacher's own files.
        max_steps: end after this many steps.
        epochs: end after this many passes over the corpus. With no limit, a run is one pass.
        max_minutes: end after this many minutes in all.
        resume: go on from the folder's checkpoint, if it has one.
        save_every: also save a checkpoint after every so many steps.
        recipe: the paper's way of training, or the default, which learns more in a given time.
        batch_size: rows in a batch, over all processes.
        unroll: tokens of each row in a step.
        vocabulary_size: the most words to predict.
        negatives: the most words to sample for a step's softmax.
        learning_rate: the rate at its highest.
        dropout: the share of each LSTM's input and output that is dropped.
        seed: of the first weights and the order of the text. By default 0.
        tokenizer: the tokeniser that the model will have.
        pretokenized: the text already has spaces between its tokens.
        split_sentences: split each line or cell into sentences.
        language: the code of the language whose rules split sentences. By default "en".
        format: the files' format. By default it is detected.
        encoding: the files' encoding. By default it is detected.
        column: the text's column or field, as a name or an index from 0.
        delimiter: what separates a table's cells.
        header: whether a table has a header.
        quoting: whether quotation marks enclose a table's cells.
        sheet: a workbook's sheet. By default the first.
        skip_rows: rows to skip at the top of a file, not counting the header.
        paragraphs: join lines of text up to each blank line.
        device: "cpu", "cuda" or "cuda:N".
        precision: of the products. "auto" is bfloat16 where the hardware has it.
        threads: by default, one for each CPU that may be used.
        progress: called as the run goes on.
        on_start: called with a description of the run, before its first step.
        on_record: called with each line of the log.

    Returns:
        The finished run. Under `torchrun`, only the first process gets it, and the others None.
    """
    settings = given_settings(locals())
    started = time.monotonic() if _started is None else _started  # the command's own start
    paths = [corpus] if isinstance(corpus, str | os.PathLike) else list(corpus)
    if save_every is not None:
        check_number(argument("save_every"), save_every, whole=True)
    budget = Budget(max_steps=max_steps, epochs=epochs, max_minutes=max_minutes)
    folder = RunFolder(output)
    advice = f"To train a model further, name it with {from_argument()}."
    smaller = ", ".join(map(argument, ("batch_size", "unroll", "negatives")))
    with (
        using_hardware(device, precision, threads) as hardware,
        explaining_memory(f"Lower one of {smaller}."),
        joining_processes(hardware.device) as processes,
        folder.claimed(resume=resume, advice=advice) if processes.is_main else nullcontext(),
    ):
        builder = JobBuilder(
            paths=paths,
            settings=settings,
            cache=folder.path / _CACHE,
            hardware=hardware,
            processes=processes,
            progress=progress,
        )
        job, earlier_budget = _build_job(builder, folder)
        if on_start and processes.is_main:
            each = f" in each of {processes.size} processes" if processes.size > 1 else ""
            on_start(f"{job.summary}; {hardware}{each}.")
        Loop(
            job=job,
            folder=folder,
            budget=budget or earlier_budget or Budget(epochs=job.plan.recipe.epochs),
            hardware=hardware,
            processes=processes,
            seed=job.plan.seed,
            started=started,
            save_every=save_every,
            export=partial(job.export, folder.path),
            progress=progress,
            on_record=on_record,
        ).run()
        if not processes.is_main:
            return None
        builder.cache.unlink(missing_ok=True)
        return _finish(folder)


def _build_job(builder: JobBuilder, folder: RunFolder) -> tuple[BilmJob, Budget]:
    """The main process goes first, so that the others find the corpus tokenised."""
    processes = builder.processes
    if processes.size > 1 and "-" in (*builder.paths, builder.settings.get("heldout")):
        raise UsageError("Several processes can't share stdin. Give the text as a file.")
    if not processes.is_main:
        processes.barrier()
    snapshot = folder.snapshot()
    job = builder.resume(snapshot.description, folder.checkpoint) if snapshot else builder.begin()
    if processes.is_main:
        processes.barrier()
    processes.broadcast(list(job.model.buffers()))
    return job, snapshot.budget if snapshot else Budget()


def _finish(folder: RunFolder) -> PretrainingResult:
    records = folder.records()
    write_learning_curve(folder.curve, records, title=folder.path.resolve().name)
    # JSON has null for infinity.
    perplexities = [r["perplexity"] or math.inf for r in records if "perplexity" in r]
    if perplexities and perplexities[-1] > _OVERFITTING * min(perplexities):
        warn(
            f"Held-out perplexity rose from {min(perplexities):.1f} to {perplexities[-1]:.1f}. If "
            "the loss fell meanwhile, the model is learning the corpus by heart: train for less "
            f"time, or raise {argument('dropout')}. Otherwise, lower {argument('learning_rate')}."
        )
    return PretrainingResult(
        model=folder.path / MODEL_FILE,
        curve=folder.curve,
        n_steps=records[-1]["step"],
        n_tokens=records[-1]["tokens"],
        perplexity=perplexities[-1] if perplexities else None,
        records=records,
    )
