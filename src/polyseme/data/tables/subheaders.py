"""Further header rows under the first: a survey's questions, a row of units, or tags."""

import re
from collections import Counter
from collections.abc import Sequence

from polyseme.data.tables.numbers import NUMBER
from polyseme.data.tables.table import MISSING, SAMPLE_CELLS, Row
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn

MOST_SUBHEADERS = 3
_FEWEST_ROWS = 5  # of data, to tell from them what a row of data looks like
_QUALTRICS = re.compile(r"""\{["']ImportId["']""")
_SURVEYMONKEY = frozenset(("Response", "Open-Ended Response"))
_UNIT = re.compile(r"\[.*\]|\(.*\)|#[a-z]\S*")  # the last is a tag of HXL's


def count_subheaders(below: Sequence[Row], name: str, *, n_above: int) -> int:
    """How many of the rows `below` a header belong to it. They are named in a warning.

    `n_above` rows lie above the header, and count in `skip_rows`.
    """
    if not below or below[0].is_empty:
        return 0
    rows = [row for row in below[: SAMPLE_CELLS // len(below[0].cells) + 10] if not row.is_empty]
    found, is_doubtful = 0, False
    for n_rows in range(min(MOST_SUBHEADERS, len(rows)), 0, -1):
        if any(map(_QUALTRICS.match, rows[n_rows - 1].cells)):
            found = n_rows
            break
        evidence = min(_evidence(row, rows[n_rows:]) for row in rows[:n_rows])
        if evidence >= 2:
            found = n_rows
            break
        is_doubtful = evidence == 1
    if found:
        what = "row" if found == 1 else f"{found} rows"
        warn(
            f"{name}:{rows[0].line}: skipping the {what} under the header, as more of the header. "
            f"If that is data, use {argument('skip_rows', 0)}."
        )
        return below.index(rows[found - 1]) + 1
    if is_doubtful:
        warn(
            f"{name}:{rows[0].line}: this row has text where the others have numbers. If it is a "
            f"second header, use {argument('skip_rows', n_above + 1)}."
        )
    return 0


def _evidence(row: Row, data: Sequence[Row]) -> int:
    """0 if the row could be data, 1 if one column says that it isn't, and 2 if that is certain."""
    own = [cell.strip() for cell in row.cells]
    marks = _SURVEYMONKEY.intersection(own)
    if marks and not own[0] and all(marks.isdisjoint(other.cells) for other in data):
        return 2
    if len(data) < _FEWEST_ROWS or any(map(NUMBER.fullmatch, own)):
        return 0
    n_over_numbers = n_over_categories = n_blanks = n_ticks = 0
    for at, cell in enumerate(own):
        column = Counter(other.cells[at].strip() for other in data if at < len(other.cells))
        filled = [value for value in column if value not in MISSING]
        is_question = cell.endswith("?") and not any("?" in value for value in filled)
        if cell in MISSING:
            n_blanks += len(filled) == len(column) > 0
        elif filled == [cell] and "" in column and not own[0]:
            n_ticks += 1  # a tick box's answer repeats its heading
        elif cell in column:
            return 0
        elif filled and all(map(NUMBER.fullmatch, filled)):
            n_over_numbers += 1 + bool(is_question or _UNIT.fullmatch(cell))
        elif filled and min(column[value] for value in filled) >= _FEWEST_ROWS:
            n_over_categories += 1 + is_question
    if n_over_numbers:
        return min(n_over_numbers + n_over_categories + n_blanks, 2)
    return 2 * (n_over_categories > 1 or (n_ticks > 1 and n_blanks > 0))
