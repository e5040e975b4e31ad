"""Importing optional dependencies."""

from importlib import import_module
from types import ModuleType

from polyseme.errors import MissingExtraError


def import_extra(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs the `{extra}` extra. "
            f'In a clone of polyseme, run: pip install ".[{extra}]"'
        ) from error
