"""Reading corpora as sentences, each of which belongs to a period."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import tee
from pathlib import Path
from typing import Any, NamedTuple

import regex

from polyseme.analysis.corpus import name_of, open_corpus, report_rows, with_file_names
from polyseme.analysis.senses.search import Match
from polyseme.data.formats import folder_files
from polyseme.data.options import ReadOptions
from polyseme.data.tables import Hints, Row, Table, open_table
from polyseme.data.texts import conllu
from polyseme.data.texts.fields import read_column
from polyseme.data.texts.passage import TEXT_COLUMNS, Content, Passage
from polyseme.errors import DataError, UsageError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn
from polyseme.files import TextFile
from polyseme.progress import OnProgress, Progress
from polyseme.text import Tokenizer, split_sentences
from polyseme.text.escapes import unescape
from polyseme.wording import counted

MOST_PERIODS = 50

_MOST_TOKENS = 200  # a sentence that runs on is cut
_INNER_STOP = regex.compile(r"[\p{Sentence_Terminal}\n]\W*\w")
_SPAN = re.compile(r"\s*([0-9]{1,9})\s*:\s*([0-9]{1,9})\s*")
_NUMBER = re.compile(r"((?:^-)?[0-9]+(?:\.[0-9]+$)?)")


class PeriodSentence(NamedTuple):
    period: int  # in the order in which the periods were met
    file: str
    line: int
    text: str | None  # None where the input gave tokens
    tokens: list[str]
    lemmas: list[str] | None = None
    tags: list[str] | None = None  # parts of speech
    marked: Match | None = None  # the one use that a table's row gives


@dataclass(frozen=True, kw_only=True)
class UseColumns:
    """A table's columns, apart from the text's."""

    by: str | None
    word_column: str | None
    span_column: str | None

    def __post_init__(self) -> None:
        if (self.word_column is None) != (self.span_column is None):
            raise UsageError(
                f"{argument('word_column')} and {argument('span_column')} go together. To look "
                f"for words in the texts, use {argument('targets')}."
            )

    def given(self) -> dict[str, str]:
        return {name: column for name, column in vars(self).items() if column is not None}


class PeriodReader:
    """Each corpus is a period, unless a column gives each row's."""

    def __init__(
        self,
        options: ReadOptions,
        columns: UseColumns,
        tokenizer: Tokenizer,
        *,
        match_lemma: bool,
        language: str,
        progress: OnProgress,
    ) -> None:
        if match_lemma and columns.given():
            raise UsageError(
                f"{argument('match_lemma')} is for CoNLL-U, which has no such columns."
            )
        self._options, self._columns, self._tokenizer = options, columns, tokenizer
        self._match_lemma, self._language, self._progress = match_lemma, language, progress
        self._numbers: dict[str, int] = {}
        self.names: list[str] = []

    def read(self, corpora: Sequence[Any]) -> Iterator[PeriodSentence]:
        if self._columns.by is None:
            self.names = _corpus_names(corpora)
        for period, corpus in enumerate(corpora):
            if self._columns.given():
                yield from self._read_table(corpus, period, is_one_of_several=len(corpora) > 1)
            elif self._match_lemma:
                yield from self._read_conllu(corpus, period)
            else:
                yield from self._read_texts(corpus, period)
        if len(self.names) < 2:
            raise DataError(
                f"The column {self._columns.by!r} has {counted(len(self.names), 'value')}, and at "
                f"least two periods are needed. Check {argument('by')}."
            )

    def order(self) -> list[int]:
        """Periods that are years, dates or numbers are sorted. Others stay as they were met."""
        parts = [_NUMBER.split(name) for name in self.names]
        is_sortable = all(len(own) == 3 or (own[1:] and len(own[1]) == 4) for own in parts)
        if self._columns.by is None or not is_sortable:
            return list(range(len(parts)))
        keys = [[float(part) if at % 2 else part for at, part in enumerate(own)] for own in parts]
        return sorted(range(len(keys)), key=keys.__getitem__)

    def _read_texts(self, corpus: Any, period: int) -> Iterator[PeriodSentence]:
        with open_corpus(corpus, self._options, finds_paragraphs=True) as passages:
            if getattr(passages, "format", "") == "fasta":
                raise DataError(f"{name_of(passages)} is FASTA, which has no words to compare.")
            for number, ((content, line, _), file) in enumerate(with_file_names(passages)):
                if not number % 1024:
                    report_rows(self._progress, f"Reading {self.names[period]}", number, passages)
                for text, tokens in self._divide(content):
                    yield PeriodSentence(period, file, line, text, tokens)

    def _read_conllu(self, corpus: Any, period: int) -> Iterator[PeriodSentence]:
        given = corpus if isinstance(corpus, list | tuple) else [corpus]
        if not all(isinstance(path, str | os.PathLike) for path in given):
            raise UsageError(f"{argument('match_lemma')} needs CoNLL-U files.")
        options = replace(self._options, format="conllu")
        paths = [
            path
            for one in given
            for path in (folder_files(one, options) if os.path.isdir(one) else [one])
        ]
        for path in paths:
            file = TextFile(path, encoding=options.encoding)
            embedded = conllu.column_index(next(iter(options.text), "form"), file.name)
            name, has_lemmas = file.name if paths[1:] else "", False
            for rows, line, _ in conllu.read_sentences(file, file.name):
                words, lemmas, tags = ([unescape(r[at]) for r in rows] for at in (embedded, 2, 3))
                has_lemmas = has_lemmas or set(lemmas) != {"_"}
                yield PeriodSentence(period, name, line, None, words, lemmas, tags)
            if not has_lemmas:
                raise DataError(f"{file.name} has no lemmas. Leave out {argument('match_lemma')}.")

    def _read_table(
        self, corpus: Any, period: int, *, is_one_of_several: bool
    ) -> Iterator[PeriodSentence]:
        columns, n_undated = self._columns.given(), 0
        hints = Hints(named=[*self._options.text, *columns.values()], usual=TEXT_COLUMNS)
        with open_table(corpus, self._options, hints) as table:
            places = {name: table.require(one, argument(name)) for name, one in columns.items()}
            file = table.name if is_one_of_several and "by" in places else ""
            rows, same = tee(map(table.whole, table))
            passages = read_column(replace(table, rows=same), self._options, "column")
            for row, passage in zip(rows, passages, strict=True):
                self._progress(Progress("Reading", row.line, None, "rows"))
                if "by" in places:
                    if not (name := row.cells[places["by"]].strip()):
                        n_undated += 1
                        continue
                    period = self._number(name, table)
                if "span_column" in places:
                    yield PeriodSentence(period, file, *self._marked(table, row, passage, places))
                    continue
                for text, tokens in self._divide(passage.content):
                    yield PeriodSentence(period, file, row.line, text, tokens)
        if n_undated:
            warn(f"{table.name}: left out {counted(n_undated, 'row')} with no {columns['by']!r}.")

    def _number(self, name: str, table: Table) -> int:
        if name not in self._numbers:
            self._numbers[name] = len(self.names)
            self.names.append(name)
            if len(self.names) > MOST_PERIODS:
                raise DataError(
                    f"{table.name}: the column {self._columns.by!r} has over {MOST_PERIODS} "
                    f"values, which is the most periods that can be compared. Give "
                    f"{argument('by')} a column of longer periods, such as decades."
                )
        return self._numbers[name]

    def _marked(
        self, table: Table, row: Row, passage: Passage, places: dict[str, int]
    ) -> tuple[int, str, list[str], None, None, Match]:
        """The row's text around its span, and its use."""
        word, cell = (row.cells[places[name]].strip() for name in ("word_column", "span_column"))
        where, text = f"{table.name}:{row.line}", passage.content
        if not word:
            raise DataError(f"{where}: this row has no word. Check {argument('word_column')}.")
        if not (span := _SPAN.fullmatch(cell)) or not isinstance(text, str):
            raise DataError(
                f"{where}: expected a text and a span such as 27:36, which counts its characters "
                f"from 0; found the span {cell[:20]!r}. Check {argument('span_column')}."
            )
        start, end = map(int, span.groups())
        tokens = self._tokenizer(text)
        inside = [at for at, token in enumerate(tokens) if token.start < end and token.end > start]
        if not inside or end > len(text):
            raise DataError(
                f"{where}: the span {cell} covers no word of this text, which has {len(text):,} "
                "characters. Spans count characters from 0."
            )
        first = max(inside[0] - _MOST_TOKENS // 2, 0)
        tokens = tokens[first : inside[-1] + 1 + _MOST_TOKENS // 2]
        use = Match(word, inside[0] - first, inside[-1] + 1 - first)
        shown = text[tokens[0].start : tokens[-1].end]
        return row.line, shown, [token.text for token in tokens], None, None, use

    def _divide(self, content: Content) -> Iterator[tuple[str | None, list[str]]]:
        """Each sentence's text and tokens."""
        if not isinstance(content, str):
            for start in range(0, len(content), _MOST_TOKENS):
                yield None, content[start : start + _MOST_TOKENS]
            return
        # Offsets and sentence splitting are slow, and most lines need neither.
        is_one = not _INNER_STOP.search(content)
        if is_one and len(words := self._tokenizer.words(content)) <= _MOST_TOKENS:
            yield from [(content, words)] * bool(words)
            return
        for sentence in split_sentences(content, self._tokenizer(content), language=self._language):
            for start in range(0, len(sentence), _MOST_TOKENS):
                tokens = sentence[start : start + _MOST_TOKENS]
                yield content[tokens[0].start : tokens[-1].end], [token.text for token in tokens]


def _corpus_names(corpora: Sequence[Any]) -> list[str]:
    """The files' names, or else their paths, whichever tell them apart."""
    if all(isinstance(corpus, str | os.PathLike) for corpus in corpora):
        for names in [Path(corpus).name for corpus in corpora], list(map(str, corpora)):
            if len(set(names) - {""}) == len(corpora):
                return ["stdin" if name == "-" else name for name in names]
    return [f"corpus {number}" for number in range(1, len(corpora) + 1)]
