"""From words to rows of a model's character table and word table."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyseme.text.batch import BEGIN, END, MARKERS

_QUOTED = {marker: f"\udfff{marker}" for marker in (BEGIN, END)}  # no text has a lone surrogate


def quote_markers(words: list[str], markers: tuple[str, ...]) -> list[str]:
    """For a model with `markers` of its own, `<S>` in a text is a word like any other. This keeps
    it apart from the `BEGIN` that is put around the text."""
    return words if markers == MARKERS else [_QUOTED.get(word, word) for word in words]


class Spellings(NamedTuple):
    characters: NDArray[np.int32]  # (n_words, max_characters): begin, the word, end, padding
    lengths: NDArray[np.int32]  # (n_words,) where the padding starts
    word_ids: NDArray[np.int32]  # (n_words,) or, for a model with no word table, (0,)


class Speller:
    """Spells words as a model was trained to read them.

    The character table has a row for each of the 256 bytes of UTF-8, or else for each code point
    of `alphabet`. Then come: begin and end of sentence, begin and end of word, padding and, with an
    alphabet, unknown. `max_characters` is 0 for a model that reads no characters.
    `markers` and `longest_word` are those of the model's config. With `lowercases_words`, the
    word table is looked up in lower case, and only the characters show a word's capitals.
    """

    def __init__(
        self,
        max_characters: int,
        *,
        alphabet: Sequence[str] = (),
        words: Sequence[str] = (),
        markers: tuple[str, ...] = MARKERS,
        longest_word: int | None = None,
        lowercases_words: bool = False,
    ) -> None:
        begin, end, self._unknown_word = markers
        self._own_forms = {BEGIN: begin, END: end} | {new: old for old, new in _QUOTED.items()}
        self._longest_word = longest_word or (max_characters - 2 if alphabet else None)
        self._max_characters, self._lowercases_words = max_characters, lowercases_words
        self._letter_ids = {letter: row for row, letter in enumerate(alphabet)}
        self._word_ids = {word: row for row, word in enumerate(words)}
        first = len(alphabet) or 256
        self._markers = {begin: [first], end: [first + 1]}
        self._begin_word, self._end_word, self.padding, self._unknown = range(first + 2, first + 6)

    def __call__(self, words: Sequence[str]) -> Spellings:
        words = [self._own_forms.get(word, word) for word in words]
        return Spellings(*self._spell(words), self._look_up(words))

    def _spell(self, words: Sequence[str]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        characters = np.full((len(words), self._max_characters), self.padding, dtype=np.int32)
        if not self._max_characters:
            return characters, np.zeros(len(words), dtype=np.int32)
        spelt = list(map(self._letters, words))
        ends = 1 + np.fromiter(map(len, spelt), dtype=np.int32)
        is_letter = np.arange(1, self._max_characters) < ends[:, None]
        characters[:, 0] = self._begin_word
        characters[:, 1:][is_letter] = np.fromiter(chain.from_iterable(spelt), dtype=np.int32)
        characters[np.arange(len(words)), ends] = self._end_word
        return characters, ends + 1

    def _letters(self, word: str) -> Sequence[int]:
        room = self._max_characters - 2
        if word in self._markers:
            return self._markers[word]
        if self._letter_ids:
            return [self._letter_ids.get(letter, self._unknown) for letter in word[:room]]
        # As in bilm-tf, a lone surrogate is dropped and the cut may fall inside a character.
        return word.encode("utf-8", "ignore")[:room]

    def _look_up(self, words: Sequence[str]) -> NDArray[np.int32]:
        if not self._word_ids:
            return np.zeros(0, dtype=np.int32)
        if self._lowercases_words:
            words = [word if word in self._markers else word.lower() for word in words]
        if room := self._longest_word:
            words = [word if word in self._markers else word[:room] for word in words]
        unknown = self._word_ids[self._unknown_word]
        return np.array([self._word_ids.get(word, unknown) for word in words], dtype=np.int32)
