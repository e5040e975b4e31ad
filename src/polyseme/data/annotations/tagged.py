"""Sentences with a tag on each word, from CoNLL-U or CoNLL columns."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from polyseme.data import conllu
from polyseme.data.annotations import conll
from polyseme.errors import DataError
from polyseme.errors.arguments import check_choice
from polyseme.files import StrPath, TextFile, format_suffix

_OPENING_LINES = 1000


class Tagged(NamedTuple):
    words: list[str]
    tags: list[str]
    line: int  # where it starts in its file, from 1


@dataclass(frozen=True, kw_only=True)
class TagOptions:
    """Whatever is None is guessed. A column is an index, or in CoNLL-U also a name."""

    column: str | int | None = None
    word_column: str | int | None = None
    format: str | None = None
    encoding: str | None = None


class TaggedFile:
    """The sentences of a file, or of stdin if `path` is `-`. It can be read once."""

    column: str  # where the tags are, in words

    def __init__(self, path: StrPath, options: TagOptions) -> None:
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

    def _read(self, path: StrPath, options: TagOptions) -> Iterator[Tagged]:
        with closing(self._file.__iter__()) as lines:
            opening = list(islice(lines, _OPENING_LINES))
            is_conllu = format_suffix(path) == ".conllu" or conllu.OPENING.match("".join(opening))
            chosen = options.format or ("conllu" if is_conllu else "conll")
            check_choice("--format", chosen, ("conllu", "conll"))
            read = self._read_conllu if chosen == "conllu" else self._read_columns
            yield from read(chain(opening, lines), options)

    def _read_conllu(self, lines: Iterable[str], options: TagOptions) -> Iterator[Tagged]:
        word, tag = (
            conllu.column_index(default if given is None else str(given), self.name)
            for given, default in ((options.word_column, "form"), (options.column, "upos"))
        )
        self.column = conllu.COLUMNS[tag].upper()
        for rows, start, _ in conllu.read_sentences(lines, self.name):
            yield Tagged([cells[word] for cells in rows], [cells[tag] for cells in rows], start)

    def _read_columns(self, lines: Iterable[str], options: TagOptions) -> Iterator[Tagged]:
        sentences = conll.read_sentences(lines, self.name)
        opening = list(islice(sentences, conll.OPENING_SENTENCES))
        word = conll.column_index(options.word_column, conll.word_column(opening), self.name)
        tag = conll.column_index(options.column, conll.tag_column(opening, word), self.name)
        self.column = "the last column" if tag == -1 else f"column {tag}"
        self.column += f" (words from column {word})" * bool(word)
        for rows in chain(opening, sentences):
            yield Tagged(*conll.words_and_tags(rows, word, tag, self.name), rows[0].line)
