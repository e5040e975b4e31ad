"""The words and characters that a task model has vectors of its own for."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Self

from polyseme.text.privacy import is_private

UNKNOWN = 0  # and padding; known words and characters count from 1

_MOST_WORDS = 50_000
_DIGITS = re.compile(r"\d")


def word_key(word: str) -> str:
    """Saved models depend on this rule."""
    return _DIGITS.sub("0", unicodedata.normalize("NFKC", word).lower())


def is_storable(key: str) -> bool:
    """Whether it holds no address. A key's digits are all zeros, so it shows no number."""
    return not is_private(key.replace("0", "x"))


@dataclass(frozen=True)
class TaskVocabulary:
    words: Sequence[str]  # as keys: first the learnt ones, then those that only a file gave
    n_learnt: int
    n_common: int  # the learnt words after these get more dropout; new models have none
    characters: str

    @classmethod
    def of(cls, rows: Iterable[Collection[str]]) -> Self:
        """From the words of each row, keeping nothing that could give a row away.

        People share models. So addresses and the words of only one row are left out, and the rest
        are sorted. The model learns its vector for unknown words from those that are left out.
        """
        keys, letters = Counter[str](), Counter[str]()
        for words in map(set, rows):
            keys.update(set(map(word_key, words)))
            letters.update(set(chain.from_iterable(words)))  # in Chinese, these are the words
        common = (key for key, count in keys.most_common() if count > 1 and is_storable(key))
        kept = sorted(islice(common, _MOST_WORDS))
        characters = sorted(letter for letter, count in letters.items() if count > 1)
        return cls(kept, len(kept), len(kept), "".join(characters))

    @classmethod
    def of_first_format(cls, sentences: Iterable[Sequence[str]]) -> Self:
        """Every word, in the order that the checkpoints of release 0.1 depend on."""
        words = list(chain.from_iterable(sentences))
        kept = Counter(map(word_key, words)).most_common(_MOST_WORDS)
        letters = Counter(letter for word in words for letter in dict.fromkeys(word))
        characters = "".join(letter for letter, count in letters.items() if count > 1)
        return cls([key for key, _ in kept], len(kept), sum(n > 1 for _, n in kept), characters)

    @cached_property
    def word_ids(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words, start=1)}

    @cached_property
    def character_ids(self) -> dict[str, int]:
        return {letter: number for number, letter in enumerate(self.characters, start=1)}
