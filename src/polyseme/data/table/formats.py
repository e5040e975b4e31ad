"""From a file of any kind of table to its rows."""

import os
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain, islice

from polyseme.data.jsonl import OPENING
from polyseme.data.table.delimited import read_delimited
from polyseme.data.table.dialect import NO_DELIMITER
from polyseme.data.table.header import LONGEST_PREAMBLE, Hints, is_header
from polyseme.data.table.table import Table
from polyseme.data.table.typed import read_json_table, read_parquet
from polyseme.data.table.workbook import read_workbook
from polyseme.errors import UsageError, check_choice
from polyseme.files import StrPath, TextFile, format_suffix

_DELIMITED = ("encoding", "delimiter", "header", "quoting")
# Each format, and the options that mean something for it.
_FORMATS = {
    "csv": _DELIMITED,
    "tsv": _DELIMITED,
    "jsonl": ("encoding",),
    "xlsx": ("sheet", "header"),
    "parquet": (),
}
_SUFFIXES = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "xlsx"),
    **{".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".parquet": "parquet", ".pq": "parquet"},
}


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """Whatever is None is guessed. Each field is a flag."""

    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    header: bool | None = None
    quoting: bool | None = None
    sheet: str | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        if self.format is not None:
            check_choice("--format", self.format, _FORMATS)
        if self.decimal not in (None, ".", ","):
            raise UsageError(f"--decimal must be . or , and not {self.decimal!r}.")


def table_format(path: StrPath) -> str | None:
    """The kind of table that a file's name shows, if any."""
    return _SUFFIXES.get(format_suffix(path))


@contextmanager
def open_table(
    path: StrPath,
    options: TableOptions,
    hints: Hints,
    *,
    may_be_text: bool = False,
) -> Iterator[Table]:
    """`-` is stdin.

    Args:
        may_be_text: if nothing shows that the file is a table, each of its lines is one cell.
    """
    kind = options.format or table_format(path)
    if kind in ("xlsx", "parquet"):
        _check_options(options, kind, path)
        if kind == "xlsx":
            yield read_workbook(os.fspath(path), hints, sheet=options.sheet, header=options.header)
        else:
            yield read_parquet(os.fspath(path))
        return
    file = TextFile(path, encoding=options.encoding)
    with closing(file.__iter__()) as rest:
        opening = list(islice(rest, LONGEST_PREAMBLE))
        lines = chain(opening, rest)
        if kind is None and OPENING.match("".join(opening)):
            kind = "jsonl"
        _check_options(options, kind or "csv", file.name)
        if kind == "jsonl":
            yield read_json_table(lines, file.name)
            return
        delimiter, header, quoting = options.delimiter, options.header, options.quoting
        names = [*hints.names(), *hints.usual]
        if may_be_text and kind is None and delimiter is None and is_prose(opening, names):
            delimiter, header, quoting = NO_DELIMITER, bool(header), bool(quoting)
        likely = "\t" if kind == "tsv" or (kind is None and _all_have_tabs(opening)) else None
        yield read_delimited(
            lines,
            file.name,
            hints,
            delimiter=delimiter,
            likely_delimiter=likely,
            header=header,
            quoting=quoting,
        )


def _all_have_tabs(lines: list[str]) -> bool:
    return all("\t" in line for line in lines if line.strip())


def is_prose(opening: list[str], names: Collection[str]) -> bool:
    """Whether a file's first lines are texts: not cells between tabs, nor a header with `names`."""
    return not (is_header("".join(opening[:1]), names) or _all_have_tabs(opening))


def _check_options(options: TableOptions, kind: str, name: StrPath) -> None:
    for option in (*_DELIMITED, "sheet"):
        if getattr(options, option) is not None and option not in _FORMATS[kind]:
            raise UsageError(
                f"--{option} doesn't apply to {name}, which is read as {kind}. "
                "If that is wrong, use --format."
            )
