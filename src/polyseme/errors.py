"""What a user's mistake raises. Each message says where, what was found and what to do."""

import math
import sys
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from itertools import islice
from numbers import Integral, Real
from types import ModuleType
from typing import Any, TypeVar

T = TypeVar("T")


class PolysemeError(Exception):
    """The base of every error that a user can cause and mend."""

    def __str__(self) -> str:
        """A message may quote a huge value. Its start says where, and its end what to do."""
        text = super().__str__()
        return text if len(text) < 2000 else f"{text[:600]} [...] {text[-300:]}"


class UsageError(PolysemeError, ValueError):
    """An argument or option is wrong."""


class DataError(PolysemeError):
    """An input file can't be read."""


class ModelError(PolysemeError):
    """A model can't be found, downloaded or read."""


class NewerFormatError(ModelError):
    """A stored file is whole, but a later polyseme wrote it."""


class OutputError(PolysemeError):
    """An output can't be written."""


class TrainingError(PolysemeError):
    """Training has diverged."""


class ClusterError(PolysemeError):
    """A Dask scheduler or its workers can't be used."""


class PolysemeWarning(UserWarning):
    """The work goes on, but perhaps not as the user expects."""


_collected: ContextVar[dict[str, str] | None] = ContextVar("warnings", default=None)


def warn(message: str) -> None:
    if (collected := _collected.get()) is None:
        warnings.warn(message, PolysemeWarning, stacklevel=2)
    else:
        caller = sys._getframe(1)
        collected.setdefault(f"{caller.f_globals['__name__']}:{caller.f_lineno}", message)


@contextmanager
def collected_warnings() -> Iterator[dict[str, str]]:
    """Hold back this thread's warnings, and keep the first from each place in the code.

    `warnings.catch_warnings` would take those of a worker's other threads too.
    """
    collected: dict[str, str] = {}
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)


def without_warnings(items: Iterator[T]) -> Iterator[T]:
    """For a second pass over a file, whose warnings the first has given."""
    while True:
        with collected_warnings():
            found = list(islice(items, 1))
        if not found:
            return
        yield found.pop()


def first_few(values: Sequence[object], most: int) -> str:
    """The first few, quoted, for a message."""
    return ", ".join(map(repr, values[:most])) + (", ..." if len(values) > most else "")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")


def check_number(
    name: str,
    value: Any,
    *,
    least: float | None = None,
    below: float = math.inf,
    whole: bool = False,
) -> None:
    """Without `least`, the number must be positive."""
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (is_number and (value > 0 if least is None else value >= least) and value < below):
        kind = "whole number" if whole else "number"
        wanted = f"a positive {kind}" if least is None else f"a {kind} of at least {least}"
        limit = f" and below {below}" if below < math.inf else ""
        raise UsageError(f"{name} must be {wanted}{limit}; got {value!r}.")


def import_extra(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise UsageError(
            f"{purpose} needs the `{extra}` extra. "
            f'In a clone of polyseme, run: pip install ".[{extra}]"'
        ) from error
