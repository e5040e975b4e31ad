"""`polyseme explore`."""

import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from polyseme.cli import groups, model_flags
from polyseme.cli import options as shared
from polyseme.cli.options import INPUT, argument, option, output_option, switch
from polyseme.cli.terminal import progress_bars, say


def explore(
    word: Annotated[str, argument("WORD", "A word, or a phrase in quotes.")],
    corpus: Annotated[list[str], argument("CORPUS", f"One or more. {shared.TEXT_HELP}")],
    output: Annotated[
        Path | None, output_option("FILE", "Also write a map, as one HTML file.")
    ] = None,
    also: Annotated[
        list[str] | None, option("WORD", "Another form, such as the plural. May be repeated.")
    ] = None,
    like: Annotated[
        list[str] | None,
        option("SENTENCE", "List the uses nearest to the one in this. May be repeated."),
    ] = None,
    top: Annotated[int, option("N", "How many uses to list for --like. By default 10.")] = 10,
    layer: Annotated[int, option("N", "The layer to group by. By default the top.")] = -1,
    n_groups: Annotated[
        int | None, option("N", "How many groups to make. By default 1 to 5.", "--groups")
    ] = None,
    max_uses: Annotated[int, option("N", "Group a sample of this many. By default 1,000.")] = 1000,
    match_case: shared.MatchCase = False,
    split_sentences: Annotated[
        bool, switch("--split-sentences/--no-split-sentences", "By default lines are split.", INPUT)
    ] = True,
    language: shared.Language = None,
    as_json: shared.AsJson = False,
    overwrite: shared.Overwrite = False,
    *,
    reading: groups.TextReading,
    spec: model_flags.Model,
    runtime: model_flags.Runtime,
) -> None:
    """Group a word's uses into senses, and draw a map of them."""
    from polyseme.analysis.senses import explorer
    from polyseme.data.texts.source import Source
    from polyseme.embedder.passages import load_for
    from polyseme.files import REPORT, guard_outputs

    source = Source(corpus, reading, finds_paragraphs=True)
    with closing(source), progress_bars() as progress:
        guard_outputs((output, REPORT), inputs=[*source.paths, *spec.files], overwrite=overwrite)
        found = explorer.explore(
            [word, *(also or ())],
            source,
            model=load_for(source, spec, replace(runtime, progress=progress)),
            like=like or (),
            top=top,
            layer=layer,
            n_groups=n_groups,
            max_uses=max_uses,
            match_case=match_case,
            split_sentences=split_sentences,
            language=shared.language_of(language, split_sentences=split_sentences),
            progress=progress,
        )
    if output:
        found.save_report(output, overwrite=overwrite)
    typer.echo(json.dumps(found.summary(), indent=2) if as_json else found)
    if output:
        say(f"Wrote the map, as HTML, to {output}.")
