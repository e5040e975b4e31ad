"""CoNLL columns: a word on each line, with any columns, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from polyseme.errors import DataError, UsageError

OPENING_SENTENCES = 20  # that the columns are found from

# `#` is also a word and starts hashtags, so only these lines are remarks.
_REMARK = re.compile(r"-DOCSTART-|#\s*(?:begin|end) document|# +(?:[\w.:-]+(?: id)? = |id \S{8})")
_SPACES = re.compile(" +")  # a no-break space may be part of a word
_WIDEST_FIXED = 7  # wider files may have a column for each of a sentence's predicates


class Row(NamedTuple):
    cells: list[str]
    line: int


def read_sentences(lines: Iterable[str], name: str, *, is_even: bool = True) -> Iterator[list[Row]]:
    """`is_even` says that sentences are as wide as each other, unless they are very wide."""
    earlier: Counter[int] = Counter()
    for rows in _blocks(lines):
        earlier[_check_widths(rows, name, earlier if is_even else Counter())] += len(rows)
        yield rows


def cells_of(line: str) -> list[str]:
    """Between tabs where the line has them, and otherwise between spaces. A remark has none."""
    line = line.strip(" \n")
    if not line.strip() or _REMARK.match(line):
        return []
    cells = line.split("\t") if "\t" in line.strip("\t") else _SPACES.split(line)
    return [cell.strip(" \t") for cell in cells]


def word_column(sentences: Sequence[Sequence[Row]]) -> int:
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

    return (
        max(filter(counts_words, range(min(min(widths) - 1, max(widths) - 2, 3))), default=-1) + 1
    )


def tag_column(sentences: Sequence[Sequence[Row]], word: int) -> int:
    """The first column after the words that holds neither their lemmas nor only placeholders."""
    rows = [row.cells for sentence in sentences for row in sentence]
    for at in range(word + 1, min(map(len, rows), default=0)) if word >= 0 else ():
        n_lemmas = sum(cells[at].lower() == cells[word].lower() for cells in rows)
        if 2 * n_lemmas < len(rows) and {cells[at] for cells in rows} - {"_", "-"}:
            return at
    return word + 1


def column_index(given: str | int | None, default: int, name: str) -> int:
    if given is not None and not re.fullmatch("-?[0-9]+", str(given)):
        raise UsageError(
            f"The columns of {name} have no names such as {given!r}. Give an index from 0, or -1 "
            "for the last."
        )
    return default if given is None else int(given)


def column(rows: Sequence[Row], at: int, name: str) -> list[str]:
    for row in rows:
        if not (-len(row.cells) <= at < len(row.cells) and row.cells[at]):
            raise _lacking(row, f"a word and a tag, with something in column {at}", name)
    return [row.cells[at] for row in rows]


def words_and_tags(
    rows: Sequence[Row], word: int, tag: int, name: str
) -> tuple[list[str], list[str]]:
    words, tags = column(rows, word, name), column(rows, tag, name)
    if (word - tag) % len(rows[0].cells) == 0:
        raise _lacking(rows[0], "a word and a tag in different columns", name)
    return words, tags


def _lacking(row: Row, expected: str, name: str) -> DataError:
    return DataError(
        f"{name}:{row.line}: expected {expected}, found {' '.join(row.cells)[:40]!r}. "
        "Columns count from 0, and a blank line ends a sentence."
    )


def _blocks(lines: Iterable[str]) -> Iterator[list[Row]]:
    rows: list[Row] = []
    for number, line in enumerate(lines, start=1):
        if cells := cells_of(line):
            while len(cells) <= _WIDEST_FIXED and not cells[-1]:
                cells.pop()
            rows.append(Row(cells, number))
        elif rows:
            yield rows
            rows = []
    if rows:
        yield rows


def _check_widths(rows: list[Row], name: str, earlier: Counter[int]) -> int:
    """A sentence's rows are equally wide, but for empty cells at the end, which editors trim."""
    widths = Counter(len(row.cells) for row in rows)
    if len(earlier) == 1 and min(earlier) <= _WIDEST_FIXED:
        widths = earlier
    width = max(widths, key=lambda found: (widths[found], earlier[found], found > 1))
    is_trimmable = any(len(row.cells) == width and not row.cells[-1] for row in rows)
    for cells, line in rows:
        if any(cells[width:]) or len(cells) < width - is_trimmable:
            raise DataError(
                f"{name}:{line}: this line has {len(cells)} column{'s' * (len(cells) > 1)} where "
                f"those around it have {width}: {' '.join(cells)[:40]!r}. Each line holds a word "
                "and its tags, and a blank line ends a sentence."
            )
        cells[:] = [*cells, ""][:width]
    return width
