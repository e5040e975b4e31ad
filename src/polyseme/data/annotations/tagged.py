"""Sentences with a tag on each word, from CoNLL-U or CoNLL columns."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from typing import NamedTuple

from polyseme.data.annotations import conll
from polyseme.data.annotations.records import text_column
from polyseme.data.options import ReadOptions, as_column, as_columns
from polyseme.data.texts import conllu
from polyseme.errors import DataError
from polyseme.errors.arguments import argument, check_choice
from polyseme.files import StrPath, TextFile, format_suffix
from polyseme.text.escapes import unescape

_OPENING_LINES = 1000


class Tagged(NamedTuple):
    words: list[str]
    tags: list[str]
    line: int  # where it starts in its file, from 1


def TagOptions(  # noqa: N802
    *,
    column: str | int | None = None,
    word_column: str | int | None = None,
    format: str | None = None,
    encoding: str | None = None,
) -> ReadOptions:
    return ReadOptions(
        target=as_column(column), text=as_columns(word_column), format=format, encoding=encoding
    )


class TaggedFile:
    """The sentences of a file, or of stdin if `path` is `-`. It can be read once."""

    column: str  # where the tags are, in words

    def __init__(self, path: StrPath, options: ReadOptions) -> None:
        self._file = TextFile(path, encoding=options.encoding)
        self.name = self._file.name
        self._sentences = self._read(path, options)
        if (first := next(self._sentences, None)) is None:
            raise DataError(f"{self.name} has no sentences.")
        self._first = first

    def __iter__(self) -> Iterator[Tagged]:
        return chain([self._first], self._sentences)

    def fraction_read(self) -> float | None:
        return self._file.fraction_read()

    def _read(self, path: StrPath, options: ReadOptions) -> Iterator[Tagged]:
        with closing(self._file.__iter__()) as lines:
            opening = list(islice(lines, _OPENING_LINES))
            is_conllu = format_suffix(path) == ".conllu" or conllu.OPENING.match("".join(opening))
            chosen = options.format or ("conllu" if is_conllu else "conll")
            check_choice(argument("format"), chosen, ("conllu", "conll"))
            read = self._read_conllu if chosen == "conllu" else self._read_columns
            yield from read(chain(opening, lines), options)

    def _read_conllu(self, lines: Iterable[str], options: ReadOptions) -> Iterator[Tagged]:
        word = conllu.column_index(text_column(options) or "form", self.name)
        tag = conllu.column_index(options.target or "upos", self.name)
        self.column = conllu.COLUMNS[tag].upper()
        for rows, start, _ in conllu.read_sentences(lines, self.name):
            words = [unescape(cells[word]) for cells in rows]
            yield Tagged(words, [cells[tag] for cells in rows], start)

    def _read_columns(self, lines: Iterable[str], options: ReadOptions) -> Iterator[Tagged]:
        sentences = conll.Columns(conll.read_blocks(lines, options), self.name, options)
        word = sentences.index(text_column(options), sentences.word_column())
        tag = sentences.index(options.target, conll.tag_column(sentences.opening, word))
        self.column = "the last column" if tag == -1 else f"column {tag}"
        self.column += f" (words from column {word})" * bool(word)
        for rows in sentences:
            words = conll.words(rows, word, self.name)
            yield Tagged(words, conll.tags(rows, tag, word, self.name), rows[0].line)
