"""`polyseme classify fit`, `predict`, `evaluate` and `explain`."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from polyseme.cli import groups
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
from polyseme.errors import UsageError, check_number
from polyseme.report.plain import aligned, counted, printable

if TYPE_CHECKING:
    from polyseme.metrics.classification import Confusion
    from polyseme.pipelines.tabular.plan import Plan

_DATA_HELP = "CSV, TSV, xlsx, Parquet or JSON Lines; - for stdin."
DataPath = Annotated[str, argument("DATA", _DATA_HELP)]
Saved = Annotated[Path, argument("MODEL", "What `classify fit` wrote.")]
Vectors = Annotated[Path | None, option("FILE", "The rows' vectors, from `embed --pool`.")]
Id = Annotated[str | None, option("COLUMN", "The ids that join rows to --vectors.", "--id")]
LabelMap = Annotated[list[str] | None, option("OLD=NEW", "Rename a label. May be repeated.")]

_MOST_LISTED = 6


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
    as_json: shared.AsJson = False,
    layers: Annotated[
        str | None, model_option("LAYERS", "For --features elmo. By default concat.")
    ] = None,
    pool: Annotated[
        str | None, model_option("mean|max", "For --features elmo. By default mean.")
    ] = None,
    *,
    reading: groups.TableReading,
    settings: groups.Model,
    sharding: groups.Shards,
) -> None:
    """Fit a classifier, and say how well it does in cross-validation."""
    from polyseme.files import check_outputs
    from polyseme.pipelines.tabular.fit import fit_classifier
    from polyseme.pipelines.tabular.plan import Wishes
    from polyseme.pipelines.tabular.survey import Roles

    unfinished = f"{output}.partial" if sharding.is_wanted else None
    check_outputs([output, report, unfinished], inputs=[path, vectors, *settings.files])
    if features != "elmo" and (settings.model or settings.tokenizer or layers or pool):
        raise UsageError("--model, --tokenizer, --layers and --pool go with --features elmo.")
    roles = Roles(
        target=target,
        text=text or (),
        categorical=categorical or (),
        numeric=numeric or (),
        drop=drop or (),
        id=id_column,
        label_map=label_map or (),
    )
    wishes = Wishes(
        method=method,
        features=features,
        alpha=alpha,
        prior_alpha=prior_alpha,
        shrinkage=_number_or_text(shrinkage),
    )
    chosen = shared.parse_layers(layers)
    bilm = settings.record(layers="concat" if chosen is None else chosen, pool=pool or "mean")
    with progress_bars() as progress:
        fitted, plan, n_rows, confusion, sample = fit_classifier(
            path,
            reading,
            roles,
            wishes,
            bilm=bilm,
            running=settings.running(progress),
            output=output,
            sharding=sharding,
            vectors=vectors,
            on_plan=_describe,
            tell=say,
        )
    say(f"Learnt from {n_rows:,} rows, and wrote {output}.")
    if report:
        from polyseme.pipelines.tabular.report import write_report

        how = "Cross-validated accuracy"
        write_report(report, fitted, confusion, sample, name=Path(path).name, how=how)
        say(f"Wrote the report to {report}.")
    if as_json:
        columns = {found.name: found.role for found in plan.readings}
        typer.echo(
            json.dumps({**confusion.summary(), "method": plan.method, "columns": columns}, indent=2)
        )
        return
    some = f" on a sample of {confusion.n_rows:,} rows" if confusion.n_rows < n_rows else ""
    typer.echo(f"Cross-validated accuracy {confusion.accuracy:.1%}{some}; {_baseline(confusion)}.")


def predict(
    saved: Saved,
    path: DataPath,
    output: Annotated[
        Path | None,
        output_option("FILE", ".csv, .tsv or .jsonl. By default CSV on stdout."),
    ] = None,
    proba: Annotated[bool, switch("--proba", "Add each class's probability.")] = False,
    vectors: Vectors = None,
    id_column: Id = None,
    *,
    reading: groups.TableReading,
    settings: groups.Model,
) -> None:
    """Write each row with its prediction."""
    from polyseme.data.table.output import check_table_output
    from polyseme.files import check_outputs
    from polyseme.pipelines.tabular.apply import Data, predict_file
    from polyseme.pipelines.tabular.fitted import Fitted

    if output := None if str(output) == "-" else output:
        check_outputs([output], inputs=[saved, path, vectors, *settings.files])
        check_table_output(output)
    with progress_bars(is_wanted=output is not None) as progress:
        data = Data(path, reading, settings, vectors, id_column, progress)
        n_rows = predict_file(Fitted.load(saved), data, output, with_proba=proba)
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
    as_json: shared.AsJson = False,
    *,
    reading: groups.TableReading,
    settings: groups.Model,
) -> None:
    """Score a classifier on rows that have labels."""
    from polyseme.files import check_outputs
    from polyseme.pipelines.tabular.apply import Data, evaluate_file
    from polyseme.pipelines.tabular.fitted import Fitted

    check_outputs([report], inputs=[saved, path, vectors, *settings.files])
    fitted = Fitted.load(saved)
    with progress_bars() as progress:
        data = Data(path, reading, settings, vectors, id_column, progress)
        confusion, sample = evaluate_file(fitted, data, target=target, label_map=label_map or ())
    if report:
        from polyseme.pipelines.tabular.report import write_report

        write_report(report, fitted, confusion, sample, name=Path(path).name, how="Accuracy")
        say(f"Wrote the report to {report}.")
    if as_json:
        typer.echo(json.dumps(confusion.summary(), indent=2))
        return
    rows = counted(confusion.n_rows, "row")
    typer.echo(f"Accuracy {confusion.accuracy:.1%} on {rows}; {_baseline(confusion)}.\n")
    typer.echo(aligned(confusion.table()))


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
    settings: groups.Model,
) -> None:
    """List each class's telling features or, given DATA, the reasons for one row's label."""
    from polyseme.pipelines.tabular.apply import Data
    from polyseme.pipelines.tabular.explain import explain_row, telling_features
    from polyseme.pipelines.tabular.fitted import Fitted

    check_number("--top", top, whole=True)
    fitted = Fitted.load(saved)
    if path is None:
        if row is not None:
            raise UsageError("--row needs a file: polyseme classify explain MODEL DATA --row N.")
        telling = telling_features(fitted, top)
        if as_json:
            typer.echo(
                json.dumps({label: _as_json(found) for label, found in telling.items()}, indent=2)
            )
            return
        say("What each feature adds to the log-odds of a class, on average over that class's rows:")
        typer.echo(
            "\n\n".join(f"{printable(label)}\n{_listed(found)}" for label, found in telling.items())
        )
        return
    check_number("--row", number := 1 if row is None else row, whole=True)
    why = explain_row(fitted, Data(path, reading, settings, vectors, id_column), number, top)
    if as_json:
        fields = asdict(why) | {"margin": _finite(why.margin), "reasons": _as_json(why.reasons)}
        typer.echo(json.dumps(fields, indent=2))
        return
    sure = "" if why.probability is None else f" ({why.probability:.1%})"
    lead = f"ahead of {why.runner_up} by {why.margin:.2f} in log-odds"
    typer.echo(printable(f"Row {number} ({why.where}) is {why.prediction}{sure}, {lead}:"))
    typer.echo(_listed(why.reasons))


def _number_or_text(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def _describe(plan: "Plan") -> None:
    rows = []
    for (role, note), group in groupby(plan.readings, lambda found: (found.role, found.note)):
        names = [found.name for found in group]
        if len(names) > _MOST_LISTED and role != "left out":
            names = [f"{names[0]} to {names[-1]} ({len(names):,} columns)"]
        rows += [[f"  {name}", role, note] for name in names]
    say(f"Columns:\n{aligned(rows, n_left=3)}\nMethod: {plan.reason}")


def _baseline(confusion: "Confusion") -> str:
    label, share = confusion.majority()
    return printable(f"the majority baseline (always {label}) is {share:.1%}")


def _listed(reasons: Iterable[tuple[str, float]]) -> str:
    return "\n".join(f"{weight:+9.2f}  {printable(feature)}" for feature, weight in reasons)


def _as_json(reasons: Iterable[tuple[str, float]]) -> list[dict[str, Any]]:
    return [{"feature": feature, "weight": _finite(weight)} for feature, weight in reasons]


def _finite(weight: float) -> float | None:
    return weight if math.isfinite(weight) else None  # JSON has no infinity
