"""Giving warnings, and holding them back."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import TypeVar

from polyseme.errors import PolysemeWarning

T = TypeVar("T")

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
