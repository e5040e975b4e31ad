"""The batch of any step, as a function of that step alone.

The corpus is dealt into windows that fit in memory. A window's sentences are shuffled and joined
into one stream, which is cut into as many lanes as a batch has rows, and each step reads the next
few tokens of every lane. So every batch has the same shape and no padding, however long a sentence
is, and a sentence that crosses a batch's edge goes on from the state that it had reached.
"""

import math
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyseme.errors import UsageError
from polyseme.errors.arguments import argument
from polyseme.pretrain.corpus import Corpus
from polyseme.pretrain.recipes import Recipe
from polyseme.pretrain.vocabulary import Vocabulary
from polyseme.text import BEGIN, END
from polyseme.training import ProcessGroup

_WINDOW_TOKENS = 2_000_000


class LaneBatch(NamedTuple):
    """Arrays are (2 directions, n_steps * n_rows), in the order of reading."""

    words: list[str]
    inputs: NDArray[np.int64]  # into `words`
    targets: NDArray[np.int64]  # into the vocabulary
    fresh: NDArray[np.bool_]  # where a row starts again from zeros
    n_tokens: int  # in all the processes' rows, less the markers


class _Window(NamedTuple):
    """A sentence of n tokens takes n + 1 positions: one marker is read, the other predicted."""

    words: list[str]
    inputs: NDArray[np.int32]  # (2, n_positions)
    targets: NDArray[np.int32]
    opens: NDArray[np.bool_]


class Batches:
    def __init__(
        self,
        corpus: Corpus,
        vocabulary: Vocabulary,
        recipe: Recipe,
        *,
        seed: int,
        processes: ProcessGroup,
    ) -> None:
        self._corpus, self._vocabulary, self._recipe, self._seed = corpus, vocabulary, recipe, seed
        # A window takes every so many blocks, so that it is a sample of the whole corpus.
        sizes = list(map(sum, corpus.block_sizes))
        n_windows = min(math.ceil(sum(sizes) / _WINDOW_TOKENS), len(sizes))
        self._blocks = [range(first, len(sizes), n_windows) for first in range(n_windows)]
        n_positions = [sum(sizes[block] for block in blocks) for blocks in self._blocks]

        self.unroll = min(recipe.unroll, sum(sizes))
        self.n_rows = min(recipe.batch_size, sum(sizes) // self.unroll)
        if self.n_rows < processes.size:
            raise UsageError(
                f"{processes.size} processes can't share a batch of only {self.n_rows} rows. "
                f"Use fewer processes, a larger {argument('batch_size')} or more text."
            )
        self.rows = np.arange(self.n_rows)[processes.share(self.n_rows)]
        self._n_steps = np.array([math.ceil(n / (self.n_rows * self.unroll)) for n in n_positions])
        self.steps_per_epoch = int(self._n_steps.sum())
        self._loaded: tuple[tuple[int, int], _Window] | None = None

    def at(self, step: int) -> LaneBatch:
        epoch, step = divmod(step, self.steps_per_epoch)
        order = np.random.default_rng([self._seed, 0, epoch]).permutation(len(self._n_steps))
        for index in order.tolist():
            if step < self._n_steps[index]:
                break
            step -= self._n_steps[index]
        if self._loaded is None or self._loaded[0] != (epoch, index):
            self._loaded = (epoch, index), self._load(epoch, index)
        words, inputs, targets, opens = self._loaded[1]

        # In a window's last step, a lane runs a little way into the next.
        n_positions = inputs.shape[1]
        starts = np.arange(self.n_rows) * n_positions // self.n_rows + step * self.unroll
        all_rows = (starts + np.arange(self.unroll)[:, None]) % n_positions
        at = all_rows[:, self.rows].ravel()
        fresh = opens[:, at]
        fresh[:, : len(self.rows)] |= step == 0
        if self._recipe.is_paper:
            fresh[:] = False
        distinct, ids = np.unique(inputs[:, at], return_inverse=True)
        return LaneBatch(
            [words[word] for word in distinct.tolist()],
            ids.reshape(2, -1),
            targets[:, at].astype(np.int64),
            fresh,
            all_rows.size - int(opens[0, all_rows].sum()),
        )

    def _load(self, epoch: int, index: int) -> _Window:
        numbers = {BEGIN: 0, END: 1}
        pieces = []
        counts: list[int] = []
        for block in self._corpus.blocks(self._blocks[index]):
            ids = [numbers.setdefault(word, len(numbers)) for word in chain.from_iterable(block)]
            pieces.append(np.array(ids, dtype=np.int32))
            counts += map(len, block)
        tokens, lengths = np.concatenate(pieces), np.array(counts)

        rng = np.random.default_rng([self._seed, 1, epoch, index])
        order = rng.permutation(len(lengths))
        # With the same order, the directions share most of a batch's words, and so their encoding.
        orders = order, rng.permutation(order) if self._recipe.is_paper else order
        streams = (_join(tokens, lengths, orders[way], backward=bool(way)) for way in range(2))
        inputs, following, opens = map(np.stack, zip(*streams, strict=True))

        targets = self._vocabulary.ids(numbers)[following].astype(np.int32)
        return _Window(list(numbers), inputs, targets, opens)


def _join(
    tokens: NDArray[np.int32], lengths: NDArray[np.int64], order: NDArray[np.int64], backward: bool
) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.bool_]]:
    """One direction's stream: the word at each position, the word after it, and if it opens."""
    ends, sizes = lengths.cumsum()[order], lengths[order] + 1
    place = np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)  # in its sentence
    marker_at = np.repeat(ends if backward else ends - sizes, sizes)  # just outside the sentence
    sources = marker_at - place if backward else marker_at + place
    opens = place == 0
    opening, closing = (1, 0) if backward else (0, 1)
    inputs = np.where(opens, opening, tokens.take(sources, mode="clip"))
    return inputs, np.where(np.roll(opens, -1), closing, np.roll(inputs, -1)), opens
