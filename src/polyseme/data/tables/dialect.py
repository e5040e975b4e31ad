"""How a delimited file is written: what separates its cells, and whether quotes enclose them."""

import csv
import re
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, NamedTuple

from polyseme.data.columns import has_name
from polyseme.data.options import ReadOptions
from polyseme.data.tables.header import LONGEST_PREAMBLE
from polyseme.data.tables.table import SAMPLE_ROWS
from polyseme.errors import UsageError
from polyseme.errors.arguments import argument
from polyseme.files.limits import LONGEST_TEXT

if TYPE_CHECKING:
    from _csv import Reader

NO_DELIMITER = "\0"  # never in text, so that a whole line is one cell

_DETECTOR_CHARACTERS = 50_000
# CleverCSV's time grows with the square of a word's length, which for a protein is minutes.
_LONG_WORD = re.compile(r"""([^\s,;|"']{30})[^\s,;|"']+""")
_QUOTED_CELL = re.compile(r'(?:^|\t)"[^"\t]*"(?:\t|$)')


class Dialect(NamedTuple):
    delimiter: str
    quoting: bool

    def reader(self, lines: Iterable[str], *, strict: bool = False) -> "Reader":
        csv.field_size_limit(LONGEST_TEXT)  # the module has no limit but this global one
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoting else csv.QUOTE_NONE,
            skipinitialspace=self.quoting and self.delimiter != " ",
            strict=strict,
        )


def detect_dialect(
    sample: list[str], format: str, options: ReadOptions, names: Collection[str]
) -> Dialect:
    """Whatever the options leave open. The header is expected to have one of `names`."""
    delimiter, quoting, n_skipped = options.delimiter, options.quoting, options.skip_rows or 0
    if delimiter is None:
        candidates = _candidates(sample[: LONGEST_PREAMBLE + n_skipped], format, names)
        delimiter = _choose(sample[n_skipped:], candidates) if candidates[1:] else candidates[0]
    elif len(delimiter) != 1 or delimiter in '"\r\n':
        raise UsageError(f"{argument('delimiter')} must be one character; got {delimiter!r}.")
    if quoting is None:
        quoting = delimiter != "\t" or _tabs_are_quoted(sample)
    return Dialect(delimiter, quoting)


def _candidates(lines: list[str], format: str, names: Collection[str]) -> list[str]:
    """The delimiters to consider. Prose is full of commas, so a known header is worth more."""
    marks = [",", ";", "\t", "|"]
    for line in lines:
        rows = {mark: next(Dialect(mark, True).reader([line]), []) for mark in marks}
        if fitting := [mark for mark, cells in rows.items() if has_name(cells, names)]:
            marks = fitting
            break
    return ["\t"] if format == "tsv" and "\t" in marks else marks


def _choose(sample: list[str], candidates: list[str]) -> str:
    from clevercsv import Detector

    text = _LONG_WORD.sub(r"\1", "".join(sample)[: 20 * _DETECTOR_CHARACTERS])
    dialect = Detector().detect(text[:_DETECTOR_CHARACTERS], delimiters=candidates)
    return str((dialect and dialect.delimiter) or NO_DELIMITER)


def _tabs_are_quoted(sample: list[str]) -> bool:
    """Files with tabs are often written with no quoting at all, and then quotes are text.

    So quoting needs the sample to obey its rules, and a sign that a program applied them: a cell
    that needed its quotes, or quotes on nearly every row.
    """
    rows: list[list[str]] = []
    try:
        rows.extend(Dialect("\t", True).reader(sample, strict=True))
    except csv.Error as error:
        if not (len(sample) == SAMPLE_ROWS and "end of data" in str(error)):
            return False
    literal = {cell.strip() for line in sample for cell in line.split("\t")}
    for row in rows:
        for at, cell in enumerate(row):
            is_needed = cell.strip() not in literal and re.search('["\t\n]', cell)
            if is_needed and not swallowed_rows(row, at, "\t"):
                return True
    return 2 * sum(bool(_QUOTED_CELL.search(line)) for line in sample) >= len(sample)


def swallowed_rows(cells: list[str], at: int, delimiter: str) -> list[list[str]]:
    """The rows that a cell's later lines would be, if its quotes were stray ones.

    There are none unless each of its lines would have enough cells for a row.
    """
    first, *others = [line.split(delimiter) for line in cells[at].split("\n")]
    if not others:
        return []
    others[-1] += cells[at + 1 :]
    rows = [row for row in others if row != [""]]
    is_whole = at + len(first) >= len(cells) and all(len(row) >= len(cells) for row in rows)
    return rows if is_whole else []
