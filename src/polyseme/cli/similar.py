"""`polyseme similar`."""

import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from polyseme.cli import groups, model_flags
from polyseme.cli import options as shared
from polyseme.cli.options import argument, input_option, option
from polyseme.cli.terminal import progress_bars
from polyseme.errors import DataError, UsageError


def similar(
    arguments: Annotated[
        list[str],
        argument(
            "[TEXT] CORPUS",
            f"The text to look for, unless there are --queries, and one or more files to search. "
            f"{shared.TEXT_HELP}",
        ),
    ],
    top: Annotated[int, option("N", "How many texts to list. By default 10.")] = 10,
    queries: Annotated[
        str | None,
        option("FILE", "Texts to look for: one on each line, or a table like the corpus."),
    ] = None,
    vectors: Annotated[
        Path | None, option("FILE", "What `embed --pool` wrote for the corpus; .npy is quickest.")
    ] = None,
    id_column: Annotated[
        str | None, input_option("COLUMN", "The ids' column or field.", "--id")
    ] = None,
    as_json: shared.AsJson = False,
    *,
    reading: groups.TextReading,
    spec: model_flags.Model,
    runtime: model_flags.Runtime,
) -> None:
    """List the texts of a corpus that are most like a given text."""
    from polyseme.analysis import similarity
    from polyseme.analysis.stored_vectors import StoredVectors
    from polyseme.data.texts.source import Source
    from polyseme.embedder.passages import load_for

    corpus = arguments if queries else arguments[1:]
    if not corpus:
        raise UsageError(
            'Give a text and a file to search: polyseme similar "My card is lost." tickets.csv'
        )
    if queries == "-" and "-" in corpus:
        raise UsageError("Only one of --queries and the corpus can be stdin.")
    asked = _read_queries(queries, reading.text) if queries else arguments[0]
    spec = StoredVectors(vectors).complete(spec) if vectors else spec
    source = Source(corpus, replace(reading, id_column=id_column))
    with closing(source), progress_bars() as progress:
        elmo = load_for(source, spec, replace(runtime, progress=progress))
        found = similarity.similar(
            asked, source, top=top, model=elmo, vectors=vectors, progress=progress
        )
    typer.echo(json.dumps(found.summary(), indent=2) if as_json else found)


def _read_queries(path: str, column: tuple[str, ...]) -> list[str | list[str]]:
    """A table of queries may name its texts as the corpus does. Blank ones are skipped."""
    from polyseme.data.formats import TABLE_FORMATS, named_format
    from polyseme.data.options import ReadOptions
    from polyseme.data.texts.source import Source

    is_table = named_format(path, ReadOptions()) in TABLE_FORMATS
    try:
        source = Source(path, ReadOptions())
    except DataError:
        if not (is_table and column):
            raise
        source = Source(path, ReadOptions(text=column))
    return [passage.content for passage in source if "".join(passage.content).strip()]
