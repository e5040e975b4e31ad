"""Plumbing that every reader and writer shares."""

from polyseme.files.atomic import StrPath, atomic_output, atomic_outputs
from polyseme.files.guard import REPORT, OutputKind, guard_outputs, stored_output
from polyseme.files.stored import StoredFile, write_stored
from polyseme.files.text import TextFile, format_suffix

__all__ = [
    "REPORT",
    "OutputKind",
    "StoredFile",
    "StrPath",
    "TextFile",
    "atomic_output",
    "atomic_outputs",
    "format_suffix",
    "guard_outputs",
    "stored_output",
    "write_stored",
]
