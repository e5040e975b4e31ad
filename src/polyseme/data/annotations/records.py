"""What the files of every task are read into."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from polyseme.data.passage import Content
from polyseme.data.source import ReadOptions, Source
from polyseme.data.table import TableOptions, table_format
from polyseme.files import StrPath, TextFile

_OPENING_LINES = 50


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Where a file has its texts and labels."""

    text_names: Sequence[str] = ()
    label_name: str | None = None
    text_places: list[int] = field(default_factory=list)
    label_place: int | None = None
    width: int = 0

    def names(self) -> list[str]:
        return list(filter(None, [*self.text_names, self.label_name]))


UNKNOWN_LAYOUT = Layout()


class Record(NamedTuple):
    texts: tuple[Content, ...]
    target: Any  # the task's own; None where it isn't wanted or given
    where: str  # its file and line
    id: str | None = None
    layout: Layout = UNKNOWN_LAYOUT


@dataclass(frozen=True, kw_only=True)
class RecordOptions:
    """Whatever is None or empty is guessed."""

    text: tuple[str, ...] = ()  # columns or fields
    label: str | None = None
    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    header: bool | None = None
    quoting: bool | None = None
    sheet: str | None = None
    trained: Layout = UNKNOWN_LAYOUT  # the first training file's, for a later one that is like it

    def for_table(self) -> TableOptions:
        return TableOptions(**{k: v for k, v in vars(self).items() if hasattr(TableOptions, k)})


def read_unlabelled(
    path: StrPath, options: RecordOptions, kind: str | None, column: str | None
) -> Iterator[Record]:
    """As `embed` reads."""
    given = {
        name: getattr(options, name) for name in ("encoding", "delimiter", "header", "quoting")
    }
    source = Source(path, ReadOptions(format=kind, column=column, **given), column_flag="--text")
    for content, line, row_id in source:
        yield Record((content,), None, f"{path}:{line}", row_id)


def opening_lines(path: StrPath, options: RecordOptions) -> list[str]:
    """The first few that aren't blank, to tell a format by; none for a workbook or Parquet."""
    if {table_format(path), options.format} & {"xlsx", "parquet"}:
        return []
    with closing(TextFile(path, encoding=options.encoding).__iter__()) as lines:
        return list(islice(filter(str.strip, lines), _OPENING_LINES))
