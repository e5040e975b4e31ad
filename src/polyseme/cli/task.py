"""`polyseme task train`, `evaluate` and `predict`."""

import json
import sys
import time
from contextlib import ExitStack
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from polyseme.cli import groups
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
from polyseme.errors import UsageError
from polyseme.progress import OnProgress
from polyseme.report.table import format_table
from polyseme.wording import counted, percent

if TYPE_CHECKING:
    from polyseme.tasks import TaskModel
    from polyseme.training import Record

Folder = Annotated[Path, argument("DIR", "What `task train` wrote.")]


def train(
    task: Annotated[str, argument("TASK", "ner, sentiment, entailment, qa, srl or coref.")],
    train: Annotated[list[str], option("FILE", "Labelled examples. May be repeated.")],
    output: shared.RunFolder,
    dev: Annotated[
        str | None,
        option("FILE", "Examples to pick the best model by. By default a tenth of --train."),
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
    bilm: groups.Elmo,
    reading: groups.TaskFlags,
) -> None:
    """Train a model, and keep the one that is best on dev."""
    flags, started = dict(locals()), time.monotonic()
    from polyseme import tasks

    del flags["bilm"], flags["reading"]
    flags |= asdict(bilm) | {"warm_up": bilm.record().warm_up}
    flags["elmo"] = flags.pop("model") or "mini"
    with reporting_stops(), progress_bars() as progress:
        model = tasks.train(
            **flags,
            **reading,
            progress=progress,
            on_start=say,
            on_record=_comment,
            _started=started,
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
    bilm: groups.Elmo,
    reading: groups.TaskFlags,
) -> None:
    """Score a model on labelled examples."""
    with progress_bars() as progress:
        model = _load(folder, bilm, progress)
        scores = model.evaluate(path, **reading)
    if as_json:
        typer.echo(json.dumps({**scores, "mix": model.mix}, indent=2))
        return
    metric = model.metric[0].upper() + model.metric[1:]
    typer.echo(
        f"{metric} {percent(scores['score'])} on {counted(scores['n_examples'], 'example')}."
    )
    typer.echo(f"\n{format_table(model._table(scores))}")


def predict(
    folder: Folder,
    path: Annotated[str, argument("INPUT", "Text, or the task's own formats; - for stdin.")],
    output: Annotated[
        Path | None,
        output_option("FILE", "JSON Lines (coref: or .conll), else stdout."),
    ] = None,
    *,
    bilm: groups.Elmo,
    reading: groups.TaskFlags,
) -> None:
    """Write a line of JSON for each example."""
    from polyseme.checkpoint.layout import MODEL_FILE
    from polyseme.files import atomic_output, check_outputs, format_suffix

    output = None if str(output) == "-" else output
    check_outputs([output], inputs=[path, folder, folder / MODEL_FILE, *bilm.files])
    n_lines = 0
    with ExitStack() as stack:
        progress = stack.enter_context(progress_bars(is_wanted=output is not None))
        model = _load(folder, bilm, progress)
        answers = model.predict_file(path, **reading)
        lines = (f"{json.dumps(answer, ensure_ascii=False)}\n" for answer in answers)
        as_conll = output and format_suffix(output).endswith("conll")
        file: Any = sys.stdout.buffer
        if output:
            file = stack.enter_context(stack.enter_context(atomic_output(output)).open("wb"))
        for line in model._predict_conll(path, **reading) if as_conll else lines:
            file.write(line.encode(errors="backslashreplace"))
            n_lines += 1
    if output:
        say(f"Wrote {counted(n_lines, 'prediction')} to {output}.")


def _load(folder: Path, bilm: groups.Elmo, progress: OnProgress) -> "TaskModel":
    from polyseme import tasks

    flags = asdict(bilm)
    if flags.pop("warm_up") is not None:
        raise UsageError("A task model keeps the --warm-up of its training, so leave it out.")
    return tasks.load(folder, elmo=flags.pop("model"), progress=progress, **flags)


def _comment(record: "Record") -> None:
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
