"""Changes of case and typing errors, which the student reads and the teachers don't."""

import numpy as np

from polyseme.pretrain.corpus import Words

_LOWER_CASE, _CAPITALS, _MISTYPED = 0.08, 0.03, 0.12  # shares of the sentences
_TYPO_RATE = 0.2  # of the longer words of a mistyped sentence


def add_noise(words: Words, rng: np.random.Generator) -> Words:
    case, typing = rng.random(2)
    if typing < _MISTYPED:
        words = [
            _mistype(word, rng)
            if len(word) > 3 and word.isalpha() and chance < _TYPO_RATE
            else word
            for word, chance in zip(words, rng.random(len(words)), strict=True)
        ]
    if case < _LOWER_CASE + _CAPITALS:
        return list(map(str.lower if case < _LOWER_CASE else str.upper, words))
    return words


def _mistype(word: str, rng: np.random.Generator) -> str:
    """Drop, double, swap or replace a letter after the first."""
    at, kind, other = rng.integers([1, 0, 1], [len(word) - 1, 4, len(word)]).tolist()
    first, second = word[at], word[at + 1]
    pairs = second, first + first + second, second + first, word[other] + second
    return word[:at] + pairs[kind] + word[at + 2 :]
