"""The words and characters that a task model has vectors of its own for."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

UNKNOWN = 0  # and padding; known words and characters count from 1

_MOST_WORDS = 50_000
_DIGITS = re.compile(r"\d")


def word_key(word: str) -> str:
    """Saved models depend on this rule."""
    return _DIGITS.sub("0", unicodedata.normalize("NFKC", word).lower())


@dataclass(frozen=True)
class Vocabulary:
    words: Sequence[str]  # as keys: first the learnt ones, then those that only a file gave
    n_learnt: int
    n_common: int  # of the learnt words, those that training has more than once
    characters: str

    @classmethod
    def of(cls, sentences: Iterable[Sequence[str]]) -> Self:
        spellings = Counter(word for words in sentences for word in words)
        keys, letters = Counter[str](), Counter[str]()
        for word, count in spellings.items():
            keys[word_key(word)] += count
            letters.update(dict.fromkeys(word, count))
        kept = keys.most_common(_MOST_WORDS)
        n_common = sum(count > 1 for _, count in kept)
        characters = "".join(letter for letter, count in letters.items() if count > 1)
        return cls([word for word, _ in kept], len(kept), n_common, characters)

    @cached_property
    def word_ids(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words, start=1)}

    @cached_property
    def character_ids(self) -> dict[str, int]:
        return {letter: number for number, letter in enumerate(self.characters, start=1)}
