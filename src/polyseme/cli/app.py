"""The tree of commands. Each imports the library only when it is run, so that --help is quick."""

from collections.abc import Callable
from typing import Annotated

import typer

from polyseme import __version__
from polyseme.cli import classify, probe, task
from polyseme.cli.change import change
from polyseme.cli.commands import add_commands
from polyseme.cli.embed import embed
from polyseme.cli.explore import explore
from polyseme.cli.language_model import perplexity, suggest
from polyseme.cli.models import convert, info, models
from polyseme.cli.pretrain import pretrain
from polyseme.cli.similar import similar

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
add_commands(
    app, embed, similar, explore, change, perplexity, suggest, pretrain, models, info, convert
)


def _add_family(name: str, help_text: str, *functions: Callable[..., None]) -> None:
    family = typer.Typer(no_args_is_help=True, help=help_text)
    add_commands(family, *functions)
    app.add_typer(family, name=name)


_add_family(
    "classify",
    "Learn labels from a table, by LDA or naive Bayes.",
    *(classify.label, classify.fit, classify.predict, classify.evaluate, classify.explain),
)
_add_family("probe", "Measure what each layer knows of tags or senses.", probe.tags, probe.senses)
_add_family(
    "task",
    "Train, use and export a tagger, a classifier or another task model.",
    task.train,
    task.evaluate,
    task.predict,
    task.export,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"polyseme {__version__}")
        raise typer.Exit


@app.callback()
def _polyseme(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Contextual word vectors from any ELMo checkpoint."""
