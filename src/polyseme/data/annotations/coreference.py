"""Documents in CoNLL-2012's columns, of which the last has the mentions: reading and writing."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from polyseme.data.annotations import conll
from polyseme.data.annotations.labelled import read_unlabelled
from polyseme.data.annotations.records import (
    UNKNOWN_LAYOUT,
    Layout,
    Record,
    opening_lines,
    text_column,
)
from polyseme.data.options import ReadOptions
from polyseme.errors import DataError
from polyseme.errors.arguments import argument, check_choice
from polyseme.errors.warnings import warn
from polyseme.files import StrPath, TextFile, format_suffix

Mention = tuple[int, int]  # its first token, and the one after its last

_BEGIN = re.compile(r"\s*#\s*begin document(.*)")
_END = re.compile(r"\s*#\s*end document")
_HEADING = re.compile(r"\((.*)\);?\s*(?:part\s+0*(\d*))?")
_CELL = re.compile(r"[-_*]|(?:(?>\(\d+\)?|\d+\))\|?)+")
_EDGE = re.compile(r"(\(?)(\d+)(\)?)")
_WORD_COLUMN = 3
FILLERS = ("-", "*", "-", "-", "-", "-", "*")  # the columns between the words and the mentions


class Document(NamedTuple):
    clusters: list[list[Mention]]
    cuts: list[int]  # the first token of each sentence, and then the number of tokens
    heading: str  # what follows `#begin document`
    lines: list[str]  # each token's, up to the mentions


def read_documents(
    path: StrPath, options: ReadOptions, *, needs_label: bool, trained: Layout = UNKNOWN_LAYOUT
) -> Iterator[Record]:
    """Where no labels are needed, any input of `embed` will do too, or a file as one `document`."""
    name, column = str(path), text_column(options)
    kind = options.format or ("conll" if needs_label or _has_columns(path, options) else None)
    if needs_label:
        check_choice(argument("format"), kind, ["conll"])
    lines = TextFile(path, encoding=options.encoding)
    if kind == "document":
        yield Record((lines.read(),), None, name)
    elif kind != "conll":
        yield from read_unlabelled(path, options, trained)
    else:
        mentions = conll.column_index(options.target, -1, name)
        for heading, line, sentences in _divide(lines, name):
            word = conll.column_index(column, conll.word_column(sentences), name)
            rows = [row for sentence in sentences for row in sentence]
            if needs_label and rows:
                conll.tags(rows, mentions, word, name)
            document = Document(
                _read_clusters(rows, mentions, name) if needs_label else [],
                [0, *accumulate(map(len, sentences))],
                heading,
                _without_mentions(rows, word),
            )
            parts = _HEADING.fullmatch(heading)
            called = "/".join(filter(None, parts.groups())) if parts else heading
            words = conll.words(rows, word, name)
            yield Record((words,), document, f"{name}:{line}", called or None)


def new_document(name: str, words: Sequence[str], cuts: list[int]) -> Document:
    """For a text that didn't come in columns."""
    name = "_".join(name.split()) or "_"
    lines = [
        "\t".join([name, "0", str(number), "_".join(word.split()) or "_", *FILLERS])
        for start, stop in pairwise(cuts)
        for number, word in enumerate(words[start:stop])
    ]
    return Document([], cuts, f"({name}); part 000", lines)


def as_columns(document: Document) -> str:
    edges: list[list[tuple[int, str]]] = [[] for _ in document.lines]
    for number, cluster in enumerate(document.clusters):
        for start, stop in cluster:  # the longest opens first and closes last
            edges[start].append((start - stop, f"({number}{')' * (stop == start + 1)}"))
            if stop > start + 1:
                edges[stop - 1].append((stop - start, f"{number})"))
    cells = ("|".join(edge for _, edge in sorted(own)) or "-" for own in edges)
    rows = [f"{line}\t{cell}\n" for line, cell in zip(document.lines, cells, strict=True)]
    body = "".join(f"{''.join(rows[a:b])}\n" for a, b in pairwise(document.cuts))
    return f"#begin document {document.heading or '(document); part 000'}\n{body}#end document\n"


def _has_columns(path: StrPath, options: ReadOptions) -> bool:
    opening = opening_lines(path, options)
    return format_suffix(path).endswith("conll") or any(map(_BEGIN.match, opening))


def _divide(
    lines: Iterable[str], name: str
) -> Iterator[tuple[str, int, list[list[conll.WordRow]]]]:
    """Each document's heading, first line and sentences.

    Where no `#begin document` lines divide them, the names in the first column do.
    """
    heading, first, has_begun = "", 0, False
    sentences: list[list[conll.WordRow]] = [[]]
    for number, line in enumerate(lines, start=1):
        begin, is_end = _BEGIN.match(line), _END.match(line)
        cells = conll.cells_of(line)
        if cells and cells[0] == "#" and not sentences[-1] and not _CELL.fullmatch(cells[-1]):
            continue  # a comment
        if cells and not cells[-1]:  # a stray tab, or LitBank's cell of no mention
            cells = "\t".join(cells).rstrip("\t").split("\t")
            cells += [] if _CELL.fullmatch(cells[-1]) else ["-"]
        named = f"({cells[0]}); part 000" if len(cells) > _WORD_COLUMN + 1 else ""
        is_another = cells and not has_begun and not sentences[-1] and named != heading
        if begin or is_end or is_another:
            if first:
                yield heading, first, list(filter(None, sentences))
            heading, has_begun, sentences = begin[1].strip() if begin else named, bool(begin), [[]]
            first = 0 if is_end else number
        if cells:
            first = first or number
            sentences[-1].append(conll.WordRow(cells, number))
        elif sentences[-1] and not line.strip():
            sentences.append([])
    if has_begun:
        warn(f"{name}:{first}: this document has no #end document. Is the file cut short?")
    if first:
        yield heading, first, list(filter(None, sentences))


def _without_mentions(rows: Sequence[conll.WordRow], word: int) -> list[str]:
    """Rows may lack the last cell, as a file with no mentions does."""
    width = max((len(row.cells) for row in rows), default=0)
    is_last_mentions = word < width - 1 and all(
        _CELL.fullmatch(row.cells[-1]) for row in rows if len(row.cells) == width
    )
    return ["\t".join(row.cells[: width - is_last_mentions]) for row in rows]


def _read_clusters(rows: Sequence[conll.WordRow], at: int, name: str) -> list[list[Mention]]:
    clusters: dict[str, list[Mention]] = {}
    opened: dict[str, list[int]] = {}
    for token, (cells, line, *_) in enumerate(rows):
        if not _CELL.fullmatch(cells[at]):
            raise DataError(
                f"{name}:{line}: expected mentions such as (3), (3, 3) or - in "
                f"{'the last column' if at == -1 else f'column {at}'}, found {cells[at]!r:.40}. "
                f"If they are in another, name it with {argument('target')}."
            )
        for opens, cluster, closes in _EDGE.findall(cells[at]):
            starts = opened.setdefault(cluster, [])
            mentions = clusters.setdefault(cluster, [])
            if opens:
                starts.append(token)
            if closes and not starts:
                raise DataError(f"{name}:{line}: {cluster}) closes a mention that isn't open.")
            if closes:
                mentions.append((starts.pop(), token + 1))
    if unclosed := [(starts[0], cluster) for cluster, starts in opened.items() if starts]:
        token, cluster = min(unclosed)
        raise DataError(f"{name}:{rows[token].line}: the mention ({cluster} is never closed.")
    return [sorted(mentions) for mentions in clusters.values()]
