"""What the files of every task are read into."""

from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from polyseme.data.table import TableOptions
from polyseme.files import StrPath, TextFile, format_suffix

Content = str | list[str]  # a text, or tokens that are to be taken as they are

_BINARY_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".parquet", ".pq")
_OPENING_LINES = 50


class Record(NamedTuple):
    texts: tuple[Content, ...]
    target: Any  # the task's own; None where it isn't wanted or given
    where: str  # its file and line
    id: str | None = None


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
    # What training was told, which holds for a later file that has such columns.
    told_text: tuple[str, ...] = ()
    told_label: str | None = None

    def for_table(self) -> TableOptions:
        return TableOptions(**{k: v for k, v in vars(self).items() if hasattr(TableOptions, k)})


def opening_lines(path: StrPath, options: RecordOptions) -> list[str]:
    """The first few that aren't blank, to tell a format by; none for a workbook or Parquet."""
    if format_suffix(path) in _BINARY_SUFFIXES or options.format in ("xlsx", "parquet"):
        return []
    with closing(TextFile(path, encoding=options.encoding).__iter__()) as lines:
        return list(islice(filter(str.strip, lines), _OPENING_LINES))
