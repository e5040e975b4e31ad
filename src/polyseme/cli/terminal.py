"""Everything that goes to stderr: errors, warnings and progress."""

import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from polyseme.errors import PolysemeError
from polyseme.errors.arguments import using_flags
from polyseme.progress import OnProgress, Progress, ignore_progress


def say(message: str) -> None:
    print(message, file=sys.stderr)


@contextmanager
def reporting() -> Iterator[None]:
    """Turn what a user can cause into one message and an exit status."""
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
    # Unwind as for Ctrl-C, so that unfinished files are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        try:
            with using_flags():
                yield
        finally:
            sys.stdout.flush()
    except PolysemeError as error:
        _fail(str(error))
    except MemoryError:
        _fail("Out of memory. --pool, --layers top, --precision int8 or shorter lines need less.")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except OSError as error:
        # The library reports its own files, which leaves stdout. Python would flush that again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(1)
        _fail(f"{error.filename or 'stdout'}: {error.strerror or error}.")


@contextmanager
def reporting_stops() -> Iterator[None]:
    """Say how an interrupted run goes on. Typer would swallow the message before `reporting`."""
    from polyseme.training import Interrupted

    try:
        yield
    except Interrupted as stop:
        say(str(stop))
        sys.exit(128 + stop.signal_number)


def _fail(message: str) -> NoReturn:
    say(f"error: {message}")
    sys.exit(1)


@contextmanager
def progress_bars(*, is_wanted: bool = True) -> Iterator[OnProgress]:
    """A callback that draws the latest task's bar, if stderr is a terminal."""
    is_first = os.environ.get("RANK", "0") == "0"  # of torchrun's processes
    if not (is_wanted and is_first and sys.stderr.isatty()):
        yield ignore_progress
        return
    from rich import filesize, progress
    from rich.console import Console

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[amount]}"),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )

    def draw(update: Progress) -> None:
        if not bars.tasks or bars.tasks[0].description != update.task:
            for finished in bars.task_ids:
                bars.remove_task(finished)
            bars.add_task(update.task, total=update.total, amount="")
        task = bars.tasks[0]
        show = filesize.decimal if update.unit == "bytes" else f"{{:,}} {update.unit}".format
        amount = show(update.done) + (f", {show(round(task.speed))}/s" if task.speed else "")
        amount += f", {update.note}" if update.note else ""
        bars.update(task.id, completed=update.done, total=update.total, amount=amount)

    with bars:
        yield draw
