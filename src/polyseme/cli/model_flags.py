"""The groups of flags that choose a biLM, and say how and where it runs."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from polyseme.cli import options as shared
from polyseme.cli.commands import Group
from polyseme.cli.options import MODEL_HELP, hardware_option, model_option, switch
from polyseme.defaults import DEFAULT_MODEL
from polyseme.errors import UsageError

if TYPE_CHECKING:
    from polyseme.cluster import Sharding
    from polyseme.embedder import ModelSpec, RuntimeOptions


def _settings(
    options: shared.Options = None,
    tokenizer: shared.Tokenizer = None,
    pretokenized: shared.Pretokenized = False,
    warm_up: Annotated[
        str | None,
        model_option("FILE|auto", "Start each sentence from the state that this text leaves."),
    ] = None,
) -> "ModelSpec":
    from polyseme.embedder import ModelSpec

    if pretokenized and tokenizer not in (None, "whitespace"):
        raise UsageError(f"--pretokenized and --tokenizer {tokenizer} contradict each other.")
    return ModelSpec(
        options=options,
        tokenizer="whitespace" if pretokenized else tokenizer,
        warm_up=warm_up if warm_up is None or warm_up == "auto" else Path(warm_up),
    )


_Settings = Annotated["ModelSpec", Group(_settings)]


def _model(model: shared.Model = None, *, rest: _Settings) -> "ModelSpec":
    return replace(rest, model=model)


def _elmo(
    elmo: Annotated[
        str | None,
        model_option("MODEL", f"{MODEL_HELP} By default {DEFAULT_MODEL}; none for no biLM."),
    ] = None,
    *,
    rest: _Settings,
) -> "ModelSpec":
    return replace(rest, model=elmo)


def _runtime(
    precision: Annotated[
        str, hardware_option("NAME", "float32 (the default), or the quicker bfloat16 or int8.")
    ] = "float32",
    device: shared.Device = "cpu",
    threads: shared.Threads = None,
) -> "RuntimeOptions":
    from polyseme.embedder import RuntimeOptions

    return RuntimeOptions(precision=precision, device=device, threads=threads)


def _sharding(
    workers: Annotated[
        int | None, hardware_option("N", "Share the work among this many processes, with Dask.")
    ] = None,
    scheduler: Annotated[
        str | None, hardware_option("ADDRESS", "Use the workers of a running Dask cluster.")
    ] = None,
    resume: Annotated[
        bool,
        switch(
            "--resume",
            "Go on from a run that had --resume, --workers or --scheduler, if there was one.",
        ),
    ] = False,
) -> "Sharding":
    from polyseme.cluster import Sharding

    return Sharding(workers=workers, scheduler=scheduler, resume=resume)


Model = Annotated["ModelSpec", Group(_model)]
Elmo = Annotated["ModelSpec", Group(_elmo)]
Runtime = Annotated["RuntimeOptions", Group(_runtime)]
Shards = Annotated["Sharding", Group(_sharding)]
