"""How a delimited file is written: what separates its cells, and whether quotes enclose them."""

import csv
import re
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, NamedTuple

from polyseme.data.columns import has_name
from polyseme.data.options import ReadOptions
from polyseme.data.tables.header import LONGEST_PREAMBLE
from polyseme.data.tables.quotes import tabs_are_quoted
from polyseme.errors import UsageError
from polyseme.errors.arguments import argument
from polyseme.files.limits import LONGEST_TEXT

if TYPE_CHECKING:
    from _csv import Reader

NO_DELIMITER = "\0"  # never in text, so that a whole line is one cell

_DETECTOR_CHARACTERS = 50_000
# CleverCSV's time grows with the square of a word's length, which for a protein is minutes.
_LONG_WORD = re.compile(r"""([^\s,;|"']{30})[^\s,;|"']+""")


class Dialect(NamedTuple):
    delimiter: str
    quoting: bool

    def reader(self, lines: Iterable[str], *, strict: bool = False) -> "Reader":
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
    csv.field_size_limit(LONGEST_TEXT)  # the module has no limit but this global one
    delimiter, quoting, n_skipped = options.delimiter, options.quoting, options.skip_rows or 0
    if delimiter is None:
        candidates = _candidates(sample[: LONGEST_PREAMBLE + n_skipped], format, names)
        delimiter = _choose(sample[n_skipped:], candidates) if candidates[1:] else candidates[0]
    elif len(delimiter) != 1 or delimiter in '"\r\n':
        raise UsageError(f"{argument('delimiter')} must be one character; got {delimiter!r}.")
    if quoting is None:
        quoting = delimiter != "\t" or tabs_are_quoted(sample)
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
