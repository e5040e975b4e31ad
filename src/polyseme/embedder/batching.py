"""How sentences are divided into the engine's runs.

Sentences are sorted by length and grouped, and a group is one run. Where that would take too much
memory, the group is cut along time, and each piece starts from the state that the last one left.
The engine's results don't depend on any of this, so the sizes here affect only speed and memory.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyseme.arrays import Floats
from polyseme.checkpoint import State
from polyseme.embedder.layers import LayerChoice
from polyseme.embedder.results import MaxPooledVectors, TokenVectors
from polyseme.engine import BackEnd
from polyseme.text import BEGIN, END, Batch

Words = Sequence[str]

_RUN_STEPS = 64  # a run has at most as many tokens as this many steps of the most rows
_FEWEST_ROWS = 96  # with fewer, a step doesn't hide the reading of the weights
# A stream reads ahead to one of these for each lane, so that it has sentences to sort.
_WINDOW_BYTES = 64 << 20
_WINDOW_TOKENS = 65_536
_WINDOW_SENTENCES = 4096


def ignore_count(n_tokens: int) -> None:
    """The callback for callers who don't follow progress."""


class _Piece(NamedTuple):
    start: int  # how many steps came before it
    offsets: list[int]  # of the rows that had not yet ended, which are the first few
    layers: NDArray[Any]  # the tokens' vectors, or the rows' sums of them
    state: State


class Batcher:
    def __init__(self, engine: BackEnd, warm_up: Iterable[Words], state: State | None) -> None:
        """Every sentence starts from the state that `warm_up` leaves, read from `state`."""
        self._engine = engine
        self._dim = engine.config.dim
        token_bytes = 4 * (engine.config.lstm.n_layers + 1) * self._dim
        most_tokens = min(engine.run_bytes // token_bytes, _RUN_STEPS * engine.most_rows)
        self._run_tokens = max(most_tokens, engine.most_rows)

        for words in warm_up:
            for piece in self._run_pieces([[BEGIN, *words, END]], state):
                state = piece.state
        self.warm_state = state
        # Every sentence opens with the same step, so it is taken once. The step on the closing
        # marker comes after every token, so it is never taken.
        self.opening, self._opened = engine.run(Batch.of([[BEGIN]], [[END]]), state)

    def windows(
        self, sentences: Iterable[Words], choice: LayerChoice, pool: str | None
    ) -> Iterator[list[Words]]:
        """Consecutive sentences whose results fit in a bounded memory together."""
        n_lanes = self._engine.n_lanes
        n_bytes = n_lanes * max(_WINDOW_BYTES, self._engine.run_bytes)
        most_vectors = n_bytes // (4 * choice.n_outputs * self._dim)
        most_tokens = min(n_lanes * _WINDOW_TOKENS, math.inf if pool else most_vectors)
        window: list[Words] = []
        n_tokens = 0
        for words in sentences:
            if window and n_tokens + len(words) > most_tokens:
                yield window
                window, n_tokens = [], 0
            window.append(words)
            n_tokens += len(words)
            if len(window) >= min(n_lanes * _WINDOW_SENTENCES, most_vectors):
                yield window
                window, n_tokens = [], 0
        if window:
            yield window

    def embed(
        self,
        sentences: Sequence[Words],
        choice: LayerChoice,
        pool: str | None,
        on_tokens: Callable[[int], None] = ignore_count,
    ) -> list[Floats]:
        results: dict[int, Floats] = {}

        def accumulator(words: Words) -> MaxPooledVectors | TokenVectors:
            return (MaxPooledVectors if pool else TokenVectors)(choice, len(words), self._dim)

        def run(group: list[int], report: Callable[[int], None] = ignore_count) -> int:
            rows = [sentences[index] for index in group]
            n_tokens = sum(map(len, rows))
            if pool == "mean":
                found = self._means(rows, choice, report)
            elif choice.changes_nothing and not pool and n_tokens <= self._run_tokens:
                found = self._engine.run_rows(Batch.of(rows), self._opened)
                report(n_tokens)
            else:
                accumulators = list(map(accumulator, rows))
                for piece in self._run_pieces(rows, self._opened):
                    selected = choice.select(piece.layers)
                    for own, (begin, end) in zip(
                        accumulators, pairwise(piece.offsets), strict=False
                    ):
                        own.add(selected[:, begin:end], piece.start)
                    report(piece.offsets[-1])
                    del piece, selected  # before the next run allocates its own
                found = [own.result for own in accumulators]
            results.update(zip(group, found, strict=True))
            return n_tokens

        groups = list(self._groups(sentences))
        if min(self._engine.n_lanes, len(groups)) > 1:
            with ThreadPoolExecutor(self._engine.n_lanes) as lanes:
                for n_tokens in lanes.map(run, groups):
                    on_tokens(n_tokens)
        else:
            for group in groups:
                run(group, on_tokens)
        return [
            results[at] if words else accumulator(words).result
            for at, words in enumerate(sentences)
        ]

    def _means(
        self, rows: list[Words], choice: LayerChoice, report: Callable[[int], None]
    ) -> list[Floats]:
        """The engine sums in float64, so a mean doesn't show where its sentence was cut."""
        sums = np.zeros((self._engine.config.lstm.n_layers + 1, len(rows), self._dim))
        for piece in self._run_pieces(rows, self._opened, self._engine.run_sums):
            sums[:, : len(piece.offsets) - 1] += piece.layers
            report(piece.offsets[-1])
        means = (sums / [[len(words)] for words in rows]).astype(np.float32)
        shape = choice.allocate(self._dim)[0].shape
        return [own.flatten().reshape(shape) for own in choice.select(means).swapaxes(0, 1)]

    def _groups(self, sentences: Sequence[Words]) -> Iterator[list[int]]:
        """Indices of the sentences that have tokens, longest first."""
        lengths = [len(words) for words in sentences]
        group: list[int] = []
        n_tokens = 0
        for index in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
            if not lengths[index]:
                break
            is_full = len(group) >= _FEWEST_ROWS and n_tokens + lengths[index] > self._run_tokens
            if is_full or len(group) == self._engine.most_rows:
                yield group
                group, n_tokens = [], 0
            group.append(index)
            n_tokens += lengths[index]
        if group:
            yield group

    def _run_pieces(
        self,
        rows: list[Words],
        state: State | None,
        run: Callable[..., tuple[NDArray[Any], State]] | None = None,
    ) -> Iterator[_Piece]:
        """Run rows that are sorted longest first."""
        start = 0
        while rows:
            n_left = sum(map(len, rows)) - start * len(rows)
            fits = n_left <= self._run_tokens
            stop = len(rows[0]) if fits else start + self._run_tokens // len(rows)
            batch = Batch.of(rows) if fits and not start else _cut(rows, start, stop)
            layers, state = (run or self._engine.run)(batch, state)
            yield _Piece(start, batch.offsets.tolist(), layers, state)
            del layers
            start = stop
            rows = [words for words in rows if len(words) > stop]
            state = state.rows(range(len(rows)))


def _cut(rows: list[Words], start: int, stop: int) -> Batch:
    """The steps from `start` to `stop` of each direction."""
    return Batch.of(
        [words[start:stop] for words in rows],
        [words[max(len(words) - stop, 0) : len(words) - start] for words in rows],
    )
