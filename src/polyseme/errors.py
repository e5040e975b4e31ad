"""What a user's mistake raises. Each message says where, what was found and what to do."""

import math
import warnings
from collections.abc import Collection
from importlib import import_module
from numbers import Integral, Real
from types import ModuleType
from typing import Any


class PolysemeError(Exception):
    """The base of every error that a user can cause and mend."""


class UsageError(PolysemeError, ValueError):
    """An argument or option is wrong."""


class DataError(PolysemeError):
    """An input file can't be read."""


class ModelError(PolysemeError):
    """A model can't be found, downloaded or read."""


class OutputError(PolysemeError):
    """An output can't be written."""


class TrainingError(PolysemeError):
    """Training has diverged."""


class PolysemeWarning(UserWarning):
    """The work goes on, but perhaps not as the user expects."""


def warn(message: str) -> None:
    warnings.warn(message, PolysemeWarning, stacklevel=2)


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
