"""The words that a softmax predicts, and how often a corpus has each."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from polyseme.pretrain.corpus import Corpus
from polyseme.text import BEGIN, END, UNKNOWN

_MARKERS = (BEGIN, END, UNKNOWN)


def commonest_words(corpus: Corpus, size: int) -> tuple[str, ...]:
    """The markers and then words by falling frequency, as bilm-tf orders them; `size` at most."""
    words = (word for word in corpus.common_words if word not in _MARKERS)
    return (*_MARKERS, *islice(words, size - len(_MARKERS)))


def commonest_lowercase_words(corpus: Corpus, size: int) -> list[str]:
    counts: Counter[str] = Counter()
    for word in corpus.common_words:
        counts[word.lower()] += corpus.counts[word]
    return [word for word, _ in counts.most_common(size)]


class Vocabulary:
    def __init__(self, words: Sequence[str], corpus: Corpus) -> None:
        self.words = words
        self._ids = {word: row for row, word in enumerate(words)}
        self.unknown = self._ids[UNKNOWN]
        # How often each is a target, on average over the two directions.
        self.counts = np.array([corpus.counts.get(word, 0) for word in words], dtype=np.float64)
        self.unknown_share = 1 - float(self.counts.sum()) / corpus.n_tokens
        self.counts[self.unknown] += corpus.n_tokens - self.counts.sum()
        self.counts[self.ids([BEGIN, END])] += corpus.n_sentences / 2

    def ids(self, words: Iterable[str]) -> NDArray[np.int64]:
        return np.array([self._ids.get(word, self.unknown) for word in words], dtype=np.int64)

    def log_frequencies(self) -> NDArray[np.float32]:
        smoothed = self.counts + 1
        return np.asarray(np.log(smoothed / smoothed.sum()), dtype=np.float32)
