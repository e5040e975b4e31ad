"""From a file of any format, or a DataFrame, to a table."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import chain, islice
from typing import TYPE_CHECKING, TypeGuard

from polyseme.data import formats
from polyseme.data.options import ReadOptions
from polyseme.data.tables.delimited import read_delimited
from polyseme.data.tables.dialect import NO_DELIMITER
from polyseme.data.tables.fasttext import read_fasttext
from polyseme.data.tables.header import Hints
from polyseme.data.tables.parquet import read_parquet
from polyseme.data.tables.table import Row, Table
from polyseme.data.tables.typed import read_frame, read_json_table, typed_row
from polyseme.data.tables.workbook import read_workbook
from polyseme.data.texts.conllu import read_conllu
from polyseme.data.texts.fasta import read_fasta
from polyseme.errors import UsageError
from polyseme.errors.arguments import argument
from polyseme.files import StrPath, TextFile

if TYPE_CHECKING:
    from pandas import DataFrame


def is_frame(source: object) -> "TypeGuard[DataFrame]":
    """Without importing pandas, which would slow the start of a command."""
    return "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame)


@contextmanager
def open_table(
    source: "StrPath | DataFrame", options: ReadOptions, hints: Hints, *, may_be_text: bool = False
) -> Iterator[Table]:
    """Read a file, a folder of Parquet parts, a DataFrame, or stdin for `-`.

    The options that name columns are the caller's to use, and to list in `hints`.

    Args:
        may_be_text: if nothing shows that the file is a table, each of its lines is one cell.
    """
    is_told = bool(options.text)
    options = replace(options, text=(), id_column=None)
    if is_frame(source):
        if unused := options.given().keys() - {"decimal", "target"}:
            raise UsageError(f"{argument(min(unused))} applies to files, not to a DataFrame.")
        yield read_frame(source)
        return
    if not isinstance(source, str | os.PathLike):
        raise UsageError(f"Expected a path or a DataFrame, got {type(source).__name__}.")
    if (format := formats.named_format(source, options)) in formats.BINARY_FORMATS:
        formats.check_options(options, format, source)
        readers = {
            "xlsx": lambda: read_workbook(source, options, hints),
            "parquet": lambda: read_parquet(source),
        }
        yield readers[format]()
        return
    file = TextFile(source, encoding=options.encoding)
    with closing(file.__iter__()) as rest:
        opening = list(islice(rest, formats.OPENING_LINES))
        format = formats.detect_format(source, options, opening, [*hints.names(), *hints.usual])
        if format == "text" and (options.format or (may_be_text and not is_told)):
            header, quoting = bool(options.header), bool(options.quoting)
            options = replace(options, delimiter=NO_DELIMITER, header=header, quoting=quoting)
        format = "csv" if format == "text" else format
        formats.check_options(options, format, file.name)
        if format == "jsonl":
            yield read_json_table(chain(opening, rest), file)
        else:
            yield read_table_lines(chain(opening, rest), file.name, format, options, hints)


def read_table_lines(
    lines: Iterable[str], name: str, format: str, options: ReadOptions, hints: Hints
) -> Table:
    """FASTA and CoNLL-U are tables too, with a row for each sequence or sentence."""
    rows: Iterator[Row]
    if format == "fasttext":
        columns, rows = ["label", "text"], read_fasttext(lines, name)
    elif format in ("fasta", "conllu"):
        is_fasta = format == "fasta"
        passages = read_fasta(lines, name, options) if is_fasta else read_conllu(lines, name)
        columns = ["id", "sequence" if is_fasta else "text"]
        rows = (typed_row(line, [found, content]) for content, line, found in passages)
    else:
        return read_delimited(lines, name, format, options, hints)
    return Table(name=name, format=format, columns=columns, width=2, rows=rows)
