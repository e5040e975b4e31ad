"""A command's standard streams and signals, and what it shows on stderr."""

import errno
import io
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from polyseme.errors import Interrupted, PolysemeError
from polyseme.errors.arguments import using_flags
from polyseme.progress import OnProgress, Progress, ignore_progress


def say(message: str) -> None:
    with suppress(OSError):  # the work goes on if nobody is reading stderr
        print(message, file=sys.stderr)


@contextmanager
def reporting() -> Iterator[None]:
    """Turn what a user can cause into one message and an exit status."""
    _prepare_streams()
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
    try:
        with _unwinding_on_signals(), using_flags():
            try:
                yield
            finally:
                sys.stdout.flush()
    except PolysemeError as error:
        _fail(str(error))
    except MemoryError as error:  # a command adds its own advice as a note
        _fail(" ".join(["Out of memory.", *getattr(error, "__notes__", ())]))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except OSError as error:
        # The library reports its own files, which leaves stdout. Python would flush that again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(1)
        if error.errno == errno.EBADF:
            _fail("stdout is closed, so the result can't be printed. Send it to a file instead.")
        _fail(f"{error.filename or 'stdout'}: {error.strerror or error}.")


def _prepare_streams() -> None:
    """Stand in for closed streams, or the next file to be opened would take their numbers.

    A closed stdin or stdout is opened the wrong way round, so that using it is still an error.
    """
    for name, mode, access in (
        ("stdin", "r", os.O_WRONLY),
        ("stdout", "w", os.O_RDONLY),
        ("stderr", "w", os.O_WRONLY),
    ):
        if getattr(sys, name) is None:
            os.set_inheritable(descriptor := os.open(os.devnull, access), True)
            setattr(sys, name, os.fdopen(descriptor, mode, errors="replace", closefd=False))
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack some of a user's letters
        sys.stdout.reconfigure(errors="backslashreplace")


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """SIGTERM unwinds as Ctrl-C does, so that unfinished files are removed."""
    received = []

    def stop(number: int, _: object) -> NoReturn:
        received.append(number)
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)

    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    for number, handler in before.items():
        if handler is not signal.SIG_IGN:
            signal.signal(number, stop)
    try:
        yield
    except Exception:
        if received:  # an extension module that is interrupted as it loads raises an ImportError
            sys.exit(128 + received[0])
        raise
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def reporting_stops() -> Iterator[None]:
    """Say how an interrupted run goes on. Typer would swallow the message before `reporting`."""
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
