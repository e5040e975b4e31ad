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
_FEW_PERIODS, _MOST_PERIODS, _ROWS_A_PERIOD = 13, 31, 20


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
        entries = [(*key, count) for key, count in self._counts.items()]
        table = pd.DataFrame(entries, columns=["day", "label", "n_rows"])
        if table.empty or (is_day_first := self._is_day_first(set(table.day))) is None:
            return None
        # A spreadsheet often converts only some of a column's dates, and those start with the year.
        days = pd.to_datetime(table.day, format="mixed", dayfirst=is_day_first, errors="coerce")
        in_order = pd.to_datetime(table.day, format="mixed", errors="coerce")
        days = days.mask(table.day.str.match(r"\d{4}"), in_order)
        if days.nunique() < 2:
            return None
        most = min(max(self._counts.total() / _ROWS_A_PERIOD, _FEW_PERIODS), _MOST_PERIODS)
        periods = {name: days.dt.to_period(code) for name, code in _PERIODS.items()}
        name = next((n for n, p in periods.items() if (p.max() - p.min()).n < most), "year")
        starts = periods[name].dt.start_time.rename("start")
        return name, table.groupby([starts, "label"]).n_rows.sum().unstack(fill_value=0)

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
