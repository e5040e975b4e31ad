"""`polyseme pretrain`."""

import time
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, cast

from polyseme.cli import groups
from polyseme.cli import options as shared
from polyseme.cli.options import (
    MODEL,
    argument,
    hardware_option,
    limit_option,
    model_option,
    option,
    switch,
    tuning_option,
)
from polyseme.cli.terminal import progress_bars, reporting_stops, say

if TYPE_CHECKING:
    from polyseme.training import Record

_teacher_option = partial(option, section="Distilling")


def pretrain(
    corpus: Annotated[list[str], argument("CORPUS...", shared.TEXT_HELP)],
    output: shared.RunFolder,
    heldout: Annotated[
        str | None, option("FILE", "Text to measure perplexity on. By default 2% of the corpus.")
    ] = None,
    size: Annotated[
        str | None,
        model_option(
            "SIZE",
            "tiny, mini, base, small, medium, original or an options file. By default mini, or "
            "base with a teacher.",
        ),
    ] = None,
    from_model: Annotated[str | None, model_option("MODEL", "Adapt this model.", "--from")] = None,
    options: shared.Options = None,
    new_softmax: Annotated[
        bool | None,
        switch("--new-softmax", "With --from: predict this corpus's words instead.", MODEL),
    ] = None,
    teacher: Annotated[
        str | None, _teacher_option("hf:OWNER/NAME|FOLDER", "Learn this encoder's word vectors.")
    ] = None,
    sentence_teacher: Annotated[
        list[str] | None,
        _teacher_option("MODEL", "Learn sentence vectors from this one instead. May be repeated."),
    ] = None,
    teacher_prompt: Annotated[
        list[str] | None,
        _teacher_option(
            "TEXT", "A sentence teacher's prompt, if its files give none. One for each."
        ),
    ] = None,
    tokenizer: shared.Tokenizer = None,
    pretokenized: shared.Pretokenized = False,
    max_minutes: shared.MaxMinutes = None,
    epochs: shared.Epochs = None,
    max_steps: shared.MaxSteps = None,
    resume: shared.Resume = False,
    save_every: Annotated[int | None, limit_option("N", "Also save after every N steps.")] = None,
    recipe: Annotated[str | None, tuning_option("NAME", "default or paper.")] = None,
    batch_size: Annotated[
        int | None, tuning_option("N", "Rows in a batch, over all processes.")
    ] = None,
    unroll: Annotated[int | None, tuning_option("N", "Tokens of each row in a step.")] = None,
    vocabulary_size: Annotated[int | None, tuning_option("N", "The most words to predict.")] = None,
    negatives: Annotated[
        int | None, tuning_option("N", "The most words to sample in a step.")
    ] = None,
    learning_rate: shared.LearningRate = None,
    dropout: Annotated[
        float | None, tuning_option("SHARE", "Of each LSTM's input and output.")
    ] = None,
    seed: Annotated[int | None, tuning_option("N", "By default 0.")] = None,
    precision: Annotated[
        str,
        hardware_option(
            "NAME", "float32 or bfloat16. By default bfloat16 where the hardware has it."
        ),
    ] = "auto",
    device: shared.Device = "cpu",
    threads: shared.Threads = None,
    split_sentences: shared.SplitSentences = False,
    language: shared.Language = None,
    *,
    reading: groups.TextReading,
) -> None:
    """Train a biLM on text or proteins, adapt one, or distil one from a transformer.

    With no limit, a run is one pass over the corpus.
    """
    started = time.monotonic()  # before PyTorch is imported
    from polyseme.pretrain import pretrain

    with reporting_stops(), progress_bars() as progress:
        result = pretrain(
            corpus,
            output,
            size=size,
            from_model=from_model,
            options=options,
            new_softmax=new_softmax,
            teacher=teacher,
            sentence_teacher=sentence_teacher,
            teacher_prompt=teacher_prompt,
            heldout=heldout,
            max_steps=max_steps,
            epochs=epochs,
            max_minutes=max_minutes,
            resume=resume,
            save_every=save_every,
            recipe=cast(Any, recipe),
            batch_size=batch_size,
            unroll=unroll,
            vocabulary_size=vocabulary_size,
            negatives=negatives,
            learning_rate=learning_rate,
            dropout=dropout,
            seed=seed,
            precision=cast(Any, precision),
            device=device,
            threads=threads,
            tokenizer=cast(Any, tokenizer),
            pretokenized=pretokenized or None,
            split_sentences=split_sentences or None,
            language=language,
            column=next(iter(reading.text), None),
            **replace(reading, text=()).given(),
            progress=progress,
            on_start=say,
            on_record=_LogPrinter(),
            _started=started,
        )
    if result:
        figure = f"; held-out perplexity {result.perplexity:,.1f}" if result.perplexity else ""
        say(f"Trained for {result.n_steps:,} steps ({result.n_tokens:,} tokens){figure}.")
        say(f"Use the model with --model {output}. Its learning curve is {result.curve}.")


class _LogPrinter:
    """A line for each evaluation, and otherwise one a minute, so that a cluster's log has some."""

    def __init__(self) -> None:
        self._last_seconds = 0.0

    def __call__(self, record: "Record") -> None:
        if "perplexity" not in record and record["seconds"] - self._last_seconds < 60:
            return
        self._last_seconds = record["seconds"]
        parts = [f"step {record['step']:,}"]
        if "loss" in record:
            parts.append(f"loss {record['loss']:.3f}")
            parts.append(f"{record['tokens_per_second']:,.0f} tokens a second")
            parts.append(f"{timedelta(seconds=round(record['seconds_left']))} left")
        if "perplexity" in record:
            parts.append(f"held-out perplexity {record['perplexity']:,.1f}")
        if "teacher_cosine" in record:
            parts.append(f"cosine with the teacher {record['teacher_cosine']:.3f}")
        say(", ".join(parts))
