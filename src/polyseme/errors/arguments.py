"""Naming an argument in a message as its caller wrote it, and checking its value."""

import math
import shlex
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

from polyseme.errors import UsageError

_uses_flags = False  # not a ContextVar, because a command's other threads must see it too


def argument(name: str, value: object = None, *, flag: str | None = None) -> str:
    """An argument for a message: `max_uses=5` in Python, and `--max-uses 5` on the command line.

    Call it where the message is made, not when the module is imported.

    Args:
        name: the argument's name in Python.
        value: a value to show with it. True gives `--name`, and False gives `--no-name`.
        flag: the flag, where it isn't the name with hyphens.
    """
    if not _uses_flags:
        return f"`{name}`" if value is None else f"{name}={value!r}"
    flag = flag or f"--{'no-' * (value is False)}{name.replace('_', '-')}"
    return flag if value is None or isinstance(value, bool) else f"{flag} {shlex.quote(str(value))}"


def uses_flags() -> bool:
    """Whether messages are for the command line."""
    return _uses_flags


@contextmanager
def using_flags(is_on: bool = True) -> Iterator[None]:
    """Make `argument` give flags, in all threads of this process."""
    global _uses_flags
    before, _uses_flags = _uses_flags, is_on
    try:
        yield
    finally:
        _uses_flags = before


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
