"""Where a long text is divided, and which tokens a span of its characters has."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from operator import itemgetter

from polyseme.metrics.spans import Span
from polyseme.tasks.common.example import Text
from polyseme.text import Token
from polyseme.text.sentences import split_sentences

_SENTENCE_ENDS = frozenset(".!?\u3002\uff01\uff1f\u0964")


def cuts_within(words: Sequence[str], longest: int) -> list[int]:
    """Cuts from 0 to the end, each after the last full stop within `longest` tokens, if any."""
    cuts = [0]
    while (limit := cuts[-1] + longest) < len(words):
        ends = (at for at in range(limit, cuts[-1], -1) if words[at - 1] in _SENTENCE_ENDS)
        cuts.append(next(ends, limit))
    return [*cuts, len(words)] if words else cuts


def sentence_cuts(text: Text) -> list[int]:
    """A line break alone doesn't end a sentence, since prose is often wrapped."""
    tokens = [Token(word, *span) for word, span in zip(text.words, text.offsets, strict=True)]
    return [0, *accumulate(map(len, split_sentences(text.source, tokens)))]


def split_long(cuts: Sequence[int], words: Sequence[str], longest: int) -> list[int]:
    """Add cuts, so that no part has more than `longest` tokens."""
    parts = ((start, cuts_within(words[start:stop], longest)) for start, stop in pairwise(cuts))
    return [0, *(start + cut for start, own in parts for cut in own[1:])]


def merge_short(cuts: Sequence[int], longest: int) -> list[int]:
    """Drop cuts, joining neighbours while they have at most `longest` tokens together."""
    kept = [0]
    for start, stop in pairwise(cuts):
        if stop - kept[-1] > longest and start > kept[-1]:
            kept.append(start)
    return [*kept, *cuts[1:][-1:]]


def token_spans(spans: Iterable[Span], text: Text) -> list[Span]:
    """The tokens that each span of characters touches. One that two touch goes to the first."""
    found: list[Span] = []
    for start, stop, label in spans:
        first, last = token_range(start, stop, text)
        if (first := max(first, found[-1].stop if found else 0)) < last:
            found.append(Span(first, last, label))
    return found


def token_range(start: int, stop: int, text: Text) -> tuple[int, int]:
    return (
        bisect_right(text.offsets, start, key=itemgetter(1)),
        bisect_left(text.offsets, stop, key=itemgetter(0)),
    )
