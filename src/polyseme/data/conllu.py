"""CoNLL-U: a word on each line, in ten columns, and a blank line after each sentence."""

import re
from collections.abc import Iterable, Iterator

from polyseme.data.passage import Passage
from polyseme.errors import DataError, UsageError

COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")

_SENTENCE_ID = re.compile(r"#\s*sent_id\s*=\s*(.*\S)")
_WORD_ID = re.compile(r"[0-9]+")
_OTHER_ID = re.compile(r"[0-9]+[-.][0-9]+")  # a token of several words, or an empty node


def read_conllu(lines: Iterable[str], name: str, *, column: str | None) -> Iterator[Passage]:
    index = _column_index(column or "form", name)
    words: list[str] = []
    start, sentence_id = 0, None
    for number, raw in enumerate(lines, start=1):
        line = raw.strip()
        cells = line.split("\t")
        # Joined files may lack the blank line, but a sentence's words always count from 1.
        if words and (not line or cells[0] == "1" or _SENTENCE_ID.match(line)):
            yield Passage(words, start, sentence_id)
            words, start, sentence_id = [], 0, None
        if not line:
            start, sentence_id = 0, None
            continue
        start = start or number
        if line.startswith("#"):
            sentence_id = match[1] if (match := _SENTENCE_ID.match(line)) else sentence_id
        elif len(cells) == len(COLUMNS) and _WORD_ID.fullmatch(cells[0]):
            words.append(cells[index])
        elif not _OTHER_ID.fullmatch(cells[0]):
            raise DataError(
                f"{name}:{number}: expected a word's number and nine more columns, separated by "
                f"tabs, found {line[:40]!r}. Is the file CoNLL-U? If not, use --format."
            )
    if words:
        yield Passage(words, start, sentence_id)


def _column_index(column: str, name: str) -> int:
    if column.lower() in COLUMNS:
        return COLUMNS.index(column.lower())
    if re.fullmatch(r"-?[0-9]|-10", column):
        return int(column)
    raise UsageError(f"{name} has no column {column!r}. CoNLL-U has: {', '.join(COLUMNS)}.")
