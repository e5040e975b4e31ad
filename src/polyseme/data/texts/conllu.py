"""CoNLL-U: a word on each line, in ten columns, and a blank line after each sentence."""

import re
from collections.abc import Iterable, Iterator

from polyseme.data.texts.passage import Passage
from polyseme.errors import DataError, UsageError
from polyseme.errors.arguments import argument
from polyseme.text.escapes import unescape

COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
OPENING = re.compile(r"\s*(?:#.*\n)*1(?:-\d+)?(?:\t[^\t\n]+){9}$", re.MULTILINE)  # of a file

_SENTENCE_ID = re.compile(r"#\s*sent_id\s*=\s*(.*\S)")
_WORD_ID = re.compile(r"[0-9]+")
_OTHER_ID = re.compile(r"[0-9]+[-.][0-9]+")  # a token of several words, or an empty node


def read_conllu(lines: Iterable[str], name: str, *, column: str | None = None) -> Iterator[Passage]:
    index = column_index(column or "form", name)
    for rows, start, sentence_id in read_sentences(lines, name):
        yield Passage([unescape(cells[index]) for cells in rows], start, sentence_id)


def read_sentences(
    lines: Iterable[str], name: str
) -> Iterator[tuple[list[list[str]], int, str | None]]:
    """Each sentence's words as rows of cells, its first line and its id."""
    rows: list[list[str]] = []
    start, sentence_id = 0, None
    for number, raw in enumerate(lines, start=1):
        line = raw.strip()
        cells = line.split("\t")
        # Joined files may lack the blank line, but a sentence's words always count from 1.
        if rows and (not line or cells[0] == "1" or _SENTENCE_ID.match(line)):
            yield rows, start, sentence_id
            rows, start, sentence_id = [], 0, None
        if not line:
            start, sentence_id = 0, None
            continue
        start = start or number
        if line.startswith("#"):
            sentence_id = match[1] if (match := _SENTENCE_ID.match(line)) else sentence_id
        elif len(cells) == len(COLUMNS) and _WORD_ID.fullmatch(cells[0]):
            if "" in cells[:4]:
                column = COLUMNS[cells.index("")].upper()
                raise DataError(f"{name}:{number}: {column} is empty. CoNLL-U writes _ for none.")
            rows.append(cells)
        elif not _OTHER_ID.fullmatch(cells[0]):
            raise DataError(
                f"{name}:{number}: expected a word's number and nine more columns, separated by "
                f"tabs, found {line[:40]!r}. Is the file CoNLL-U? If not, use "
                f"{argument('format')}."
            )
    if rows:
        yield rows, start, sentence_id


def column_index(column: str, name: str) -> int:
    if column.lower() in COLUMNS:
        return COLUMNS.index(column.lower())
    if re.fullmatch(r"-?[0-9]|-10", column):
        return int(column)
    raise UsageError(f"{name} has no column {column!r}. CoNLL-U has: {', '.join(COLUMNS)}.")
