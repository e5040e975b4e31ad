"""An interpolated trigram model with modified Kneser-Ney smoothing (Chen and Goodman 1998)."""

import numpy as np

Ids = np.ndarray


class _Order:
    """The n-grams of one length. A key is `context * n_words + word`."""

    def __init__(self, occurrences: Ids, n_words: int) -> None:
        self._n_words = n_words
        self.keys, counts = np.unique(occurrences, return_counts=True)
        n = np.maximum(np.bincount(counts.clip(max=5), minlength=5), 1)  # counts of counts
        y = n[1] / (n[1] + 2 * n[2])
        discounts = np.array([0, *(k - (k + 1) * y * n[k + 1] / n[k] for k in (1, 2, 3))])
        taken = discounts.clip(0, [0, 1, 2, 3])[counts.clip(max=3)]
        self._kept = counts - taken
        self._contexts, starts = np.unique(self.keys // n_words, return_index=True)
        self._totals, self._freed = (np.add.reduceat(part, starts) for part in (counts, taken))

    def interpolate(self, keys: Ids, lower: np.ndarray) -> np.ndarray:
        contexts = keys // self._n_words
        total = _look_up(self._contexts, self._totals, contexts)
        mass = _look_up(self.keys, self._kept, keys)
        mass += _look_up(self._contexts, self._freed, contexts) * lower
        return np.where(total > 0, mass / np.maximum(total, 1), lower)


def _look_up(keys: Ids, values: np.ndarray, wanted: Ids) -> np.ndarray:
    at = keys.searchsorted(wanted).clip(max=len(keys) - 1)
    return np.where(keys[at] == wanted, values[at], 0)


def _trigrams(stream: Ids, n_words: int, boundary: int) -> Ids:
    first = np.where(stream[:-1] == boundary, boundary, np.roll(stream, 1)[:-1])
    return (first.astype(np.int64) * n_words + stream[:-1]) * n_words + stream[1:]


def perplexity(train: Ids, test: Ids, *, n_words: int, boundary: int) -> float:
    """Each stream has `boundary` before and after every sentence, and that is predicted too."""
    trigrams = _Order(_trigrams(train, n_words, boundary), n_words)
    # A lower order counts the distinct words that came before.
    bigrams = _Order(trigrams.keys % n_words**2, n_words)
    unigrams = _Order(bigrams.keys % n_words, n_words)
    keys = _trigrams(test, n_words, boundary)
    chances = np.full(len(keys), 1 / n_words)
    for length, order in enumerate((unigrams, bigrams, trigrams), start=1):
        chances = order.interpolate(keys % n_words**length, chances)
    return float(np.exp(-np.log(chances).mean()))
