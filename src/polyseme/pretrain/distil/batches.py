"""Batches of whole sentences, each a function of its number alone.

A teacher costs more than its student, so each batch is labelled once and read `N_READINGS` times,
over a hundred steps apart. Only the batches between a first and a last reading are in memory.
"""

import math
from functools import lru_cache
from itertools import chain

import numpy as np

from polyseme.pretrain.corpus import Corpus, Words

N_READINGS = 3
_GAP_TOKENS = 120_000  # new tokens between one reading of a batch and the next
_WINDOW_BLOCKS = 16
_GROUP_TOKENS = 600  # sentences of like length are kept together, so that teachers pad little
_LONGEST_SENTENCE = 128  # a longer one is read in parts
_TOKENS_PER_LONE_WORD = 40
_LONE_WORDS = 100_000  # the commonest, of which any is as likely to be drawn


class SentenceBatches:
    def __init__(self, corpus: Corpus, *, batch_tokens: int, seed: int) -> None:
        self._corpus, self._seed = corpus, seed
        self.batch_tokens = min(batch_tokens, corpus.n_tokens)
        order = np.random.default_rng([seed, 4]).permutation(len(corpus.block_sizes))
        self._windows = np.array_split(order, math.ceil(len(order) / _WINDOW_BLOCKS))
        sizes = [sum(corpus.block_sizes[block][0] for block in blocks) for blocks in self._windows]
        self._edges = np.cumsum([0, *(max(size // self.batch_tokens, 1) for size in sizes)])
        self.n_batches = int(self._edges[-1])
        self.gap = max(_GAP_TOKENS // self.batch_tokens, 1)
        self._common_words = corpus.common_words[:_LONE_WORDS] or [*corpus.counts]
        self._window = lru_cache(maxsize=N_READINGS + 1)(self._load)

    def number_at(self, step: int) -> int:
        """Which batch a step reads, counting on through the epochs."""
        newest, reading = divmod(step, N_READINGS)
        return max(newest - reading * self.gap, newest * (N_READINGS - reading) // N_READINGS)

    def sentences(self, number: int) -> list[Words]:
        """A batch's sentences, and then some lone words, which teach rare words and queries."""
        number %= self.n_batches
        index = int(self._edges.searchsorted(number, side="right")) - 1
        rng = np.random.default_rng([self._seed, 5, number])
        drawn = rng.integers(
            len(self._common_words), size=self.batch_tokens // _TOKENS_PER_LONE_WORD
        )
        lone = [[self._common_words[row]] for row in drawn.tolist()]
        return self._window(index)[number - self._edges[index]] + lone

    def _load(self, index: int) -> list[list[Words]]:
        sentences = [
            words[start : start + _LONGEST_SENTENCE]
            for words in chain.from_iterable(self._corpus.blocks(self._windows[index].tolist()))
            for start in range(0, len(words), _LONGEST_SENTENCE)
        ]
        rng = np.random.default_rng([self._seed, 6, index])
        lengths = np.array(list(map(len, sentences)))
        order = np.lexsort((rng.random(len(lengths)), lengths))
        n_batches = int(self._edges[index + 1] - self._edges[index])
        n_groups = min(n_batches * math.ceil(self.batch_tokens / _GROUP_TOKENS), len(sentences))
        starts = lengths[order].cumsum() - lengths[order]
        _, groups = np.unique(starts * n_groups // lengths.sum(), return_inverse=True)
        # A batch takes one group from each range of lengths.
        n_found = int(groups[-1]) + 1
        owners = np.concatenate([rng.permutation(n_batches) for _ in range(0, n_found, n_batches)])
        batches: list[list[Words]] = [[] for _ in range(n_batches)]
        for row, owner in zip(order.tolist(), owners[groups].tolist(), strict=True):
            batches[owner].append(sentences[row])
        return [batch or sentences[:1] for batch in batches]
