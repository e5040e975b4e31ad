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

from polyseme.cli import options as shared
from polyseme.cli.groups import with_groups
from polyseme.cli.options import option, switch
from polyseme.cli.terminal import progress_bars, reporting_stops, say
from polyseme.errors import UsageError
from polyseme.progress import OnProgress
from polyseme.report.plain import aligned, counted, percent

if TYPE_CHECKING:
    from polyseme.pipelines.settings import ModelSettings as ElmoSettings
    from polyseme.tasks import TaskModel
    from polyseme.tasks.datasets import Reading
    from polyseme.training import Record

app = typer.Typer(no_args_is_help=True, help="Train and use models of the paper's six tasks.")

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="What `task train` wrote.")]


@app.command()
@with_groups
def train(
    task: Annotated[str, typer.Argument(help="ner, sentiment, entailment, qa, srl or coref.")],
    train: Annotated[list[str], option("FILE", "Labelled examples. May be repeated.")],
    output: Annotated[Path, option("DIR", "The run's folder.", "--output", "-o")],
    dev: Annotated[
        str | None, option("FILE", "Examples to pick the best model by. By default, a tenth.")
    ] = None,
    size: Annotated[str, option("NAME", "default, for two cores, or paper.")] = "default",
    elmo_at: Annotated[
        str, option("input|output|both", "Where ELMo joins the RNN. By default input.")
    ] = "input",
    elmo_layers: Annotated[str, option("all|top", "What is mixed. By default all.")] = "all",
    penalty: Annotated[
        float | None, option("L", "Pulls the mix towards the layers' mean.", "--lambda")
    ] = None,
    layer_norm: Annotated[bool, switch("--layer-norm", "Normalise each layer first.")] = False,
    elmo_dropout: Annotated[float | None, option("SHARE", "Of the mix.")] = None,
    word_vectors: Annotated[Path | None, option("FILE", "GloVe or word2vec, as text.")] = None,
    balance: Annotated[bool, switch("--balance", "Learn as if all labels were as common.")] = False,
    max_minutes: Annotated[float | None, option("N", "End after so long, all included.")] = None,
    epochs: Annotated[float | None, option("N", "End after this many passes.")] = None,
    max_steps: Annotated[int | None, option("N", "End after this many steps.")] = None,
    patience: Annotated[int, option("N", "End after N dev scores with no gain (10).")] = 10,
    resume: Annotated[bool, switch("--resume", "Go on from the folder's checkpoint.")] = False,
    overwrite: Annotated[bool, switch("--overwrite", "Replace the folder's model.")] = False,
    batch_size: Annotated[int | None, option("N", "Examples in a step.")] = None,
    learning_rate: Annotated[float | None, option("RATE", "At its highest.")] = None,
    dropout: Annotated[float | None, option("SHARE", "In the task's own layers.")] = None,
    seed: Annotated[int, option("N", "By default 0.")] = 0,
    cache_gb: Annotated[float, option("N", "Memory for the biLM's vectors. By default 3.")] = 3.0,
    cache_dir: Annotated[Path | None, option("DIR", "Keep the rest of them here.")] = None,
    *,
    bilm: "ElmoSettings",
    reading: "Reading",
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


@app.command()
@with_groups
def evaluate(
    folder: Folder,
    path: Annotated[str, typer.Argument(metavar="FILE", help="Labelled examples.")],
    as_json: shared.AsJson = False,
    *,
    bilm: "ElmoSettings",
    reading: "Reading",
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
    typer.echo(f"\n{aligned(model._table(scores))}")


@app.command()
@with_groups
def predict(
    folder: Folder,
    path: Annotated[
        str, typer.Argument(metavar="INPUT", help="Text, or the task's own formats; - for stdin.")
    ],
    output: Annotated[
        Path | None,
        option("FILE", "JSON Lines (coref: or .conll), else stdout.", "--output", "-o"),
    ] = None,
    *,
    bilm: "ElmoSettings",
    reading: "Reading",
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


def _load(folder: Path, bilm: "ElmoSettings", progress: OnProgress) -> "TaskModel":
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
