"""`polyseme classify label`, `fit`, `predict`, `evaluate` and `explain`."""

import json
import math
import os
import re
from collections.abc import Iterable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from polyseme.cli import groups, model_flags
from polyseme.cli import options as shared
from polyseme.cli.options import (
    argument,
    model_option,
    option,
    output_option,
    switch,
    tuning_option,
)
from polyseme.cli.terminal import progress_bars, say
from polyseme.wording import counted, printable

if TYPE_CHECKING:
    from polyseme.embedder import ModelSpec, RuntimeOptions
    from polyseme.pipelines.tabular.classifier import TableClassifier
    from polyseme.pipelines.tabular.evaluation import Evaluation

_DATA_HELP = "CSV, TSV, xlsx, Parquet or JSON Lines; - for stdin."
_TABLE_SUFFIXES = ".xlsx, .csv, .tsv, .parquet or .jsonl"
DataPath = Annotated[str, argument("DATA", _DATA_HELP)]
Saved = Annotated[Path, argument("MODEL", "What `classify fit` wrote.")]
Vectors = Annotated[Path | None, option("FILE", "The rows' vectors, from `embed --pool`.")]
Id = Annotated[str | None, option("COLUMN", "The ids that join rows to --vectors.", "--id")]
LabelMap = Annotated[list[str] | None, option("OLD=NEW", "Rename a label. May be repeated.")]


def _columns(help_text: str) -> Any:
    return option("COLUMN", f"{help_text} May be repeated.")


Target = Annotated[str, option("COLUMN", "The labels: a name, or an index (-1 is the last).")]
Features = Annotated[
    str,
    option(
        "NAME", "What text becomes: words, elmo, both, or auto (the default), which tries them."
    ),
]
Only = Annotated[list[str] | None, _columns("Learn from this column and no others.")]
Text = Annotated[list[str] | None, _columns("A column of text.")]
Categorical = Annotated[list[str] | None, _columns("A column of categories.")]
Numeric = Annotated[list[str] | None, _columns("A column of numbers.")]
Drop = Annotated[list[str] | None, _columns("A column to leave out.")]


def label(
    path: DataPath,
    target: Target,
    output: Annotated[Path, output_option("FILE", f"The labelled table: {_TABLE_SUFFIXES}.")],
    n_next: Annotated[
        int, option("N", "How many rows to mark `label next`. By default 20.", "--next")
    ] = 20,
    report: shared.Report = None,
    save: Annotated[Path | None, option("MODEL", "Also save the classifier.")] = None,
    features: Features = "auto",
    only: Only = None,
    text: Text = None,
    categorical: Categorical = None,
    numeric: Numeric = None,
    drop: Drop = None,
    label_map: LabelMap = None,
    overwrite: shared.Overwrite = False,
    as_json: shared.AsJson = False,
    *,
    reading: groups.TableReading,
    spec: model_flags.Model,
    runtime: model_flags.Runtime,
) -> None:
    """Predict the labels that a table lacks, and mark the rows that deserve a look."""
    from polyseme.pipelines.tabular.labelling import label_table
    from polyseme.pipelines.tabular.options import FitOptions
    from polyseme.pipelines.tabular.training import FitJob

    options = FitOptions(
        target=target,
        only=only or (),
        text=text or (),
        categorical=categorical or (),
        numeric=numeric or (),
        drop=drop or (),
        label_map=label_map or (),
        features=features,
        is_labelling=True,
    )
    with progress_bars() as progress:
        job = FitJob(
            reading=reading,
            options=options,
            spec=replace(spec, pool="mean"),
            runtime=replace(runtime, progress=progress),
            on_message=say,
        )
        result = label_table(
            job, path, n_next=n_next, output=output, report=report, save=save, overwrite=overwrite
        )
    say(f"Wrote {', '.join(str(file) for file in (output, report, save) if file)}.")
    typer.echo(json.dumps(result.summary(), indent=2) if as_json else result.describe())


def fit(
    path: DataPath,
    target: Target,
    output: Annotated[Path, output_option("MODEL", "Where to save the classifier.")],
    method: Annotated[
        str,
        option(
            "NAME",
            "auto (the default), lda, fisher, lda-gaussian, gaussian-nb, multinomial-nb, "
            "bernoulli-nb, complement-nb, categorical-nb or mixed-nb.",
        ),
    ] = "auto",
    features: Features = "auto",
    only: Only = None,
    text: Text = None,
    vectors: Vectors = None,
    id_column: Id = None,
    categorical: Categorical = None,
    numeric: Numeric = None,
    drop: Drop = None,
    label_map: LabelMap = None,
    alpha: Annotated[
        float | None, tuning_option("A", "Naive Bayes: added to each count. By default 1.")
    ] = None,
    prior_alpha: Annotated[
        float | None, tuning_option("A", "Naive Bayes: added to each class's rows. By default 0.")
    ] = None,
    shrinkage: Annotated[str | None, tuning_option("S", "LDA: from 0 to 1, or auto.")] = None,
    report: shared.Report = None,
    overwrite: shared.Overwrite = False,
    as_json: shared.AsJson = False,
    layers: Annotated[
        str | None,
        model_option(
            "LAYERS", "By default the biLM's sentence vector and top layer, or else concat."
        ),
    ] = None,
    pool: Annotated[
        str | None, model_option("mean|max", "Over a text's tokens. By default mean.")
    ] = None,
    *,
    reading: groups.TableReading,
    spec: model_flags.Model,
    runtime: model_flags.Runtime,
    sharding: model_flags.Shards,
) -> None:
    """Fit a classifier, and say how well it does in cross-validation."""
    from polyseme.pipelines import fit_classifier

    choices: dict[str, Any] = {  # which `fit_classifier` checks
        "method": method,
        "features": features,
        "pool": pool,
        "shrinkage": _number_or_text(shrinkage),
        "layers": shared.parse_layers(layers),
    }
    bilm = {name: getattr(spec, name) for name in ("model", "options", "tokenizer", "warm_up")}
    with progress_bars() as progress:
        classifier = fit_classifier(
            path,
            target,
            output=output,
            report=report,
            overwrite=overwrite,
            only=only,
            text=text,
            categorical=categorical,
            numeric=numeric,
            drop=drop,
            label_map=label_map or (),
            vectors=vectors,
            id_column=id_column,
            alpha=alpha,
            prior_alpha=prior_alpha,
            on_message=say,
            **choices,
            **bilm,
            **vars(replace(runtime, progress=progress)),
            **reading.given(),
            **vars(sharding),
        )
    found = cast("Evaluation", classifier.cross_validation)
    say(f"Learnt from {found.n_learnt:,} rows, and wrote {output}.")
    if report:
        say(f"Wrote the report to {report}.")
    if as_json:
        columns = {"columns": classifier.column_roles, "used_columns": classifier.used_columns}
        how = {"method": classifier.method, "features": classifier.features}
        typer.echo(json.dumps(found.summary() | how | columns, indent=2))
    else:
        typer.echo(repr(found).partition("\n")[0])


def predict(
    saved: Saved,
    path: DataPath,
    output: Annotated[
        Path | None,
        output_option("FILE", f"{_TABLE_SUFFIXES}. By default CSV on stdout."),
    ] = None,
    proba: Annotated[bool, switch("--proba", "Add each class's probability.")] = False,
    min_probability: Annotated[
        float, option("P", "Leave the prediction blank where it is less likely than this.")
    ] = 0,
    overwrite: shared.Overwrite = False,
    vectors: Vectors = None,
    id_column: Id = None,
    *,
    reading: groups.TableReading,
    spec: model_flags.Model,
    runtime: model_flags.Runtime,
) -> None:
    """Write each row with its prediction."""
    output = None if str(output) == "-" else output
    with progress_bars(is_wanted=output is not None) as progress:
        n_rows = _load(saved, spec, replace(runtime, progress=progress)).write_predictions(
            path,
            output,
            proba=proba,
            min_probability=min_probability,
            vectors=vectors,
            id_column=id_column,
            reading=reading.given(),
            overwrite=overwrite,
        )
    if output:
        say(f"Wrote {counted(n_rows, 'row')} to {output}.")


def evaluate(
    saved: Saved,
    path: DataPath,
    target: Annotated[str | None, option("COLUMN", "The labels, if not as in training.")] = None,
    label_map: LabelMap = None,
    vectors: Vectors = None,
    id_column: Id = None,
    report: shared.Report = None,
    overwrite: shared.Overwrite = False,
    as_json: shared.AsJson = False,
    *,
    reading: groups.TableReading,
    spec: model_flags.Model,
    runtime: model_flags.Runtime,
) -> None:
    """Score a classifier on rows that have labels."""
    with progress_bars() as progress:
        classifier = _load(saved, spec, replace(runtime, progress=progress))
        run = (
            partial(classifier.report, report, overwrite=overwrite)
            if report
            else classifier.evaluate
        )
        found = run(
            path,
            target=target,
            label_map=label_map or (),
            vectors=vectors,
            id_column=id_column,
            reading=reading.given(),
        )
    if report:
        say(f"Wrote the report to {report}.")
    typer.echo(json.dumps(found.summary(), indent=2) if as_json else repr(found))


def explain(
    saved: Saved,
    path: Annotated[str | None, argument("[TEXT|DATA]", "A text in quotes, or a table.")] = None,
    text: Annotated[
        str | None, option("TEXT", "A text, even one that looks like a file's name.")
    ] = None,
    examples: Annotated[
        Path | None, option("TABLE", "Labelled rows to find the nearest texts in. By default DATA.")
    ] = None,
    row: Annotated[
        int | None, option("N", "Which row of DATA, from 1. By default the first.")
    ] = None,
    top: Annotated[int, option("N", "How many features to list. By default 10.")] = 10,
    vectors: Vectors = None,
    id_column: Id = None,
    as_json: shared.AsJson = False,
    *,
    reading: groups.TableReading,
    spec: model_flags.Model,
    runtime: model_flags.Runtime,
) -> None:
    """List each class's telling features or, given a text or a row, the reasons for its label."""
    if path is not None and text is None and row is None and not _is_file_name(path):
        path, text = None, path
    found = _load(saved, spec, runtime).explain(
        path,
        text=text,
        row=row,
        examples=examples,
        top=top,
        vectors=vectors,
        id_column=id_column,
        reading=reading.given(),
    )
    if isinstance(found, dict) and as_json:
        typer.echo(json.dumps({label: _as_json(why) for label, why in found.items()}, indent=2))
    elif isinstance(found, dict):
        say("What each feature adds to the log-odds of a class, on average over that class's rows:")
        lists = (f"{printable(label)}\n{_listed(why)}" for label, why in found.items())
        typer.echo("\n\n".join(lists))
    elif as_json:
        fields: dict[str, Any] = {
            "margin": _finite(found.margin),
            "reasons": _as_json(found.reasons),
        }
        fields["examples"] = [example._asdict() for example in found.examples]
        typer.echo(json.dumps(asdict(found) | fields, indent=2))
    else:
        sure = "" if found.probability is None else f" ({found.probability:.1%})"
        what = f"Row {row or 1} ({found.where})" if text is None else "The text"
        answer = f"{what} is {found.prediction}{sure}"
        lead = f"ahead of {found.runner_up} by {found.margin:.2f} in log-odds"
        typer.echo(f"{printable(f'{answer}, {lead}:')}\n{_listed(found.reasons)}")
        if found.examples:
            typer.echo("\nThe nearest labelled texts, by cosine:")
        for near in found.examples:
            typer.echo(f"{near.similarity:9.2f}  {printable(f'{near.label}: {near.text:.200}')}")
        if text is not None and examples is None:
            say("To see the nearest labelled texts too, name their table with --examples.")


def _is_file_name(word: str) -> bool:
    """A misspelt name must give an error, and not be explained as a text."""
    from polyseme.data.formats import named_format
    from polyseme.data.options import ReadOptions

    has_suffix = re.fullmatch(r"\S+\.[a-z]{2,7}", word) or named_format(word, ReadOptions())
    return word == "-" or os.path.exists(word) or bool(has_suffix)


def _load(saved: Path, spec: "ModelSpec", runtime: "RuntimeOptions") -> "TableClassifier":
    from polyseme.pipelines.tabular.classifier import TableClassifier
    from polyseme.pipelines.tabular.fitted import FittedClassifier

    return TableClassifier(FittedClassifier.load(saved), spec, runtime, saved)


def _number_or_text(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def _listed(reasons: Iterable[tuple[str, float]]) -> str:
    return "\n".join(f"{weight:+z9.2f}  {printable(feature)}" for feature, weight in reasons)


def _as_json(reasons: Iterable[tuple[str, float]]) -> list[dict[str, Any]]:
    return [{"feature": feature, "weight": _finite(weight)} for feature, weight in reasons]


def _finite(weight: float) -> float | None:
    return weight if math.isfinite(weight) else None  # JSON has no infinity
