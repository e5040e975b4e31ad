"""Sentence splitting."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise

from sentencex import get_sentence_boundaries

from polyseme.text.token import Token

_SURROGATE = re.compile("[\ud800-\udfff]")
# sentencex takes quadratic time, so a long text is given to it a window at a time. A boundary near
# a window's end is not trusted, since it may lie in a quotation that closes beyond the window.
_WINDOW = 8000
_TRUSTED = 6000


def split_sentences(text: str, tokens: list[Token], *, language: str = "en") -> list[list[Token]]:
    """Divide a text's tokens into sentences. No token is lost, and offsets stay as they were."""
    starts = [token.start for token in tokens]
    boundaries = _boundaries(_SURROGATE.sub("\ufffd", text), language)
    cuts = {bisect_left(starts, boundary) for boundary in boundaries}
    return [tokens[a:b] for a, b in pairwise(sorted({0, len(tokens), *cuts}))]


def _boundaries(text: str, language: str) -> Iterator[int]:
    start = 0
    while True:
        window = text[start : start + _WINDOW]
        is_last = start + _WINDOW >= len(text)
        found = (sentence["start_index"] for sentence in get_sentence_boundaries(language, window))
        trusted = [at for at in found if at > 0 and (is_last or at <= _TRUSTED)]
        yield from (start + at for at in trusted)
        if is_last:
            return
        start += max(trusted, default=_TRUSTED)
