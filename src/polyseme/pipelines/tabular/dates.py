"""Finding a column of dates, and counting labels by period."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import pandas as pd

from polyseme.data.tables.chunks import Chunk
from polyseme.errors.warnings import warn

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(?i)(?:[a-z]+day,? |[a-z]{3}, )?("
    r"[12]\d{3}[-/.]\d\d?[-/.]\d\d?"
    r"|(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark)(?:[12]\d)?\d\d"
    rf"|\d\d?[ -]{_MONTH}[ -](?:[12]\d)?\d\d"
    rf"|{_MONTH} \d\d?,? [12]\d{{3}}"
    r")(?:(?:,? |T)\d\d?:\d\d.{0,25})?"
)
_PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
_MOST_PERIODS = 31


def find_date_column(chunk: Chunk, columns: Iterable[int]) -> int | None:
    """Of these columns, the one with most dates, if over half of the rows have one."""
    counts = {
        at: sum(bool(_DATE.fullmatch(cell)) for cell in chunk.texts(at)[:200]) for at in columns
    }
    best = max(counts, key=counts.__getitem__, default=None)
    return best if best is not None and 2 * counts[best] > min(len(chunk), 200) else None


class Trend:
    """Counts the rows of each label on each day."""

    def __init__(self, column: str) -> None:
        self.column = column
        self._counts: Counter[tuple[str, str]] = Counter()

    def add(self, cells: Sequence[str], labels: Sequence[str]) -> None:
        pairs = zip(map(_DATE.fullmatch, cells), labels, strict=True)
        self._counts.update((date[1], label) for date, label in pairs if date and label)

    def by_period(self) -> tuple[str, pd.DataFrame] | None:
        """The kind of period, and a row for each one's first day with a column for each label."""
        table = pd.DataFrame([(*key, count) for key, count in self._counts.items()])
        if table.empty or (is_day_first := self._is_day_first(set(table[0]))) is None:
            return None
        days = pd.to_datetime(table[0], format="mixed", dayfirst=is_day_first, errors="coerce")
        if days.nunique() < 2:
            return None
        for name, code in _PERIODS.items():  # noqa: B007
            if (days.max().to_period(code) - days.min().to_period(code)).n < _MOST_PERIODS:
                break
        starts = days.dt.to_period(code).dt.start_time
        return name, table.groupby([starts, table[1]])[2].sum().unstack(fill_value=0)

    def _is_day_first(self, days: Iterable[str]) -> bool | None:
        numeric = [date for date in map(_DATE.fullmatch, days) if date and date["mark"]]
        if any(int(date["first"]) > 12 or date["mark"] == "." for date in numeric):
            return True
        if not numeric or any(int(date["second"]) > 12 for date in numeric):
            return False
        warn(
            f"The report has no trend, since {min(date[0] for date in numeric)} in column "
            f"{self.column!r} may have its day or its month first. Write dates as 2024-12-31."
        )
        return None
