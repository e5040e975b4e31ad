"""What the files of every task are read into."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from polyseme.data.formats import BINARY_FORMATS, named_format
from polyseme.data.options import ReadOptions
from polyseme.data.texts.passage import Content
from polyseme.errors import UsageError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn
from polyseme.files import StrPath, TextFile

_OPENING_LINES = 50


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Where a file has its texts and labels. Model files store these fields' names."""

    text_names: Sequence[str] = ()
    label_name: str | None = None
    text_places: list[int] = field(default_factory=list)
    label_place: int | None = None
    width: int = 0

    def names(self) -> list[str]:
        return list(filter(None, [*self.text_names, self.label_name]))

    def places(self, width: int) -> tuple[int, int] | None:
        """The columns of the words and of the labels, in a file that is as wide as this one."""
        if width != self.width or not self.text_places or self.label_place is None:
            return None
        return self.text_places[0], self.label_place


UNKNOWN_LAYOUT = Layout()


class Record(NamedTuple):
    texts: tuple[Content, ...]
    target: Any  # the task's own; None where it isn't wanted or given
    where: str  # its file and line
    id: Any = None  # as the file has it
    layout: Layout = UNKNOWN_LAYOUT
    cells: Mapping[str, Any] | None = None  # its row of a table, kept when predicting


class Faults:
    """Counts what a reader leaves out or repairs, and gives one warning for each kind."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}
        self._counts = Counter[str]()

    def add(self, where: str, message: str) -> None:
        self._first.setdefault(message, where)
        self._counts[message] += 1

    def warn(self) -> None:
        for message, count in self._counts.items():
            warn(f"{self._first[message]}: {message} ({count:,} in this file).")


NO_LABEL = "this row has no label. Such rows are left out"


def text_column(options: ReadOptions) -> str | None:
    """The column that the user named, for a task with one text."""
    if len(options.text) > 1:
        raise UsageError(f"This task reads one text, so give {argument('text')} once.")
    return next(iter(options.text), None)


def opening_lines(path: StrPath, options: ReadOptions) -> list[str]:
    """The first few that aren't blank, to tell a format by; none for a workbook or a folder."""
    if named_format(path, options) in BINARY_FORMATS or os.path.isdir(path):
        return []
    with closing(TextFile(path, encoding=options.encoding).__iter__()) as lines:
        return list(islice(filter(str.strip, lines), _OPENING_LINES))
