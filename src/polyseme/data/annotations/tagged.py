"""Sentences with a tag on each word: CoNLL-U, CoNLL columns, or lists of tokens and tags."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from typing import NamedTuple

from polyseme.data.annotations import conll, token_files
from polyseme.data.annotations.exports import Item, read_objects
from polyseme.data.annotations.records import (
    UNKNOWN_LAYOUT,
    Faults,
    Layout,
    Record,
    opening_lines,
    text_column,
)
from polyseme.data.options import ReadOptions
from polyseme.data.tables.typed import cell_text
from polyseme.data.texts import conllu
from polyseme.data.texts.passage import as_tokens
from polyseme.errors import DataError
from polyseme.errors.arguments import argument, check_choice
from polyseme.errors.warnings import warn
from polyseme.files import StrPath, TextFile, format_suffix
from polyseme.text.escapes import unescape

_OPENING_LINES = 1000
_TOKEN_FIELDS = ("tokens", "words")
_TAG_FIELDS = ("upos", "tags", "pos_tags", "pos", "labels", "ner_tags")


class Tagged(NamedTuple):
    words: list[str]
    tags: list[str]
    line: int  # where it starts in its file, from 1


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
        with closing(self._file.__iter__()) as rest:
            opening = list(islice(rest, _OPENING_LINES))
            chosen = options.format or ("conllu" if _is_conllu(path, opening) else "conll")
            check_choice(argument("format"), chosen, ("conllu", "conll"))
            if chosen == "conllu":
                word, tag = _conllu_places(self.name, options, UNKNOWN_LAYOUT)
                self.column = conllu.COLUMNS[tag].upper()
                yield from _from_conllu(chain(opening, rest), self.name, word, tag)
                return
            blocks = conll.read_blocks(chain(opening, rest), options)
            sentences = conll.ColumnFile(blocks, self.name, options)
            word, tag = _column_places(sentences, options, UNKNOWN_LAYOUT)
            self.column = "the last column" if tag == -1 else f"column {tag}"
            self.column += f" (words from column {word})" * bool(word)
            for rows in sentences:
                words = conll.words(rows, word, self.name)
                yield Tagged(words, conll.tags(rows, tag, word, self.name), rows[0].line)


def read_tagged(
    path: StrPath, options: ReadOptions, *, needs_label: bool, trained: Layout = UNKNOWN_LAYOUT
) -> Iterator[Record]:
    """A target is a list of tags. Where none are needed, any input of `embed` will do too."""
    name, faults = str(path), Faults()
    kind = options.format or _guess_format(path, options, needs_label, trained)
    lines = TextFile(path, encoding=options.encoding)
    is_table = kind in token_files.TABLES
    if kind == "conll":
        columns = conll.ColumnFile(conll.read_blocks(lines, options), name, options)
        yield from _from_columns(columns, options, needs_label, trained)
    elif not (needs_label or (is_table and token_files.has_word_rows(path, options))):
        yield from token_files.read_texts(path, options, trained)
    elif kind == "conllu":
        word, tag = _conllu_places(name, options, trained)
        layout = Layout(text_places=[word], label_place=tag, width=len(conllu.COLUMNS))
        for words, tags, line in _from_conllu(lines, name, word, tag):
            yield Record((words,), tags, f"{name}:{line}", layout=layout)
    elif kind == "jsonl":
        yield from _from_objects(read_objects(path, options, faults), options, trained)
    else:
        check_choice(argument("format"), kind, ("conllu", "conll", "jsonl", *token_files.TABLES))
        if isinstance(table := token_files.read_table(path, options, faults), list):
            yield from _from_objects(table, options, trained)
        else:
            yield from _from_columns(table, options, needs_label, trained)
    faults.warn()


def _is_conllu(path: StrPath, opening: Sequence[str]) -> bool:
    return format_suffix(path) == ".conllu" or bool(conllu.OPENING.match("".join(opening)))


def _guess_format(
    path: StrPath, options: ReadOptions, needs_label: bool, trained: Layout
) -> str | None:
    """Without a telling name, input is in columns if it is shaped like the training file."""
    if _is_conllu(path, opening := opening_lines(path, options)):
        return "conllu"
    if kind := token_files.table_format(path, options):
        return kind
    if needs_label or format_suffix(path).endswith("conll"):
        return "conll"
    rows = [
        cells for line in opening if not line.startswith("#") and (cells := conll.cells_of(line))
    ]
    if len(rows) < 2 or any(len(cells) != trained.width for cells in rows):
        return None
    tags = [cells[trained.label_place or -1] for cells in rows]
    has_phrases = any(" " in cell for cells in rows for cell in cells)
    has_capitals = sum(tag == tag.upper() for tag in tags) > 0.9 * len(tags)
    return "conll" if not has_phrases and (has_capitals or "\t" in opening[-1]) else None


def _conllu_places(name: str, options: ReadOptions, trained: Layout) -> tuple[int, int]:
    """The columns of the words and of the tags."""
    word, tag = trained.places(len(conllu.COLUMNS)) or ("form", "upos")
    return (
        conllu.column_index(text_column(options) or str(word), name),
        conllu.column_index(options.target or str(tag), name),
    )


def _from_conllu(lines: Iterable[str], name: str, word: int, tag: int) -> Iterator[Tagged]:
    for rows, start, _ in conllu.read_sentences(lines, name):
        yield Tagged([unescape(cells[word]) for cells in rows], [c[tag] for c in rows], start)


def _column_places(
    sentences: conll.ColumnFile, options: ReadOptions, trained: Layout
) -> tuple[int, int]:
    known = trained.places(sentences.width) if not sentences.header else None
    word = sentences.index(text_column(options), known[0] if known else sentences.word_column())
    likely = known[1] if known else sentences.tag_column(word)
    as_trained = trained.label_name if trained.label_name in sentences.header else None
    return word, sentences.index(options.target or as_trained, likely)


def _from_columns(
    sentences: conll.ColumnFile, options: ReadOptions, needs_label: bool, trained: Layout
) -> Iterator[Record]:
    name, width = sentences.name, sentences.width
    word, tag = _column_places(sentences, options, trained)
    if needs_label and width > word + 2 and not (options.target or trained.places(width)):
        warn(f"{name}: taking column {tag} as the tags ({argument('target')}).")
    label_name = (
        sentences.header[tag] if -len(sentences.header) <= tag < len(sentences.header) else None
    )
    layout = Layout(label_name=label_name, text_places=[word], label_place=tag, width=width)
    for block in sentences:
        cells = conll.column(block, word, name, allows_blank=True)
        if rows := [row for row, cell in zip(block, cells, strict=True) if cell]:
            tags = conll.tags(rows, tag, word, name) if needs_label else None
            words = conll.words(rows, word, name)
            yield Record((words,), tags, f"{name}:{rows[0].line}", layout=layout)


def _from_objects(items: Iterable[Item], options: ReadOptions, trained: Layout) -> Iterator[Record]:
    for where, fields, _ in items:
        lists = [name for name, value in fields.items() if isinstance(value, list)]
        text, target = (
            given or next((name for name in usual if name in lists), "")
            for given, usual in [
                (text_column(options), [*trained.text_names, *_TOKEN_FIELDS]),
                (options.target, [*filter(None, [trained.label_name]), *_TAG_FIELDS]),
            ]
        )
        if (words := as_tokens(fields.get(text))) is None or target not in lists:
            raise DataError(
                f'{where}: expected an object with lists of "tokens" and of "tags". '
                f"{argument('text')} and {argument('target')} name other fields."
            )
        tags = [cell_text(tag).strip() for tag in fields[target]]
        if len(tags) != len(words) or not all(tags):
            n_tags = sum(map(bool, tags))
            raise DataError(f"{where}: there are {len(words)} tokens and {n_tags} tags.")
        layout = Layout(text_names=[text], label_name=target)
        yield Record((words,), tags, where, fields.get("id"), layout)
