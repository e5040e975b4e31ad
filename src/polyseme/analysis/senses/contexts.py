"""One use of a word: the sentence that is shown, and the tokens that are embedded."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from polyseme.analysis.senses.features import TokenSpan
from polyseme.analysis.senses.search import Match, MatchedSentence
from polyseme.report.explorer import Use
from polyseme.text import Token, split_sentences

Occurrence = tuple[MatchedSentence, Match]

_REACH = 100  # tokens that are read on each side, where a sentence runs on


class UseInContext(NamedTuple):
    use: Use
    span: TokenSpan


def occurrences(passages: Iterable[MatchedSentence]) -> Iterator[Occurrence]:
    """Where matches overlap, only the first and longest counts."""
    for found in passages:
        end = 0
        for match in sorted(found.matches, key=lambda match: (match.start, -match.stop)):
            if match.start >= end:
                end = match.stop
                yield found, match


def in_context(occurrence: Occurrence, split_language: str | None) -> UseInContext:
    """Splitting is slow, and more so in a long text, so only what is within reach is split."""
    ((tokens, offsets, line, *_), text, _, _, file), (_, start, stop) = occurrence
    reach = max(start - _REACH, 0), min(stop + _REACH, len(tokens))
    first, last = reach
    if text is None or offsets is None:
        before = "".join(f"{token} " for token in tokens[first:start])
        word, after = " ".join(tokens[start:stop]), "".join(f" {t}" for t in tokens[stop:last])
    else:
        if split_language:
            cuts = [first + cut for cut in _cuts(text, offsets[first:last], split_language)]
            first, last = max(c for c in cuts if c <= start), min(c for c in cuts if c >= stop)
        ends = offsets[first][0], offsets[start][0], offsets[stop - 1][1], offsets[last - 1][1]
        before, word, after = (text[a:b] for a, b in pairwise(ends))
    before, after = (
        "… " * (first == reach[0] > 0) + before,
        after + " …" * (last == reach[1] < len(tokens)),
    )
    return UseInContext(
        Use(before, word, after, line, start, file),
        TokenSpan(tokens[first:last], start - first, stop - first),
    )


def _cuts(text: str, offsets: list[tuple[int, int]], language: str) -> list[int]:
    """The tokens at which sentences start, and then the number of tokens."""
    base = offsets[0][0]
    tokens = [Token("", start - base, end - base) for start, end in offsets]
    sentences = split_sentences(text[base : offsets[-1][1]], tokens, language=language)
    return list(accumulate(map(len, sentences), initial=0))
