"""A biLM made ready to run on this CPU."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Protocol

import numpy as np

from polyseme.arrays import Doubles, Floats
from polyseme.checkpoint import Checkpoint, Config, State
from polyseme.engine.cache import WordCache
from polyseme.engine.cpu import TWINS, choose_isa, choose_precision, choose_threads
from polyseme.engine.softmax import Softmax
from polyseme.engine.twins import NumpyBiLstm, NumpyEncoder
from polyseme.text import Batch, Speller, Spellings
from polyseme.wording import counted

if TYPE_CHECKING:
    from polyseme.engine.native import NativeBiLstm

_MOST_SCALE = 4


class BackEnd(Protocol):
    """Keeps no state from one call to the next, and is safe to share between threads."""

    config: Config
    softmax: Softmax | None
    # What suits one run: its rows, and the size of its vectors. And how many suit it at once.
    most_rows: int
    run_bytes: int
    n_lanes: int

    def run(self, batch: Batch, state: State | None = None) -> tuple[Floats, State]:
        """Read a batch from `state`, or from zeros.

        Returns:
            (n_layers + 1, n_tokens, dim) vectors, and the state in which each row ended.
        """

    def run_rows(self, batch: Batch, state: State) -> list[Floats]:
        """The same vectors in a C-ordered array for each row, and no state."""

    def run_sums(self, batch: Batch, state: State) -> tuple[Doubles, State]:
        """As `run`, with only each row's sums of its vectors: (n_layers + 1, n_rows, dim)."""


class Engine:
    """The back end for a CPU."""

    # For up to four threads. More rows would crowd their caches.
    most_rows = 256
    run_bytes = 48 << 20
    n_lanes = 1

    def __init__(
        self,
        checkpoint: Checkpoint,
        *,
        precision: str = "float32",
        threads: int | None = None,
        isa: str | None = None,
    ) -> None:
        self.config = config = checkpoint.config
        self.isa = isa or choose_isa()
        self.precision = choose_precision(precision, self.isa)
        self.n_threads = choose_threads(threads)
        # A small model's run is divided only by sentences, so more threads need more of them.
        scale = 1 if self.isa == TWINS else min(math.ceil(self.n_threads / 4), _MOST_SCALE)
        self.most_rows *= scale
        self.run_bytes *= scale

        encoder: Callable[[Spellings, Floats], Floats]
        self._bilstm: NumpyBiLstm | NativeBiLstm
        if self.isa == TWINS:
            encoder, self._bilstm = NumpyEncoder(checkpoint), NumpyBiLstm(checkpoint)
        else:
            from polyseme.engine import native

            settings = checkpoint, self.isa, self.precision, self.n_threads
            encoder, self._bilstm = native.NativeEncoder(*settings), native.NativeBiLstm(*settings)
        word_table = checkpoint.tensors["words"] if config.word_dim else None
        self.token_vectors = WordCache(
            config.lstm.projection_dim, partial(_encode, checkpoint.speller(), word_table, encoder)
        )
        self.softmax = Softmax(checkpoint) if checkpoint.vocabulary else None

    def __str__(self) -> str:
        return f"{self.precision} on {self.isa}, {counted(self.n_threads, 'thread')}"

    def run(self, batch: Batch, state: State | None = None) -> tuple[Floats, State]:
        first = State.zeros(self.config.lstm) if state is None else state
        return self._bilstm(self.token_vectors(batch.words), batch, first)

    def run_rows(self, batch: Batch, state: State) -> list[Floats]:
        """Written in place, so that the kernels' threads share the page faults."""
        n_layers, dim = self.config.lstm.n_layers + 1, self.config.dim
        rows = [np.empty((n_layers, n, dim), np.float32) for n in np.diff(batch.offsets).tolist()]
        self._bilstm.run_into(self.token_vectors(batch.words), batch, state, rows)
        return rows

    def run_sums(self, batch: Batch, state: State) -> tuple[Doubles, State]:
        return self._bilstm.sums(self.token_vectors(batch.words), batch, state)


def _encode(
    speller: Speller,
    word_table: Floats | None,
    encoder: Callable[[Spellings, Floats], Floats],
    words: Sequence[str],
) -> Floats:
    spellings = speller(words)
    if word_table is None:
        return encoder(spellings, np.zeros((len(words), 0), dtype=np.float32))
    return encoder(spellings, word_table[spellings.word_ids])
