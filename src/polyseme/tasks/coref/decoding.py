"""All of span ranking that needs no network: which spans are compared, and their clusters."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyseme.data.annotations.coreference import Mention
from polyseme.tasks.common.batches import Arrays, rounded_up
from polyseme.tasks.common.bilm import Words
from polyseme.tasks.common.task import NetworkRunner

BLOCK = 1024  # spans that are linked at once, to each other and to so many before them
N_SPAN_FEATURES = 7

_FEWEST_KEPT = 8  # spans of a segment, since a short one can be nearly all mentions


class Links(NamedTuple):
    """A document's candidate mentions, in the text's order."""

    mentions: list[Mention]
    logits: list[float]  # of being a mention
    antecedents: dict[int, int]  # for those that have one, by index


def count_kept(n_tokens: int, kept: float) -> int:
    """How many of a segment's spans survive pruning."""
    return min(max(math.ceil(kept * n_tokens), _FEWEST_KEPT), n_tokens * (n_tokens + 1) // 2)


def spare_columns(lengths: Sequence[int], kept: float) -> NDArray[np.bool_]:
    """(n_segments, n_columns): which of the best spans that a batch finds are only padding."""
    counts = np.array([count_kept(length, kept) for length in lengths])
    n_columns = min(rounded_up(int(counts.max())), max(lengths) ** 2)
    return np.asarray(np.arange(n_columns) >= counts[:, None])


def join_mentions(segments: Sequence[Words], ends: Sequence[Any]) -> list[Mention]:
    """From each segment's (n, 2) starts and stops to those in the whole text."""
    shifts = zip(ends, accumulate(map(len, segments), initial=0), strict=False)
    return [(a + shift, b + shift) for own, shift in shifts for a, b in own.tolist()]


def blocks(mentions: Sequence[Mention], segments: Sequence[Words]) -> Iterator[Arrays]:
    """For each block, the spans that it considers and, among those, the ones that it links.

    A span's features are its number, start and stop; codes of its text, last word and first word;
    and how many quotation marks come before it.
    """
    words = [word.lower() for word in chain(*segments)]
    quotes = list(accumulate((word == '"' for word in words), initial=0))
    codes, latest, rows, last_same = dict[str, int](), dict[str, int](), [], []
    for at, (start, stop) in enumerate(mentions):
        text = " ".join(words[start:stop])
        own = (codes.setdefault(key, len(codes)) for key in (text, words[stop - 1], words[start]))
        rows.append([at, start, stop, *own, quotes[start]])
        last_same.append(latest.get(text, at))
        latest[text] = at
    features = np.array(rows, dtype=np.int64)
    for start in range(0, len(mentions), BLOCK):
        stop, nearest = min(start + BLOCK, len(mentions)), max(start - BLOCK, 0)
        # A span that is spelt the same is considered however far back it is.
        far = sorted({at for at in last_same[start:stop] if at < nearest})
        yield {
            "span_features": features[[*far, *range(nearest, stop)]],
            "anaphors": np.arange(start, stop, dtype=np.int64) - nearest + len(far),
        }


def link(segments: Sequence[Words], proposed: Sequence[Any], runner: NetworkRunner) -> Links:
    """Choose each span's antecedent, given each segment's spans as ends, vectors and logits."""
    if not segments:
        return Links([], [], {})
    ends, *parts = zip(*proposed, strict=True)
    mentions, (vectors, logits) = join_mentions(segments, ends), map(np.concatenate, parts)
    antecedents = dict[int, int]()
    for given in blocks(mentions, segments):
        numbers = given["span_features"][:, 0]
        given |= {"span_vectors": vectors[numbers], "span_logits": logits[numbers]}
        found = runner.second_pass(given)
        scores, best = found["antecedent_scores"], found["antecedents"]
        chosen = np.take_along_axis(best, scores.argmax(axis=1)[:, None], axis=1)[:, 0]
        pairs = numbers[np.stack([given["anaphors"], chosen], axis=1)]
        antecedents.update(pairs[scores.max(axis=1) > 0].tolist())
    return Links(mentions, logits.tolist(), antecedents)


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
