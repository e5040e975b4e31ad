"""Sentence splitting."""

import re
from bisect import bisect_left
from itertools import pairwise

from sentencex import get_sentence_boundaries

from polyseme.text.token import Token

_SURROGATE = re.compile("[\ud800-\udfff]")


def split_sentences(text: str, tokens: list[Token], *, language: str = "en") -> list[list[Token]]:
    """Divide a text's tokens into sentences. No token is lost, and offsets stay as they were."""
    boundaries = get_sentence_boundaries(language, _SURROGATE.sub("\ufffd", text))
    starts = [token.start for token in tokens]
    cuts = {bisect_left(starts, boundary["start_index"]) for boundary in boundaries}
    return [tokens[a:b] for a, b in pairwise(sorted({0, len(tokens), *cuts}))]
