"""What a comparison of periods found, as a page and as text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyseme.report.explorer import SenseGroup, Use
from polyseme.report.page import render_page
from polyseme.report.style import PALETTE
from polyseme.report.table import format_table
from polyseme.wording import counted, printable, shortened

Trend = Literal["new", "lost", "steady", "rising", "falling", "varying"]

_LEVEL = 0.05
_N_EXPLAINED = 3  # in a terminal
_KINDS = {
    "meaning": "Its meaning or its subject matter differs",
    "name": "Most of the difference is a recurring name",
    "capitals": "Most of the difference is in capitals",
    "part of speech": "Most of the difference is in its part of speech",
    "": "The difference could be chance",
}


class WordChange(NamedTuple):
    word: str
    score: float
    low: float
    high: float
    p_value: float  # corrected for the number of words
    counts: list[int]  # in each period
    step: list[int]  # the two periods between which it changes most

    @property
    def is_significant(self) -> bool:
        return self.p_value <= _LEVEL


class PeriodGroup(NamedTuple):
    keywords: list[str]
    trend: Trend
    shares: list[float | None]  # of each period's uses; None where the word is too rare
    rows: list[list[int]]  # its uses in each period, the most typical first


class WordDetails(NamedTuple):
    kind: str  # empty unless the change is significant
    detail: str
    uses: list[Use]
    groups: list[PeriodGroup]

    def typical(self, rows: Sequence[int]) -> list[Use]:
        return SenseGroup([], [self.uses[row] for row in rows])._typical()

    @property
    def verdict(self) -> str:
        return f"{_KINDS[self.kind]}{': ' * bool(self.detail)}{self.detail}."


@dataclass(frozen=True, kw_only=True)
class ChangeResults:
    periods: list[str]  # in order of time
    n_tokens: list[int]  # in each period
    skipped: list[str]  # listed words that are too rare to score
    _ranking: list[WordChange]
    _details: dict[str, WordDetails]  # of the first words

    def _facts(self) -> dict[str, str]:
        return {
            "Tokens": f"{sum(self.n_tokens):,}",
            "Words scored": f"{len(self._ranking):,}",
            f"With p ≤ {_LEVEL}": f"{sum(change.is_significant for change in self._ranking):,}",
            "Median score": _decimal(median(change.score for change in self._ranking)),
        }

    def _title(self) -> str:
        first, *between, last = self.periods
        return f"From {first} to {last}" + f", in {len(self.periods)} periods" * bool(between)


def as_page(found: ChangeResults, maps: Mapping[str, NDArray[np.float64]]) -> str:
    return render_page(
        title=found._title(),
        facts=found._facts(),
        template="change.html",
        found=found,
        maps={word: points.round(3).tolist() for word, points in maps.items()},
        colours=PALETTE,
        decimal=_decimal,
        probability=_probability,
        share=_share,
    )


def as_text(found: ChangeResults) -> str:
    has_two, n_words = len(found.periods) == 2, len(found._ranking)
    counts = found.periods if has_two else ["Uses", "Largest step"]
    rows = [["Word", "Kind", "Score", "Interval", "p", *counts]]
    for change in found._ranking[: len(found._details) or 20]:
        details = found._details.get(change.word)
        step = " to ".join(found.periods[at] for at in change.step)
        rows.append(
            [
                change.word,
                details.kind if details else "",
                _decimal(change.score),
                f"{_decimal(change.low)} to {_decimal(change.high)}",
                _probability(change.p_value),
                *(
                    map("{:,}".format, change.counts)
                    if has_two
                    else (f"{sum(change.counts):,}", step)
                ),
            ]
        )
    n_changed = sum(change.is_significant for change in found._ranking)
    caption = (
        f"{n_changed:,} of {counted(n_words, 'word')} changed (p <= {_LEVEL}). "
        f"The median score is {found._facts()['Median score']}."
    )
    lines = [printable(f"{found._title()}:"), caption, "", format_table(rows, n_left=2)]
    changed = [(word, details) for word, details in found._details.items() if details.kind]
    for word, details in changed[:_N_EXPLAINED]:
        lines += ["", printable(f"{word}: {details.verdict}")]
        for group in details.groups:
            example = details.typical(max(group.rows, key=len))[0]
            shares = " ".join(f"{_share(share):>4}" for share in group.shares)
            lines.append(printable(f"  {group.trend:8}{shares}  {', '.join(group.keywords)}"))
            lines.append(printable(f"          {_excerpt(example)}"))
    return "\n".join(map(str.rstrip, lines))


def _excerpt(use: Use) -> str:
    before = use.before if len(use.before) <= 40 else f"…{use.before[-39:]}"
    return shortened(f"{before}[{use.word}]{use.after}", 88)


def _decimal(value: float) -> str:
    return f"{value:z.3f}"


def _probability(p_value: float) -> str:
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def _share(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"
