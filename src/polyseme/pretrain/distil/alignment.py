"""From our words to a text that a teacher reads, and from its pieces back to our words."""

from collections.abc import Sequence

import regex
import torch
from torch import Tensor

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\u3000-\u303f\uff00-\uffef]"
_JOINS_PREVIOUS = regex.compile(rf"(?i)[.,;:!?%)\]}}]+$|(?:n't|'(?:s|m|d|re|ve|ll))$|{_UNSPACED}")
_JOINS_NEXT = regex.compile(rf"^[(\[{{$]$|{_UNSPACED}$")

Span = tuple[int, int]


def join_words(words: Sequence[str]) -> tuple[str, list[Span]]:
    """The text as people would space it, which is what a teacher knows, and each word's span."""
    text, spans, previous = "", [], None
    for word in words:
        if previous and not (_JOINS_NEXT.search(previous) or _JOINS_PREVIOUS.match(word)):
            text += " "
        spans.append((len(text), len(text) + len(word)))
        text += word
        previous = word
    return text, spans


def piece_weights(words: Sequence[Sequence[Span]], pieces: Tensor) -> Tensor:
    """Weights that average, for each word, the pieces that overlap it.

    Args:
        words: each text's words.
        pieces: (n_texts, n_pieces, 2) offsets. Markers and padding have empty spans.

    Returns:
        (n_texts, most words, n_pieces). A word with no piece has a row of zeros.
    """
    spans = torch.zeros(len(words), max(map(len, words)), 2, dtype=pieces.dtype)
    for row, own in zip(spans, words, strict=True):
        row[: len(own)] = torch.tensor(own)
    starts = torch.maximum(spans[:, :, None, 0], pieces[:, None, :, 0])
    ends = torch.minimum(spans[:, :, None, 1], pieces[:, None, :, 1])
    overlaps = (starts < ends).float()
    return overlaps / overlaps.sum(dim=2, keepdim=True).clamp(min=1)
