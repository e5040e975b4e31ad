"""`polyseme perplexity` and `suggest`."""

import json
from contextlib import closing
from dataclasses import asdict, replace
from typing import Annotated

import typer

from polyseme.cli import groups, model_flags
from polyseme.cli import options as shared
from polyseme.cli.options import argument, option
from polyseme.cli.terminal import progress_bars
from polyseme.wording import printable


def perplexity(
    path: Annotated[str, argument("FILE", shared.TEXT_HELP)],
    as_json: shared.AsJson = False,
    split_sentences: shared.SplitSentences = False,
    language: shared.Language = None,
    *,
    reading: groups.TextReading,
    spec: model_flags.Model,
    runtime: model_flags.Runtime,
) -> None:
    """Measure how well a model predicts a text."""
    from polyseme.analysis.scoring import measure_perplexity
    from polyseme.data.texts.source import Source
    from polyseme.embedder.passages import load_for

    language = shared.language_of(language, split_sentences=split_sentences)
    with closing(Source(path, reading)) as source, progress_bars() as progress:
        elmo = load_for(source, spec, replace(runtime, progress=progress))
        split_language = language if split_sentences else None
        found = measure_perplexity(source, elmo, split_language=split_language, progress=progress)
    if as_json:
        typer.echo(json.dumps(asdict(found), indent=2))
        return
    typer.echo(
        f"Perplexity {found.perplexity:,.2f} (forward {found.forward:,.2f}, backward "
        f"{found.backward:,.2f}) on {found.n_tokens:,} tokens.\n{found.unknown_share:.1%} of them "
        f"are outside the vocabulary of {found.vocabulary_size:,} words, and count as <UNK>."
    )


def suggest(
    sentence: Annotated[
        str,
        argument(
            "SENTENCE", 'Such as "She sat on the river ___ ." With no ___, each word is a blank.'
        ),
    ],
    top: Annotated[int, option("N", "How many words for each place. By default 10.")] = 10,
    as_json: shared.AsJson = False,
    *,
    spec: model_flags.Model,
    runtime: model_flags.Runtime,
) -> None:
    """List the likeliest words for a blank in a sentence."""
    from polyseme.analysis.scoring import fill_blanks
    from polyseme.embedder import load_spec

    with progress_bars() as progress:
        elmo = load_spec(spec, replace(runtime, progress=progress))
    places = fill_blanks(sentence, elmo, top=top)
    if as_json:
        typer.echo(json.dumps([asdict(place) for place in places], indent=2))
        return
    for place in places:
        if len(places) > 1:
            typer.echo(printable(f"{place.position}: {place.token}"))
        for word, probability in zip(place.words, place.probabilities, strict=True):
            typer.echo(f"{probability:7.1%}  {printable(word)}")
