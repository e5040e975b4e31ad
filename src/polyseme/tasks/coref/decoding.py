"""The spelling features of candidate mentions, and the clusters that their links make."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyseme.data.annotations.coreference import Mention


class Links(NamedTuple):
    """A document's candidate mentions, in the text's order."""

    mentions: list[Mention]
    logits: list[float]  # of being a mention
    antecedents: dict[int, int]  # for those that have one, by index


def spelling_features(mentions: Sequence[Mention], words: Sequence[str]) -> NDArray[np.int64]:
    """(5, n_mentions): codes of each one's text, last word and first word; the last mention before
    it with that text, or itself; and how many quotation marks come before it."""
    words = [word.lower() for word in words]
    quotes = list(accumulate((word == '"' for word in words), initial=0))
    codes, latest, found = dict[str, int](), dict[str, int](), []
    for at, (start, stop) in enumerate(mentions):
        text = " ".join(words[start:stop])
        own = (codes.setdefault(key, len(codes)) for key in (text, words[stop - 1], words[start]))
        found.append([*own, latest.get(text, at), quotes[start]])
        latest[text] = at
    return np.array(found, dtype=np.int64).T


def find_clusters(links: Links, *, singletons: bool) -> list[list[Mention]]:
    mentions, logits, antecedents = links
    roots = list(range(len(mentions)))
    for span, antecedent in sorted(antecedents.items()):
        roots[span] = roots[antecedent]
    chosen = {at for span in antecedents for at in (span, roots[span])}
    chosen |= {span for span, logit in enumerate(logits) if singletons and logit > 0}
    clusters: dict[int, list[Mention]] = {}
    for span in _uncrossed(sorted(chosen, key=lambda span: -logits[span]), mentions):
        clusters.setdefault(roots[span], []).append(mentions[span])
    return [own for own in clusters.values() if singletons or len(own) > 1]


def _uncrossed(spans: Sequence[int], mentions: Sequence[Mention]) -> list[int]:
    """In the text's order, without those that cross one earlier in the list: brackets must nest."""
    kept, covering = [], dict[int, list[Mention]]()
    for span in spans:
        start, stop = mentions[span]
        others = [*covering.get(start, ()), *covering.get(stop - 1, ())]
        if not any(a < start < b < stop or start < a < stop < b for a, b in others):
            kept.append(span)
            for token in range(start, stop):
                covering.setdefault(token, []).append((start, stop))
    return sorted(kept)
