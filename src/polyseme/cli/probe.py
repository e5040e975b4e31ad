"""`polyseme probe tags` and `senses`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from polyseme.cli import model_flags
from polyseme.cli import options as shared
from polyseme.cli.options import argument, input_option, option, switch
from polyseme.cli.terminal import progress_bars, say

if TYPE_CHECKING:
    from polyseme.analysis.probes.sense_results import SenseProbe
    from polyseme.analysis.probes.tag_results import TagProbe


def tags(
    train: Annotated[str, argument("TRAIN", "CoNLL-U or CoNLL columns, to learn from.")],
    test: Annotated[str, argument("TEST", "The same, to score on.")],
    method: Annotated[
        str, option("logistic|lda", "logistic (the default) scores higher, and lda is quicker.")
    ] = "logistic",
    target: Annotated[
        str | None,
        option(
            "COLUMN",
            "The tags: a CoNLL-U name, or an index (-1 is the last). By default upos, or in CoNLL "
            "columns the one after the words.",
        ),
    ] = None,
    text: Annotated[str | None, option("COLUMN", "The words, if they aren't found.")] = None,
    random_weights: Annotated[
        bool, switch("--random-weights", "Also probe the same model untrained.")
    ] = False,
    max_tokens: Annotated[
        int | None,
        option("N", "Learn from a sample of this many. By default 250,000, or all for lda."),
    ] = None,
    format: Annotated[
        str | None, input_option("NAME", "conllu or conll. By default the file tells.")
    ] = None,
    encoding: shared.Encoding = None,
    report: shared.Report = None,
    as_json: shared.AsJson = False,
    overwrite: shared.Overwrite = False,
    *,
    spec: model_flags.Model,
    runtime: model_flags.Runtime,
) -> None:
    """Fit a linear classifier of tags to each layer, and score it."""
    from polyseme.analysis.probes.tags import probe_tags
    from polyseme.embedder import load_spec
    from polyseme.files import REPORT, guard_outputs

    guard_outputs((report, REPORT), inputs=[train, test, *spec.files], overwrite=overwrite)
    with progress_bars() as progress:
        found = probe_tags(
            train,
            test,
            model=load_spec(spec, replace(runtime, progress=progress)),
            method=cast(Any, method),
            target=target,
            text=text,
            random_weights=random_weights,
            max_tokens=max_tokens,
            format=cast(Any, format),
            encoding=encoding,
            progress=progress,
        )
    _show(found, report, as_json=as_json, overwrite=overwrite)


def senses(
    train: Annotated[str, argument("TRAIN", "X.data.xml[.gz], with X.gold.key.txt beside it.")],
    test: Annotated[str, argument("TEST", "The same, to score on.")],
    sense_index: Annotated[
        Path | None, option("FILE", "WordNet's index.sense, for the baseline and unseen lemmas.")
    ] = None,
    encoding: shared.Encoding = None,
    report: shared.Report = None,
    as_json: shared.AsJson = False,
    overwrite: shared.Overwrite = False,
    *,
    spec: model_flags.Model,
    runtime: model_flags.Runtime,
) -> None:
    """Give each word the nearest sense in each layer, and score that."""
    from polyseme.analysis.probes.senses import probe_senses
    from polyseme.data.annotations.senses import find_keys
    from polyseme.embedder import load_spec
    from polyseme.files import REPORT, guard_outputs

    keys = map(find_keys, (train, test))
    guard_outputs(
        (report, REPORT), inputs=[train, test, *keys, sense_index, *spec.files], overwrite=overwrite
    )
    with progress_bars() as progress:
        found = probe_senses(
            train,
            test,
            model=load_spec(spec, replace(runtime, progress=progress)),
            sense_index=sense_index,
            encoding=encoding,
            progress=progress,
        )
    _show(found, report, as_json=as_json, overwrite=overwrite)


def _show(
    found: "TagProbe | SenseProbe", report: Path | None, *, as_json: bool, overwrite: bool
) -> None:
    typer.echo(json.dumps(found.summary(), indent=2) if as_json else found)
    if report:
        found.save_report(report, overwrite=overwrite)
        say(f"Wrote the report to {report}.")
