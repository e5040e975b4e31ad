"""Plumbing that every reader and writer shares."""

from polyseme.files.atomic import StrPath, atomic_output
from polyseme.files.stored import StoredFile, write_stored
from polyseme.files.text import TextFile, format_suffix

__all__ = ["StoredFile", "StrPath", "TextFile", "atomic_output", "format_suffix", "write_stored"]
