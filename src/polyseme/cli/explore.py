"""`polyseme explore`."""

import json
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from polyseme.cli import options as shared
from polyseme.cli.groups import with_groups
from polyseme.cli.options import option, switch
from polyseme.cli.terminal import progress_bars, say

if TYPE_CHECKING:
    from polyseme.data.source import ReadOptions
    from polyseme.pipelines.settings import ModelSettings


@with_groups
def explore(
    word: Annotated[str, typer.Argument(help="A word, or a phrase in quotes.")],
    corpus: Annotated[str, typer.Argument(help="Any input that `embed` reads.")],
    output: Annotated[
        Path | None, option("FILE", "Also write a map, as one HTML file.", "--output", "-o")
    ] = None,
    also: Annotated[
        list[str] | None, option("WORD", "Another form, such as the plural. May be repeated.")
    ] = None,
    like: Annotated[
        list[str] | None,
        option("SENTENCE", "List the uses nearest to the one in this. May be repeated."),
    ] = None,
    top: Annotated[int, option("N", "How many to list for --like. By default 10.")] = 10,
    layer: Annotated[int, option("N", "Which decides the groups. By default the top one.")] = -1,
    groups: Annotated[int | None, option("N", "How many to make. By default up to 5.")] = None,
    max_uses: Annotated[int, option("N", "Sample this many uses. By default 1,000.")] = 1000,
    match_case: shared.MatchCase = False,
    split_sentences: Annotated[
        bool, switch("--split-sentences/--no-split-sentences", "By default lines are split.")
    ] = True,
    language: shared.Language = None,
    as_json: shared.AsJson = False,
    *,
    settings: "ModelSettings",
    reading: "ReadOptions",
) -> None:
    """Group a word's uses in a corpus into senses, and draw a map of them."""
    from polyseme.analysis import explorer
    from polyseme.data.source import Source
    from polyseme.files import check_outputs

    check_outputs([output], inputs=[corpus, *settings.files])
    with closing(Source(corpus, reading)) as source, progress_bars() as progress:
        found = explorer.explore(
            [word, *(also or ())],
            source,
            model=settings.load_for(source, progress),
            like=like or (),
            top=top,
            layer=layer,
            n_groups=groups,
            max_uses=max_uses,
            match_case=match_case,
            split_sentences=split_sentences,
            language=language or "en",
            progress=progress,
        )
    if output:
        found.save_report(output)
    typer.echo(json.dumps(found.summary(), indent=2) if as_json else found)
    if output:
        say(f"Wrote {output}.")
