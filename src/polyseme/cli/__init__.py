"""The `polyseme` command. Commands import the library only when run, so that --help is quick."""

from typing import Annotated

import typer

from polyseme import __version__
from polyseme.cli import classify, probe, task
from polyseme.cli.embed import embed
from polyseme.cli.explore import explore
from polyseme.cli.language_model import perplexity, suggest
from polyseme.cli.models import convert, info, models
from polyseme.cli.pretrain import pretrain
from polyseme.cli.terminal import reporting

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # importing Rich would double the time that --help takes
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (embed, models, info, convert, pretrain, perplexity, suggest, explore):
    app.command()(command)
app.add_typer(classify.app, name="classify")
app.add_typer(probe.app, name="probe")
app.add_typer(task.app, name="task")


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


def main() -> None:
    with reporting():
        app(prog_name="polyseme")
