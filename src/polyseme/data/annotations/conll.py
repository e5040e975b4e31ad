"""CoNLL columns: a word on each line, with any columns, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import NamedTuple

from polyseme.data.options import ReadOptions
from polyseme.errors import DataError, UsageError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn
from polyseme.metrics.spans import Span
from polyseme.text.escapes import unescape

# Such as (ARG0*, *, *) or (PERSON).
BRACKETS = re.compile(r"((?:\([^()*\s]+)*)(?:\*|(?<=[^()])(?=\)))(\)*)")

# `#` is also a word and starts hashtags, so only these lines are comments wherever they stand.
_COMMENT = re.compile(r"-DOCSTART-|#\s*(?:begin|end) document|# +(?:[\w.:-]+(?: id)? = |id \S{8})")
_SPAN_TAG = re.compile(r"O|[BIELSUMW][-_].+")  # what no other kind of cell looks like
_QUOTED = re.compile(r'"((?:[^"]|"")+)"')
_SPACES = re.compile(" +")  # a no-break space may be part of a word
_WIDEST_FIXED = 7  # wider files may have a column for each of a sentence's predicates
_OPENING_SENTENCES = 200  # that the columns are found from
_WORD_NAMES = {"word", "words", "token", "tokens", "form", "text"}
_TAG_NAMES = ("upos", "pos", "tag", "tags", "label", "labels", "entity", "ner", "ner_tags")


class WordRow(NamedTuple):
    cells: list[str]
    line: int
    is_indented: bool = False  # so its word may be a space
    has_tabs: bool = True


class ColumnFile:
    """A file's sentences, as rows of equal width. It can be read once.

    Args:
        blocks: the rows between blank lines, from `read_blocks`.
        is_even: whether sentences are as wide as each other, unless they are very wide.
    """

    sentence_column: int | None = None  # of a table that numbers its sentences

    def __init__(
        self,
        blocks: Iterable[list[WordRow]],
        name: str,
        options: ReadOptions,
        *,
        is_even: bool = True,
    ) -> None:
        self.name, self.header, rest = name, list[str](), _without_comments(blocks)
        opening = list(islice(rest, _OPENING_SENTENCES))
        rows = list(chain(*opening))
        if rows and (self._has_header(rows) if options.header is None else options.header):
            self.header = [cell.lower() for cell in opening[0].pop(0).cells]
        # Rows that end in O show where the tags are, whatever spaces other rows' labels have.
        widths = Counter(len(row.cells) for row in rows if row.cells[-1] == "O" and is_even)
        self._tag_width, self._is_even = max(widths, key=widths.__getitem__, default=0), is_even
        self._widths = Counter[int]()
        self.opening, self._rest = list(self._checked(opening)), self._checked(rest)
        self.width = len(self.opening[0][0].cells) if self.opening else 0

    def __iter__(self) -> Iterator[list[WordRow]]:
        return chain(self.opening, self._rest)

    def index(self, given: str | None, default: int) -> int:
        """Of the column that the user named, if any."""
        if given is not None and given.lower() in self.header:
            return self.header.index(given.lower())
        return column_index(given, default, self.name)

    def word_column(self) -> int:
        named = (at for at, name in enumerate(self.header) if name in _WORD_NAMES)
        found = word_column(self.opening)
        return next(named, found + (found == self.sentence_column))

    def tag_column(self, word: int) -> int:
        """By its name, or else the first after the words that has neither lemmas nor only _."""
        if named := [name for name in _TAG_NAMES if name in self.header]:
            return self.header.index(named[0])
        rows = [row.cells for sentence in self.opening for row in sentence]
        for at in range(word + 1, min(map(len, rows), default=0)) if word >= 0 else ():
            n_lemmas = sum(cells[at].lower() == cells[word].lower() for cells in rows)
            if 2 * n_lemmas < len(rows) and {cells[at] for cells in rows} - {"_", "-"}:
                return at
        return word + 1

    def _has_header(self, rows: Sequence[WordRow]) -> bool:
        names = {cell.lower() for cell in rows[0].cells}
        if names & _WORD_NAMES and names.intersection(_TAG_NAMES):
            return True
        has_tag = [_has_tag(row) for row in rows[:20]]
        is_whole = len(rows) > 1 and len(rows[0].cells) == len(rows[1].cells)
        is_tagged = has_tag[0] or rows[0].cells[-1] in "BIESM"
        if is_header := is_whole and not is_tagged and all(has_tag[1:]):
            fix = argument("header", False)
            warn(f"{self.name}:{rows[0].line}: taking this as a header. If it is data, use {fix}.")
        return is_header

    def _checked(self, blocks: Iterable[list[WordRow]]) -> Iterator[list[WordRow]]:
        for block in blocks:
            rows = [row for row in block if [*map(str.lower, row.cells)] != self.header]
            if rows:
                for row in rows if self._tag_width else ():
                    _mend_spaces(row, self._tag_width)
                earlier = self._widths if self._is_even else Counter()
                self._widths[_check_widths(rows, self.name, earlier)] += len(rows)
                yield rows


def read_blocks(lines: Iterable[str], options: ReadOptions) -> Iterator[list[WordRow]]:
    rows: list[WordRow] = []
    for number, line in islice(enumerate(lines, start=1), options.skip_rows, None):
        if cells := cells_of(line):
            while len(cells) <= _WIDEST_FIXED and not cells[-1]:
                cells.pop()
            cells = cells if options.quoting is False else _unquoted(cells)
            rows.append(WordRow(cells, number, line[0] in " \t", "\t" in line.strip()))
        elif rows:
            yield rows
            rows = []
    if rows:
        yield rows


def cells_of(line: str) -> list[str]:
    """Between tabs where the line has them, and otherwise between spaces. A comment has none."""
    has_blank_word, line = line.startswith(" \t"), line.strip(" \n")
    if not line.strip() or _COMMENT.match(line):
        return []
    cells = line.split("\t") if has_blank_word or "\t" in line.strip("\t") else _SPACES.split(line)
    return [cell.strip(" \t") for cell in cells]


def _unquoted(cells: list[str]) -> list[str]:
    """R quotes every cell, and pandas a word that is a quotation mark. Other marks are text."""
    if len(cells) > 1 and _QUOTED.fullmatch(cells[-1]):
        return [
            cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell for cell in cells
        ]
    return ['"' if cell == '""""' else cell for cell in cells]


def word_column(sentences: Sequence[Sequence[WordRow]]) -> int:
    """The column after the one that numbers the words, as in CoNLL-2012, or else the first."""
    widths = {len(row.cells) for rows in sentences for row in rows} or {0}

    def counts_words(at: int) -> bool:
        """Mostly, since a line may have been lost."""
        pairs = [(a.cells[at], b.cells[at]) for rows in sentences for a, b in pairwise(rows)]
        n_rises = sum(
            a.isdecimal() and b.isdecimal() and (len(a), a) < (len(b), b) for a, b in pairs
        )
        if not pairs:  # each sentence is one word
            return at == 2 and all(rows[0].cells[at] == "0" for rows in sentences)
        return n_rises > 0.8 * len(pairs)

    candidates = range(min(min(widths) - 1, max(widths) - 2, 3))
    return max(filter(counts_words, candidates), default=-1) + 1


def column_index(given: str | None, default: int, name: str) -> int:
    if given is not None and not re.fullmatch("-?[0-9]+", given):
        raise UsageError(
            f"The columns of {name} have no names such as {given!r}. Give an index from 0, or -1 "
            "for the last."
        )
    return default if given is None else int(given)


def column(rows: Sequence[WordRow], at: int, name: str, *, allows_blank: bool = False) -> list[str]:
    for row in rows:
        if not (-len(row.cells) <= at < len(row.cells) and (allows_blank or row.cells[at])):
            raise _lacking(row, f"a word and a tag, with something in column {at}", name)
    return [row.cells[at] for row in rows]


def words(rows: Sequence[WordRow], at: int, name: str, *, allows_blank: bool = False) -> list[str]:
    return list(map(unescape, column(rows, at, name, allows_blank=allows_blank)))


def tags(rows: Sequence[WordRow], at: int, word: int, name: str) -> list[str]:
    found = column(rows, at, name)
    if (word - at) % len(rows[0].cells) == 0:
        raise _lacking(rows[0], "a word and a tag in different columns", name)
    return found


def bracketed_spans(rows: Sequence[WordRow], at: int, name: str) -> list[Span]:
    """The spans of tokens in a column of brackets, each before those inside it."""
    spans, opened = [], []
    for token, (cell, row) in enumerate(zip(column(rows, at, name), rows, strict=True)):
        if not (match := BRACKETS.fullmatch(cell)):
            raise DataError(
                f"{name}:{row.line}: expected a cell such as (ARG0*, * or *) in column {at}, found "
                f"{cell!r:.40}."
            )
        opened += [(token, label) for label in match[1].split("(")[1:]]
        for _ in match[2]:
            if not opened:
                raise DataError(f"{name}:{row.line}: column {at} closes a bracket that isn't open.")
            start, label = opened.pop()
            spans.append(Span(start, token + 1, label))
    if opened:
        start, label = opened[-1]
        raise DataError(
            f"{name}:{rows[start].line}: the bracket ({label} in column {at} is never closed."
        )
    return sorted(spans, key=lambda span: (span.start, -span.stop))


def _lacking(row: WordRow, expected: str, name: str) -> DataError:
    fix = f"If a sign divides the columns, use {argument('delimiter')}. " * (len(row.cells) == 1)
    return DataError(
        f"{name}:{row.line}: expected {expected}, found {' '.join(row.cells)[:40]!r}. "
        f"{fix}Columns count from 0, and a blank line ends a sentence."
    )


def _has_tag(row: WordRow) -> bool:
    return any(map(_SPAN_TAG.fullmatch, row.cells[1:] or row.cells))


def _without_comments(blocks: Iterable[list[WordRow]]) -> Iterator[list[WordRow]]:
    """A line that starts with # is a comment if it isn't shaped like the words' lines near it."""
    model = None
    for rows in blocks:
        model = next((row for row in rows if not row.cells[0].startswith("#")), model)
        kept: list[WordRow] = []
        for row in rows:
            may_be = row.cells[0] == "#" if kept else row.cells[0].startswith("#")
            if not (may_be and _is_unlike(row, model)):
                kept.append(row)
        if kept:
            yield kept


def _is_unlike(row: WordRow, model: WordRow | None) -> bool:
    if model is None or _has_tag(model):
        return not _has_tag(row)
    return len(row.cells) != len(model.cells)


def _mend_spaces(row: WordRow, width: int) -> None:
    """Restore a word that is only a space, and join a label that has spaces."""
    cells, last = row.cells, width - 1
    if len(cells) == last and row.is_indented:
        cells.insert(0, "")
    elif len(cells) > width and not row.has_tabs:
        is_tag = [bool(_SPAN_TAG.fullmatch(cell)) for cell in cells[last:]]
        if is_tag[0] and cells[last] != "O" and not any(is_tag[1:]):
            cells[last:] = [" ".join(cells[last:])]


def _check_widths(rows: list[WordRow], name: str, earlier: Counter[int]) -> int:
    """A sentence's rows are equally wide, but for empty cells at the end, which editors trim."""
    widths = Counter(len(row.cells) for row in rows)
    if len(earlier) == 1 and min(earlier) <= _WIDEST_FIXED:
        widths = earlier
    width = max(widths, key=lambda found: (widths[found], earlier[found], found > 1))
    is_trimmable = any(len(row.cells) == width and not row.cells[-1] for row in rows)
    for cells, line, *_ in rows:
        if any(cells[width:]) or len(cells) < width - is_trimmable:
            raise DataError(
                f"{name}:{line}: this line has {len(cells)} column{'s' * (len(cells) > 1)} where "
                f"those around it have {width}: {' '.join(cells)[:40]!r}. Each line holds a word "
                "and its tags, and a blank line ends a sentence."
            )
        cells[:] = [*cells, ""][:width]
    return width
