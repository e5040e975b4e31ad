"""A biLM's full softmax, in NumPy."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from polyseme.arrays import Floats
from polyseme.checkpoint import Checkpoint
from polyseme.text import BEGIN, END, UNKNOWN

# A tile of logits that stays in the cache while it is reduced.
_TILE_CONTEXTS = 256
_TILE_WORDS = 1024
_MOST_LOGITS = 1 << 22


class Softmax:
    """A context is one direction's top output: (projection_dim,)."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.vocabulary = checkpoint.vocabulary
        self._weight, self._bias = checkpoint.linear("softmax")
        self._prior = checkpoint.tensors["softmax.prior"]

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {word: row for row, word in enumerate(self.vocabulary)}

    def knows(self, word: str) -> bool:
        return word in self._ids and word != UNKNOWN

    def log_probabilities(self, contexts: Floats, words: Sequence[str]) -> Floats:
        """Of each word in its context. A word outside the vocabulary counts as `<UNK>`."""
        unknown = self._ids[UNKNOWN]
        ids = [self._ids.get(word, unknown) for word in words]
        logits = np.einsum("ij,ij->i", contexts, self._weight[ids], dtype=np.float64)
        found = logits + self._bias[ids] - self._log_partitions(contexts)
        return np.asarray(found.clip(max=0), dtype=np.float32)  # above 0 only by rounding

    def _log_partitions(self, contexts: Floats) -> Floats:
        totals = np.full(len(contexts), -np.inf)
        for start in range(0, len(contexts), _TILE_CONTEXTS):
            rows = slice(start, start + _TILE_CONTEXTS)
            for first in range(0, len(self._bias), _TILE_WORDS):
                words = slice(first, first + _TILE_WORDS)
                logits = contexts[rows] @ self._weight[words].T
                logits += self._bias[words]
                peaks = logits.max(axis=1)
                logits -= peaks[:, None]
                sums = np.exp(logits, out=logits).sum(axis=1)
                totals[rows] = np.logaddexp(totals[rows], peaks + np.log(sums, dtype=np.float64))
        return totals.astype(np.float32)

    def likeliest(
        self, forward: Floats, backward: Floats, top: int
    ) -> Iterator[list[tuple[str, float]]]:
        """The best words between each pair of contexts, with their probabilities.

        If the two sides are independent given the word, Bayes's rule makes its probability
        proportional to P(word | left) P(word | right) / P(word).
        """
        offsets = 2 * self._bias - self._prior
        markers = [self._ids[word] for word in (BEGIN, END, UNKNOWN)]
        offsets[markers] = -np.inf
        top = min(top, len(offsets) - len(markers))
        n_rows = max(_MOST_LOGITS // len(offsets), 1)
        for start in range(0, len(forward), n_rows):
            rows = slice(start, start + n_rows)
            for logits in (forward[rows] + backward[rows]) @ self._weight.T + offsets:
                yield [(self.vocabulary[row], share) for row, share in _best(logits, top)]


def best_rows(logits: NDArray[np.float32], top: int) -> NDArray[np.intp]:
    """Highest first, and equals in the vocabulary's order."""
    best = np.argpartition(logits, -top)[-top:]
    return best[np.lexsort((best, -logits[best]))]


def _best(logits: NDArray[np.float32], top: int) -> Iterator[tuple[int, float]]:
    if top:
        best = best_rows(logits, top)
        odds = np.exp(logits - logits[best[0]])
        yield from zip(best.tolist(), (odds[best] / odds.sum()).tolist(), strict=True)
