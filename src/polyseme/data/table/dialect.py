"""How a delimited file is written: what separates its cells, and whether quotes enclose them."""

import csv
import re
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, NamedTuple

from polyseme.data.table.header import LONGEST_PREAMBLE, has_name
from polyseme.errors import UsageError
from polyseme.files.limits import LONGEST_TEXT

if TYPE_CHECKING:
    from _csv import Reader

NO_DELIMITER = "\0"  # never in text, so that a whole line is one cell
SAMPLE_LINES = 2000

_DELIMITERS = (",", ";", "\t", "|")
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


def guess_dialect(
    sample: list[str],
    names: Collection[str],
    delimiter: str | None,
    quoting: bool | None,
    likely: str | None,
) -> Dialect:
    """Fill in whatever is None. The header is expected to have one of `names`.

    `likely` is the delimiter unless the header shows another.
    """
    if delimiter is None:
        delimiter = _guess_delimiter(sample, names, likely)
    elif len(delimiter) != 1 or delimiter in '"\r\n':
        raise UsageError(f"--delimiter must be one character, or `tab`; got {delimiter!r}.")
    if quoting is None:
        quoting = delimiter != "\t" or _tabs_are_quoted(sample, is_cut=len(sample) == SAMPLE_LINES)
    return Dialect(delimiter, quoting)


def _guess_delimiter(sample: list[str], names: Collection[str], likely: str | None) -> str:
    # Prose is full of commas, so the header, if we know what to look for, is the best evidence.
    candidates = list(_DELIMITERS)
    for line in sample[:LONGEST_PREAMBLE]:
        rows = {mark: next(Dialect(mark, True).reader([line]), []) for mark in candidates}
        if fitting := [mark for mark, cells in rows.items() if has_name(cells, names)]:
            candidates = fitting
            break
    if likely in candidates:
        return likely
    if len(candidates) == 1:
        return candidates[0]
    from clevercsv import Detector

    text = _LONG_WORD.sub(r"\1", "".join(sample)[: 20 * _DETECTOR_CHARACTERS])
    dialect = Detector().detect(text[:_DETECTOR_CHARACTERS], delimiters=candidates)
    return str((dialect and dialect.delimiter) or NO_DELIMITER)


def _tabs_are_quoted(sample: list[str], *, is_cut: bool) -> bool:
    """Files with tabs are often written with no quoting at all, and then quotes are text.

    So quoting needs the sample to obey its rules, and a sign that a program applied them: a cell
    that needed its quotes, or quotes on nearly every row.
    """
    rows: list[list[str]] = []
    try:
        rows.extend(Dialect("\t", True).reader(sample, strict=True))
    except csv.Error as error:
        if not (is_cut and "end of data" in str(error)):
            return False
    literal = {cell.strip() for line in sample for cell in line.split("\t")}
    if any(
        cell.strip() not in literal and re.search('["\t\n]', cell) for row in rows for cell in row
    ):
        return True
    return 2 * sum(bool(_QUOTED_CELL.search(line)) for line in sample) >= len(sample)
