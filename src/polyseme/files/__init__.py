"""Plumbing that every reader and writer shares."""

from polyseme.files.atomic import StrPath, atomic_output, atomic_outputs
from polyseme.files.guard import (
    REPORT,
    OutputKind,
    check_folder,
    guard_outputs,
    json_lines_output,
    stored_output,
)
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
    "check_folder",
    "format_suffix",
    "guard_outputs",
    "json_lines_output",
    "stored_output",
    "write_stored",
]
