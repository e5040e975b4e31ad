"""`polyseme classify fit`, `predict`, `evaluate` and `explain`."""

import json
import math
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
DataPath = Annotated[str, argument("DATA", _DATA_HELP)]
Saved = Annotated[Path, argument("MODEL", "What `classify fit` wrote.")]
Vectors = Annotated[Path | None, option("FILE", "The rows' vectors, from `embed --pool`.")]
Id = Annotated[str | None, option("COLUMN", "The ids that join rows to --vectors.", "--id")]
LabelMap = Annotated[list[str] | None, option("OLD=NEW", "Rename a label. May be repeated.")]


def _columns(help_text: str) -> Any:
    return option("COLUMN", f"{help_text} May be repeated.")


def fit(
    path: DataPath,
    target: Annotated[str, option("COLUMN", "The labels: a name, or an index (-1 is the last).")],
    output: Annotated[Path, output_option("MODEL", "Where to save the classifier.")],
    method: Annotated[
        str,
        option(
            "NAME",
            "auto (the default), lda, fisher, lda-gaussian, gaussian-nb, multinomial-nb, "
            "bernoulli-nb, complement-nb, categorical-nb or mixed-nb.",
        ),
    ] = "auto",
    text: Annotated[list[str] | None, _columns("A column of text.")] = None,
    features: Annotated[
        str, option("words|elmo", "What text becomes. By default words.")
    ] = "words",
    vectors: Vectors = None,
    id_column: Id = None,
    categorical: Annotated[list[str] | None, _columns("A column of categories.")] = None,
    numeric: Annotated[list[str] | None, _columns("A column of numbers.")] = None,
    drop: Annotated[list[str] | None, _columns("A column to leave out.")] = None,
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
            "LAYERS", "For --features elmo. By default the biLM's sentence vector, or else concat."
        ),
    ] = None,
    pool: Annotated[
        str | None, model_option("mean|max", "For --features elmo. By default mean.")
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
        typer.echo(
            json.dumps({**found.summary(), "method": classifier.method, **columns}, indent=2)
        )
    else:
        typer.echo(repr(found).partition("\n")[0])


def predict(
    saved: Saved,
    path: DataPath,
    output: Annotated[
        Path | None,
        output_option("FILE", ".csv, .tsv or .jsonl. By default CSV on stdout."),
    ] = None,
    proba: Annotated[bool, switch("--proba", "Add each class's probability.")] = False,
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
    path: Annotated[str | None, argument("[DATA]", _DATA_HELP)] = None,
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
    """List each class's telling features or, given DATA, the reasons for one row's label."""
    found = _load(saved, spec, runtime).explain(
        path, row=row, top=top, vectors=vectors, id_column=id_column, reading=reading.given()
    )
    if isinstance(found, dict) and as_json:
        typer.echo(json.dumps({label: _as_json(why) for label, why in found.items()}, indent=2))
    elif isinstance(found, dict):
        say("What each feature adds to the log-odds of a class, on average over that class's rows:")
        lists = (f"{printable(label)}\n{_listed(why)}" for label, why in found.items())
        typer.echo("\n\n".join(lists))
    elif as_json:
        fields = {"margin": _finite(found.margin), "reasons": _as_json(found.reasons)}
        typer.echo(json.dumps(asdict(found) | fields, indent=2))
    else:
        sure = "" if found.probability is None else f" ({found.probability:.1%})"
        answer = f"Row {row or 1} ({found.where}) is {found.prediction}{sure}"
        lead = f"ahead of {found.runner_up} by {found.margin:.2f} in log-odds"
        typer.echo(f"{printable(f'{answer}, {lead}:')}\n{_listed(found.reasons)}")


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
    return "\n".join(f"{weight:+9.2f}  {printable(feature)}" for feature, weight in reasons)


def _as_json(reasons: Iterable[tuple[str, float]]) -> list[dict[str, Any]]:
    return [{"feature": feature, "weight": _finite(weight)} for feature, weight in reasons]


def _finite(weight: float) -> float | None:
    return weight if math.isfinite(weight) else None  # JSON has no infinity
