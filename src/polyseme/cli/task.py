"""`polyseme task train`, `evaluate`, `predict` and `export`."""

import json
import time
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from polyseme.cli import groups, model_flags
from polyseme.cli import options as shared
from polyseme.cli.options import (
    argument,
    hardware_option,
    limit_option,
    option,
    output_option,
    switch,
    tuning_option,
)
from polyseme.cli.terminal import progress_bars, reporting_stops, say
from polyseme.defaults import DEFAULT_MODEL
from polyseme.errors import UsageError
from polyseme.progress import OnProgress
from polyseme.report.table import format_table
from polyseme.wording import counted, percent

if TYPE_CHECKING:
    from polyseme.embedder import ModelSpec, RuntimeOptions
    from polyseme.tasks import TaskModel
    from polyseme.training import Record

Folder = Annotated[Path, argument("MODEL", "What `task train` or `task export` wrote.")]


def train(
    task: Annotated[str, argument("TASK", "ner, tag, sentiment, entailment, qa, srl or coref.")],
    train: Annotated[list[str], option("FILE", "Labelled examples. May be repeated.")],
    output: shared.RunFolder,
    dev: Annotated[
        list[str] | None,
        option("FILE", "Picks the best model. May be repeated. By default a tenth of --train."),
    ] = None,
    size: Annotated[str, option("NAME", "default, for two cores, or paper.")] = "default",
    word_vectors: Annotated[Path | None, option("FILE", "GloVe or word2vec, as text.")] = None,
    balance: Annotated[bool, switch("--balance", "Learn as if all labels were as common.")] = False,
    overwrite: Annotated[bool, switch("--overwrite", "Replace the folder's model.")] = False,
    max_minutes: shared.MaxMinutes = None,
    epochs: shared.Epochs = None,
    max_steps: shared.MaxSteps = None,
    patience: Annotated[
        int, limit_option("N", "End after N dev scores with no gain. By default 10.")
    ] = 10,
    resume: shared.Resume = False,
    elmo_at: Annotated[
        str, tuning_option("input|output|both", "Where ELMo joins the RNN. By default input.")
    ] = "input",
    elmo_layers: Annotated[str, tuning_option("all|top", "What is mixed. By default all.")] = "all",
    penalty: Annotated[
        float | None, tuning_option("L", "Pulls the mix towards the layers' mean.", "--lambda")
    ] = None,
    layer_norm: Annotated[
        bool, switch("--layer-norm", "Normalise each layer first.", shared.TUNING)
    ] = False,
    elmo_dropout: Annotated[float | None, tuning_option("SHARE", "Of the mix.")] = None,
    dropout: Annotated[float | None, tuning_option("SHARE", "In the task's own layers.")] = None,
    batch_size: Annotated[int | None, tuning_option("N", "Examples in a step.")] = None,
    learning_rate: shared.LearningRate = None,
    seed: Annotated[int, tuning_option("N", "By default 0.")] = 0,
    cache_gb: Annotated[
        float, hardware_option("N", "Memory for the biLM's vectors. By default 3.")
    ] = 3.0,
    cache_dir: Annotated[Path | None, hardware_option("DIR", "Keep the rest of them here.")] = None,
    *,
    spec: model_flags.Elmo,
    runtime: model_flags.Runtime,
    reading: groups.TaskReading,
) -> None:
    """Train a model, and keep the one that is best on dev."""
    flags, started = dict(locals()), time.monotonic()
    from polyseme import tasks

    del flags["spec"], flags["runtime"], flags["reading"]
    flags |= reading.given()
    with reporting_stops(), progress_bars() as progress:
        flags |= _model_arguments(spec, runtime, progress)
        flags["elmo"] = spec.model or DEFAULT_MODEL
        model = tasks.train(
            **flags,
            warm_up=spec.read_warm_up(),
            on_start=say,
            on_record=_report_dev_score,
            started=started,
        )
    score = (
        "" if model.dev_score is None else f", with dev {model.metric} {percent(model.dev_score)}"
    )
    typer.echo(f"Saved the model of step {model.n_steps:,} in {output}{score}.")
    _show_mix(model)


def evaluate(
    folder: Folder,
    path: Annotated[str, argument("FILE", "Labelled examples.")],
    as_json: shared.AsJson = False,
    *,
    spec: model_flags.Elmo,
    runtime: model_flags.Runtime,
    reading: groups.TaskReading,
) -> None:
    """Score a model on labelled examples."""
    from polyseme.tasks.catalogue import TASKS

    with progress_bars() as progress:
        model = _load(folder, spec, runtime, progress)
        scores = model.evaluate(path, **reading.given())
    if as_json:
        typer.echo(json.dumps({**scores, "mix": model.mix}, indent=2))
        return
    metric = model.metric[0].upper() + model.metric[1:]
    typer.echo(
        f"{metric} {percent(scores['score'])} on {counted(scores['n_examples'], 'example')}."
    )
    typer.echo(f"\n{format_table(TASKS[model.task].table(scores))}")


def predict(
    folder: Folder,
    path: Annotated[str, argument("INPUT", "Text, or the task's own formats; - for stdin.")],
    output: Annotated[
        Path | None,
        output_option("FILE", "A .jsonl, .csv or .tsv file, or for coref .conll. Else stdout."),
    ] = None,
    overwrite: shared.Overwrite = False,
    *,
    spec: model_flags.Elmo,
    runtime: model_flags.Runtime,
    reading: groups.TaskReading,
) -> None:
    """Predict for each row of the input."""
    from polyseme.checkpoint.layout import MODEL_FILE
    from polyseme.files import guard_outputs
    from polyseme.tasks.output import predictions_kind, write_predictions

    output = None if str(output) == "-" else output
    with progress_bars(is_wanted=output is not None) as progress:
        model = _load(folder, spec, runtime, progress)
        if output:
            inputs = path, folder, folder / MODEL_FILE, *spec.files
            kind = predictions_kind(model.task, output)
            guard_outputs((output, kind), inputs=inputs, overwrite=overwrite)
        n_rows = write_predictions(model.task, model._answer_file(path, reading), output)
    if output:
        say(f"Wrote {counted(n_rows, 'prediction')} to {output}.")


def export(
    folder: Annotated[Path, argument("DIR", "What `task train` wrote.")],
    output: Annotated[Path, output_option("MODEL.onnx", "The file to write.")],
    overwrite: shared.Overwrite = False,
) -> None:
    """Write a model as one ONNX file, which predicts without PyTorch."""
    from polyseme import tasks

    say(f"Wrote {tasks.export(folder, output, overwrite=overwrite)}.")


def _load(
    folder: Path, spec: "ModelSpec", runtime: "RuntimeOptions", progress: OnProgress
) -> "TaskModel":
    from polyseme import tasks

    if spec.warm_up is not None:
        raise UsageError("A task model keeps the --warm-up of its training, so leave it out.")
    return tasks.load(folder, **_model_arguments(spec, runtime, progress))


def _model_arguments(
    spec: "ModelSpec", runtime: "RuntimeOptions", progress: OnProgress
) -> dict[str, Any]:
    bilm = {"elmo": spec.model, "options": spec.options, "tokenizer": spec.tokenizer}
    return bilm | vars(runtime) | {"progress": progress}


def _report_dev_score(record: "Record") -> None:
    if "dev_score" in record and "loss" in record:
        say(
            f"step {record['step']:,}, epoch {record['epoch']:.1f}, loss {record['loss']:.3f}, "
            f"dev {percent(record['dev_score'])} (best {percent(record['best_dev_score'])}), "
            f"{timedelta(seconds=round(record['seconds_left']))} left"
        )


def _show_mix(model: "TaskModel") -> None:
    for place, mix in model.mix.items():
        weights = ", ".join(f"{weight:.2f}" for weight in mix["weights"])
        layers = "the top layer" if len(mix["weights"]) == 1 else f"layer weights {weights}"
        typer.echo(f"ELMo mix at the {place}: {layers}; gamma {mix['gamma']:.2f}.")
