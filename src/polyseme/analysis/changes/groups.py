"""What changed in one word: its groups of uses, and their shares in each period."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import chi2_contingency

from polyseme.analysis.changes.periods import PeriodSentence
from polyseme.analysis.changes.sampling import WordSample
from polyseme.analysis.senses.clustering import find_groups, find_senses, typical_first
from polyseme.analysis.senses.contexts import UseInContext, in_context
from polyseme.analysis.senses.keywords import find_keywords
from polyseme.analysis.senses.search import Match, MatchedSentence
from polyseme.data.outputs import TokenizedSentence
from polyseme.report.change import PeriodGroup, Trend
from polyseme.text import Tokenizer

_STEADY_P = 0.05
_NEW_RATIO, _ABSENT = 5, 0.1  # a new group grows by this factor, from at most this share


def place_use(
    sentence: PeriodSentence, start: int, stop: int, tokenizer: Tokenizer
) -> UseInContext:
    """As the corpus spelt it, unless the sentence alone is split into other tokens."""
    tokens = tokenizer(sentence.text or "")
    offsets = [token[1:] for token in tokens] if len(tokens) == len(sentence.tokens) else None
    plain = TokenizedSentence(sentence.tokens, offsets, sentence.line, None)
    found = MatchedSentence(plain, sentence.text, 0, [], sentence.file)
    return in_context((found, Match("", start, stop)), None)


def describe_groups(
    sample: WordSample, places: list[UseInContext], n_periods: int, *, has_changed: bool
) -> list[PeriodGroup]:
    """A word that has changed is always divided, to show how."""
    codes = (find_groups if has_changed else find_senses)(sample.features)
    keywords = find_keywords([place.span for place in places], codes)
    totals = np.bincount(sample.periods, minlength=n_periods)
    groups = []
    for own, rows in zip(keywords, typical_first(sample.features, codes), strict=True):
        periods = sample.periods[rows]
        counts = np.bincount(periods, minlength=n_periods)
        pairs = zip(counts.tolist(), totals.tolist(), strict=True)
        groups.append(
            PeriodGroup(
                keywords=own,
                trend=find_trend(counts[totals > 0], totals[totals > 0]),
                shares=[count / total if total else None for count, total in pairs],
                rows=[np.array(rows)[periods == one].tolist() for one in range(n_periods)],
            )
        )
    return groups


def find_trend(counts: NDArray[np.intp], totals: NDArray[np.intp]) -> Trend:
    """From a group's uses in each period, and all the word's."""
    if (counts == totals).all() or chi2_contingency([counts, totals - counts]).pvalue > _STEADY_P:
        return "steady"
    shares = counts / totals
    first, last = shares[0], shares[-1]
    if 2 * abs(last - first) < np.ptp(shares):
        return "varying"
    if min(first, last) <= min(_ABSENT, max(first, last) / _NEW_RATIO):
        return "new" if last > first else "lost"
    return "rising" if last > first else "falling"
