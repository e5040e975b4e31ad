"""`polyseme models`, `info` and `convert`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from polyseme import __version__
from polyseme.cli import options as shared
from polyseme.cli.options import MODEL_HELP, argument, option
from polyseme.cli.terminal import progress_bars, say
from polyseme.defaults import DEFAULT_MODEL
from polyseme.report.table import format_table
from polyseme.wording import counted

if TYPE_CHECKING:
    from polyseme.checkpoint import Checkpoint


def models(as_json: shared.AsJson = False) -> None:
    """List the models that can be loaded by name."""
    from polyseme.checkpoint import CATALOGUE

    rows = [
        {
            "name": entry.name,
            "language": entry.language,
            "megabytes": entry.megabytes,
            "licence": entry.licence,
            "expects": entry.expects,
            "checksum": entry.weights_checksum is not None and not entry.softmax,
            "notes": entry.description + ", and the default" * (entry.name == DEFAULT_MODEL),
        }
        for entry in CATALOGUE.values()
    ]
    if as_json:
        typer.echo(json.dumps(rows, indent=2))
        return
    table = [[key.upper() for key in rows[0]]]
    table += [list(map(_cell, row.values())) for row in rows]
    typer.echo(format_table(table, n_left=len(table[0])))
    say(
        "The addresses of the models that aren't bundled are their publishers', and are untested.\n"
        "Give lemmatised text to a model that expects lemmas, such as CoNLL-U with --column lemma."
    )


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "?" if value is None else str(value)


def info(
    model: shared.Model = None, options: shared.Options = None, as_json: shared.AsJson = False
) -> None:
    """Show how models run on this machine, and what a model is."""
    from polyseme.checkpoint import open_checkpoint
    from polyseme.checkpoint.download import cache_folder
    from polyseme.engine import available_threads, choose_isa, instruction_sets

    isa, available = choose_isa(), instruction_sets()
    facts: dict[str, object] = {
        "version": __version__,
        "engine": "NumPy twins" if isa == "numpy" else "native kernels",
        "instruction_set": isa,
        "precisions": available[isa],
        "available_instruction_sets": list(available),
        "threads": available_threads(),
        "cache": str(cache_folder()),
    }
    with (
        progress_bars() as progress,
        open_checkpoint(model, options=options, progress=progress) as checkpoint,
    ):
        for name in checkpoint.tensors:
            checkpoint.tensors[name]  # reading a tensor checks it
        facts |= {"model": model or DEFAULT_MODEL, **_describe(checkpoint)}
    if as_json:
        typer.echo(json.dumps(facts, indent=2))
        return
    for key, value in facts.items():
        shown = ", ".join(value) if isinstance(value, list) else value
        shown = f"{shown:,}" if type(shown) is int else _cell(shown)
        typer.echo(f"{key.replace('_', ' '):28}{shown}")


def _describe(checkpoint: "Checkpoint") -> dict[str, object]:
    config = checkpoint.config
    inputs = [f"a table of {len(checkpoint.words):,} words"] if checkpoint.words else []
    if cnn := config.cnn:
        inputs.append(
            f"characters ({cnn.n_filters:,} filters, {counted(cnn.n_highways, 'highway')})"
        )
    return {
        "parameters": checkpoint.n_parameters,
        "input": inputs,
        "lstm_layers": config.lstm.n_layers,
        "lstm_cells": config.lstm.cell_dim,
        "dim": config.dim,
        "softmax_words": len(checkpoint.vocabulary),
        "sentence_map": checkpoint.has_sentence_map,
        "tokenizer": checkpoint.tokenizer,
    }


def convert(
    source: Annotated[str, argument("SOURCE", MODEL_HELP)],
    destination: Annotated[Path, argument("DEST", "A file or a folder.")],
    to: Annotated[
        str | None,
        option(
            "polyseme|hdf5|onnx", "The format. By default DEST's suffix tells, or else polyseme."
        ),
    ] = None,
    options: shared.Options = None,
    tokenizer: shared.Tokenizer = None,
    overwrite: shared.Overwrite = False,
) -> None:
    """Write a model in polyseme's format, in bilm-tf's, or as ONNX."""
    from polyseme import checkpoint

    with progress_bars() as progress:
        written = checkpoint.convert(
            source,
            destination,
            to=cast(Any, to),
            options=options,
            tokenizer=cast(Any, tokenizer),
            overwrite=overwrite,
            progress=progress,
        )
    say(f"Wrote {written}.")
