"""What the readers of entities and of tags share: tables of words or of lists, and plain input."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, groupby
from typing import Any

from polyseme.data import jsonl
from polyseme.data.annotations import conll
from polyseme.data.annotations.exports import Item, as_items, is_json
from polyseme.data.annotations.labelled import read_unlabelled, row_cells
from polyseme.data.annotations.records import Faults, Layout, Record, opening_lines
from polyseme.data.columns import has_name
from polyseme.data.formats import BINARY_FORMATS, named_format
from polyseme.data.options import ReadOptions
from polyseme.data.tables import Hints, open_table
from polyseme.data.texts.passage import TEXT_COLUMNS
from polyseme.errors import DataError
from polyseme.errors.warnings import collected_warnings
from polyseme.files import StrPath

TABLES = ("csv", "tsv", *BINARY_FORMATS)
LABEL_FIELDS = ("entities", "spans", "labels", "label", "tags", "ner_tags")

_WORD_COLUMNS = ("word", "token", "form")
_SENTENCE_ID = re.compile(
    r"\s*sent(ence)?[ _.-]*(#|id|idx|index|no\.?|num(ber)?)\s*", re.IGNORECASE
)
_HINTS = Hints(usual=(*TEXT_COLUMNS, *_WORD_COLUMNS, "tag", *LABEL_FIELDS), keeps_empty_rows=True)


def table_format(path: StrPath, options: ReadOptions) -> str | None:
    """That of a table or of JSON. A .tsv file has CoNLL's columns, unless it looks otherwise."""
    if is_json(path, options):
        return "jsonl"
    named, opening = named_format(path, options), opening_lines(path, options)
    has_lists = any(re.search(r'\t"?\[[\[{"]\S', line) for line in opening)
    is_delimited = options.delimiter not in (None, "\t", " ")
    if named == "tsv" and not is_delimited:
        header = "".join(opening[:1]).replace('"', "").split("\t")
        return named if has_lists or _names_word_rows(header) else None
    return named if named in TABLES else "csv" if is_delimited else None


def has_word_rows(path: StrPath, options: ReadOptions) -> bool:
    """Whether a table's header shows that each row is one word of a sentence."""
    with collected_warnings(), open_table(path, options, _HINTS, may_be_text=True) as table:
        is_other = options.text and not has_name(options.text, _WORD_COLUMNS)
        return _names_word_rows(table.columns) and not is_other


def read_table(
    path: StrPath, options: ReadOptions, faults: Faults
) -> list[Item] | conll.ColumnFile:
    """A row is a text with its list of spans or tags, or else a word with its tag."""
    with open_table(path, options, _HINTS) as table:
        rows = list(table)
    objects = [
        (f"{table.name}:{row.line}", {n: _as_list(v) for n, v in row_cells(table, row).items()})
        for row in rows
        if not row.is_empty
    ]
    if any(isinstance(value, list) and value for _, own in objects for value in own.values()):
        return list(as_items(objects, options, faults))
    numbering = (at for at, name in enumerate(table.columns) if _SENTENCE_ID.fullmatch(name))
    divider = next(numbering, table.find_name("sentence"))
    marks: list[str] = [
        "" if divider is None or row.is_empty else row.cells[divider] for row in rows
    ]
    # A sentence may have its number beside its first word alone.
    numbers: Iterator[str] = accumulate(marks, lambda last, own: own or last)
    groups = groupby(zip(rows, numbers, strict=True), lambda own: (own[0].is_empty, own[1]))
    blocks = (
        [conll.WordRow([cell.strip() for cell in row.cells], row.line) for row, _ in group]
        for (is_empty, _), group in groups
        if not is_empty
    )
    columns = conll.ColumnFile(blocks, table.name, replace(options, header=False))
    columns.header, columns.sentence_column = [name.lower() for name in table.columns], divider
    return columns


def read_texts(path: StrPath, options: ReadOptions, trained: Layout) -> Iterator[Record]:
    """Any input of `embed`. Of JSON that has tags, the tokens are read, so that new tags fit."""
    first = "".join(opening_lines(path, options)[:1]) if is_json(path, options) else ""
    if not options.text and '"tokens"' in first and re.search('tags"|"upos"', first):
        options = replace(options, text=("tokens",))
    return read_unlabelled(path, options, trained)


def _names_word_rows(header: Sequence[str]) -> bool:
    return has_name(header, _WORD_COLUMNS) and any(map(_SENTENCE_ID.fullmatch, header))


def _as_list(cell: Any) -> Any:
    """Label Studio's CSV has a row's spans as JSON in one cell."""
    if isinstance(cell, str) and cell.startswith(("[{", "[[", '["', "[]")):
        with suppress(DataError):
            return jsonl.parse(cell, "")
    return cell
