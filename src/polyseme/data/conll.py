"""CoNLL columns: a word on each line, with any columns, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from polyseme.errors import DataError

# `#` is also a word and starts hashtags, so only these lines are remarks.
_REMARK = re.compile(r"-DOCSTART-|#\s*(?:begin|end) document|# +(?:[\w.:-]+(?: id)? = |id \S{8})")
_SPACES = re.compile(" +")  # a no-break space may be part of a word
_WIDEST_FIXED = 7  # wider files may have a column for each of a sentence's predicates


class Row(NamedTuple):
    cells: list[str]
    line: int


def read_sentences(lines: Iterable[str], name: str) -> Iterator[list[Row]]:
    """Cells lie between tabs where a line has them, and otherwise between spaces."""
    earlier: Counter[int] = Counter()
    for rows in _blocks(lines):
        earlier[_check_widths(rows, name, earlier)] += len(rows)
        yield rows


def word_column(sentences: Sequence[Sequence[Row]]) -> int:
    """The column after the one that numbers the words, as in CoNLL-2012, or else the first."""
    width = min((len(row.cells) for rows in sentences for row in rows), default=0)

    def counts_words(at: int, first: int) -> bool:
        return all(
            row.cells[at] == str(number)
            for rows in sentences
            for number, row in enumerate(rows, start=first)
        )

    counters = [at for at in range(min(width - 2, 3)) if counts_words(at, 0) or counts_words(at, 1)]
    return counters[-1] + 1 if counters else 0


def _blocks(lines: Iterable[str]) -> Iterator[list[Row]]:
    rows: list[Row] = []
    for number, raw in enumerate(lines, start=1):
        line = raw.strip(" \n")
        if line.strip() and not _REMARK.match(line):
            cells = line.split("\t") if "\t" in line.strip("\t") else _SPACES.split(line)
            rows.append(Row([cell.strip(" \t") for cell in cells], number))
        elif rows:
            yield rows
            rows = []
    if rows:
        yield rows


def _check_widths(rows: list[Row], name: str, earlier: Counter[int]) -> int:
    """A sentence's rows are equally wide, but for empty cells at the end, which editors trim."""
    widths = Counter(len(row.cells) for row in rows)
    if len(rows) == 1 and len(earlier) == 1 and min(earlier) <= _WIDEST_FIXED:
        widths = earlier  # a lone word has no neighbours to be compared with
    width = max(widths, key=lambda found: (widths[found], earlier[found], found))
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
