"""Plumbing that every reader and writer shares."""

from polyseme.files.atomic import StrPath, atomic_output, atomic_outputs, check_outputs
from polyseme.files.stored import StoredFile, write_stored
from polyseme.files.text import TextFile, format_suffix

__all__ = [
    "StoredFile",
    "StrPath",
    "TextFile",
    "atomic_output",
    "atomic_outputs",
    "check_outputs",
    "format_suffix",
    "write_stored",
]
