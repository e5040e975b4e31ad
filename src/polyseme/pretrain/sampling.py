"""Which words stand in for the whole vocabulary in a step's softmax."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

_FLATTENING = 0.75  # the power of its count that a word's chance follows


class Sample(NamedTuple):
    words: NDArray[np.int64]  # distinct, in rising order
    log_chances: NDArray[np.float32]  # of being in such a sample: of `words`, then of the targets


class Sampler(Protocol):
    def draw(self, targets: NDArray[np.int64], rng: np.random.Generator) -> Sample: ...


class FrequencySampler:
    """Systematic sampling by the corpus's counts.

    Each word's chance is known exactly, and the commonest are in every sample. A sample as large as
    the vocabulary gives the full softmax.
    """

    def __init__(self, counts: NDArray[np.float64], size: int) -> None:
        self._size = min(size, len(counts))
        weights = (counts + 1) ** _FLATTENING
        # Chances in proportion to the weights, but at most 1, that add up to the size: with the k
        # heaviest words certain, the others share what is left.
        falling = np.sort(weights)[::-1]
        remaining = falling[::-1].cumsum()[::-1][: self._size]
        scale = ((self._size - np.arange(self._size)) / remaining).max()
        chances = np.minimum(weights * scale, 1)
        self._edges = chances.cumsum()
        self._log_chances = np.log(chances).astype(np.float32)

    def draw(self, targets: NDArray[np.int64], rng: np.random.Generator) -> Sample:
        points = rng.random() + np.arange(self._size)
        words = np.unique(self._edges[:-1].searchsorted(points, side="right"))
        return Sample(words, self._log_chances[np.concatenate([words, targets])])


class LogUniformSampler:
    """TensorFlow's: draws by Zipf's law until it has enough distinct words."""

    def __init__(self, n_words: int, size: int) -> None:
        self._n_words, self._size = n_words, min(size, n_words)

    def draw(self, targets: NDArray[np.int64], rng: np.random.Generator) -> Sample:
        if self._size == self._n_words:
            return Sample(np.arange(self._size), np.zeros(self._size + len(targets), np.float32))
        span = np.log1p(self._n_words)
        draws = words = first_seen = np.zeros(0, dtype=np.int64)
        while len(words) < self._size:
            more = np.expm1(rng.random(len(draws) + self._size) * span).astype(np.int64)
            draws = np.concatenate([draws, np.minimum(more, self._n_words - 1)])
            words, first_seen = np.unique(draws, return_index=True)
        n_draws = np.sort(first_seen)[self._size - 1] + 1
        words = words[first_seen < n_draws]
        each_time = np.log1p(1 / (np.concatenate([words, targets]) + 1)) / span
        return Sample(words, np.log(-np.expm1(n_draws * np.log1p(-each_time))).astype(np.float32))
