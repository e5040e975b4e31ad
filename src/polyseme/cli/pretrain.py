"""`polyseme pretrain`."""

import time
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from polyseme.cli import options as shared
from polyseme.cli.options import option, switch
from polyseme.cli.terminal import progress_bars, reporting_stops, say

if TYPE_CHECKING:
    from polyseme.training import Record


def pretrain(
    corpus: Annotated[
        list[str], typer.Argument(metavar="CORPUS...", help="Any files that embed reads.")
    ],
    output: Annotated[Path, option("DIR", "The run's folder.", "--output", "-o")],
    size: Annotated[
        str | None,
        option("SIZE", "tiny, mini (the default), small, medium, original or an options file."),
    ] = None,
    from_model: Annotated[str | None, option("MODEL", "Adapt this model.", "--from")] = None,
    options: shared.Options = None,
    new_softmax: Annotated[
        bool | None, switch("--new-softmax", "With --from: predict this corpus's words instead.")
    ] = None,
    heldout: Annotated[
        str | None, option("FILE", "Text to measure perplexity on. By default, 2% of the corpus.")
    ] = None,
    max_steps: Annotated[int | None, option("N", "End after this many steps.")] = None,
    epochs: Annotated[
        float | None, option("N", "End after this many passes. By default 1.")
    ] = None,
    max_minutes: Annotated[float | None, option("N", "End after this many minutes.")] = None,
    resume: Annotated[bool, switch("--resume", "Go on from the folder's checkpoint.")] = False,
    save_every: Annotated[int | None, option("N", "Also save after every N steps.")] = None,
    recipe: Annotated[str | None, option("NAME", "default or paper.")] = None,
    batch_size: Annotated[int | None, option("N", "Rows in a batch, over all processes.")] = None,
    unroll: Annotated[int | None, option("N", "Tokens of each row in a step.")] = None,
    vocabulary_size: Annotated[int | None, option("N", "The most words to predict.")] = None,
    negatives: Annotated[int | None, option("N", "The most words to sample in a step.")] = None,
    learning_rate: Annotated[float | None, option("RATE", "At its highest.")] = None,
    dropout: Annotated[float | None, option("SHARE", "Of each LSTM's input and output.")] = None,
    seed: Annotated[int | None, option("N", "By default 0.")] = None,
    precision: Annotated[
        str, option("NAME", "float32 or bfloat16. By default bfloat16 where the hardware has it.")
    ] = "auto",
    device: shared.Device = "cpu",
    threads: shared.Threads = None,
    tokenizer: shared.Tokenizer = None,
    pretokenized: shared.Pretokenized = False,
    split_sentences: shared.SplitSentences = False,
    language: shared.Language = None,
    column: shared.Column = None,
    file_format: shared.Format = None,
    encoding: shared.Encoding = None,
    delimiter: shared.Delimiter = None,
    header: shared.Header = None,
    quoting: shared.Quoting = None,
) -> None:
    """Train a biLM on text or proteins, or adapt one."""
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
            heldout=heldout,
            max_steps=max_steps,
            epochs=epochs,
            max_minutes=max_minutes,
            resume=resume,
            save_every=save_every,
            recipe=recipe,
            batch_size=batch_size,
            unroll=unroll,
            vocabulary_size=vocabulary_size,
            negatives=negatives,
            learning_rate=learning_rate,
            dropout=dropout,
            seed=seed,
            precision=precision,
            device=device,
            threads=threads,
            tokenizer=tokenizer,
            pretokenized=pretokenized or None,
            split_sentences=split_sentences or None,
            language=language,
            column=column,
            format=file_format,
            encoding=encoding,
            delimiter=delimiter,
            header=header,
            quoting=quoting,
            progress=progress,
            on_start=say,
            on_record=_Commentary(),
            _started=started,
        )
    if result:
        figure = f"; held-out perplexity {result.perplexity:,.1f}" if result.perplexity else ""
        say(f"Trained for {result.n_steps:,} steps ({result.n_tokens:,} tokens){figure}.")
        say(f"Use the model with --model {output}. Its learning curve is {result.curve}.")


class _Commentary:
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
        say(", ".join(parts))
