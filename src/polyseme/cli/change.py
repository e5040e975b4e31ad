"""`polyseme change`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from polyseme.cli import groups, model_flags
from polyseme.cli import options as shared
from polyseme.cli.options import argument, input_option, option, output_option, switch
from polyseme.cli.terminal import progress_bars, say
from polyseme.errors import UsageError


def change(
    corpora: Annotated[
        list[str],
        argument(
            "CORPUS",
            f"One for each period, the earliest first; or a table, with --by. {shared.TEXT_HELP}",
        ),
    ],
    outputs: Annotated[
        list[Path] | None,
        output_option("FILE", "Write a report (.html) or the ranking (.csv). May be repeated."),
    ] = None,
    by: Annotated[str | None, option("COLUMN", "The table's column of periods.")] = None,
    targets: Annotated[
        str | None,
        option("FILE", "The words to score, one on each line; `plane | planes` has two forms."),
    ] = None,
    top: Annotated[int, option("N", "How many words to list and explain. By default 20.")] = 20,
    min_count: Annotated[
        int | None,
        option("N", "The uses that a word needs in a period. By default 20; 5 for listed words."),
    ] = None,
    max_uses: Annotated[
        int | None, option("N", "A word's sample in each period. By default 200, for two periods.")
    ] = None,
    match_case: shared.MatchCase = False,
    match_lemma: Annotated[
        bool, switch("--match-lemma", "Find words by their lemmas, in CoNLL-U.")
    ] = False,
    word_column: Annotated[
        str | None, input_option("COLUMN", "In a table with a row for each use, its word.")
    ] = None,
    span_column: Annotated[
        str | None, input_option("COLUMN", "That use's characters in the text, as start:end.")
    ] = None,
    language: shared.Language = None,
    as_json: shared.AsJson = False,
    overwrite: shared.Overwrite = False,
    *,
    reading: groups.TextReading,
    spec: model_flags.Model,
    runtime: model_flags.Runtime,
) -> None:
    """Rank words by how much their use differs between corpora, and show what changed."""
    from polyseme.analysis.changes import run
    from polyseme.analysis.changes.results import RANKING
    from polyseme.embedder import load_spec
    from polyseme.files import REPORT, guard_outputs

    kinds = {".html": REPORT, ".htm": REPORT, ".csv": RANKING, ".tsv": RANKING, ".jsonl": RANKING}
    for path in outputs or ():
        if path.suffix.lower() not in kinds:
            raise UsageError(f"Can't write {path}. End the name in .html, .csv, .tsv or .jsonl.")
    files = [(path, kinds[path.suffix.lower()]) for path in outputs or ()]
    guard_outputs(*files, inputs=[*corpora, targets, *spec.files], overwrite=overwrite)
    how = reading.given()
    with progress_bars() as progress:
        found = run.change(
            *corpora,
            by=by,
            targets=targets,
            model=load_spec(spec, replace(runtime, progress=progress)),
            top=top,
            min_count=min_count,
            max_uses=max_uses,
            match_case=match_case,
            match_lemma=match_lemma,
            language=language or "en",
            column=next(iter(how.pop("text", ())), None),
            word_column=word_column,
            span_column=span_column,
            progress=progress,
            **how,
        )
    for path, kind in files:
        (found.save_report if kind is REPORT else found.save_table)(path, overwrite=overwrite)
    typer.echo(json.dumps(found.summary(), indent=2) if as_json else found)
    for path, kind in files:
        say(f"Wrote {kind.name} to {path}.")
