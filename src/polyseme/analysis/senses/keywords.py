"""A few words that tell each group of uses from the others."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from polyseme.analysis.senses.clustering import Codes
from polyseme.analysis.senses.features import TokenSpan

_N_KEYWORDS = 5
_NEAR = 2  # tokens on each side, which count twice


def find_keywords(spans: Sequence[TokenSpan], codes: Codes) -> list[list[str]]:
    """For each group, words that are in many of its sentences and in few of the others."""
    groups: list[dict[tuple[str, ...], TokenSpan]] = [{} for _ in range(codes.max() + 1)]
    for span, code in zip(spans, codes.tolist(), strict=True):
        groups[code].setdefault(tuple(span.tokens), span)  # a sentence counts once
    counts = [_count(group.values(), reach=None) for group in groups]
    everywhere, n_all = sum(counts, Counter()), sum(map(len, groups))
    keywords = []
    for group, inside in zip(groups, counts, strict=True):
        near, n_outside = _count(group.values(), reach=_NEAR), n_all - len(group)
        weights = {}
        for word, count in inside.items():
            odds = count / len(group) * (n_outside + 2) / (everywhere[word] - count + 1)
            if count > 1 and (odds > 1 or not n_outside):
                weights[word] = (count + near[word]) * (math.log(odds) if n_outside else 1)
        keywords.append(sorted(weights, key=weights.__getitem__, reverse=True)[:_N_KEYWORDS])
    return keywords


def _count(spans: Iterable[TokenSpan], *, reach: int | None) -> Counter[str]:
    """In how many of the sentences each content word is, within reach of the use."""
    counts: Counter[str] = Counter()
    for tokens, start, stop in spans:
        own = {token.lower() for token in tokens[start:stop]}
        around = tokens if reach is None else tokens[max(start - reach, 0) : stop + reach]
        words = dict.fromkeys(token.lower() for token in around if token.isalpha())
        counts.update(word for word in words if word not in own and word not in ENGLISH_STOP_WORDS)
    return counts
