"""The biLM as a language model: how likely each word is, and what else could stand there."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, chain

import numpy as np

from polyseme.arrays import Floats
from polyseme.embedder.batching import Batcher, Words
from polyseme.embedder.layers import LayerChoice
from polyseme.engine import Softmax
from polyseme.errors import UsageError
from polyseme.text import BEGIN, END


@dataclass(frozen=True, kw_only=True)
class Perplexity:
    """Unknown words and each sentence's closing marker count as predictions, as in bilm-tf."""

    perplexity: float  # the geometric mean of the next two
    forward: float
    backward: float
    n_sentences: int
    n_tokens: int
    unknown_share: float  # of the tokens
    vocabulary_size: int


class WordScorer:
    def __init__(self, batcher: Batcher, softmax: Softmax, n_layers: int) -> None:
        self._batcher, self._softmax = batcher, softmax
        self._top = LayerChoice("top", n_layers)

    def score(self, sentences: Iterable[Words]) -> Iterator[tuple[Words, Floats]]:
        for window, contexts in self._contexts(sentences):
            forward = chain.from_iterable((*words, END) for words in window)
            backward = chain.from_iterable((*reversed(words), BEGIN) for words in window)
            joined = np.concatenate(contexts, axis=1).reshape(-1, contexts[0].shape[2])
            found = self._softmax.log_probabilities(joined, [*forward, *backward])
            ends = list(accumulate(len(words) + 1 for words in window))
            yield from zip(window, np.split(found.reshape(2, -1), ends[:-1], axis=1), strict=True)

    def perplexity(self, sentences: Iterable[Words]) -> Perplexity:
        totals, n_sentences, n_tokens, n_known = np.zeros(2), 0, 0, 0
        for words, found in self.score(filter(None, sentences)):
            totals += found.sum(axis=1, dtype=np.float64)
            n_sentences += 1
            n_tokens += len(words)
            n_known += sum(map(self._softmax.knows, words))
        if not n_sentences:
            raise UsageError("Perplexity needs at least one sentence that has tokens.")
        with np.errstate(over="ignore"):
            forward, backward = np.exp(-totals / (n_tokens + n_sentences)).tolist()
        return Perplexity(
            perplexity=math.sqrt(forward * backward),
            forward=forward,
            backward=backward,
            n_sentences=n_sentences,
            n_tokens=n_tokens,
            unknown_share=1 - n_known / n_tokens,
            vocabulary_size=len(self._softmax.vocabulary),
        )

    def suggest(
        self, sentences: Iterable[Words], top: int
    ) -> Iterator[list[list[tuple[str, float]]]]:
        for _, contexts in self._contexts(sentences):
            for forward, backward in contexts:
                yield list(self._softmax.likeliest(forward[:-1], backward[:-1][::-1], top))

    def _contexts(self, sentences: Iterable[Words]) -> Iterator[tuple[list[Words], list[Floats]]]:
        """(2, n_tokens + 1, projection_dim) for each sentence: the top outputs in the order of
        reading, from the opening marker on."""
        opening = self._batcher.opening[-1].reshape(2, 1, -1)
        half = opening.shape[2]
        for window in self._batcher.windows(sentences, self._top, None):
            yield (
                window,
                [
                    np.concatenate([opening, [top[:, :half], top[::-1, half:]]], axis=1)
                    for top in self._batcher.embed(window, self._top, None)
                ],
            )
