"""The native kernels behind the twins' interface. Weights are packed here, one tensor at a time."""

from collections.abc import Sequence

import numpy as np

from polyseme.arrays import Doubles, Floats
from polyseme.checkpoint import DIRECTIONS, Checkpoint, State
from polyseme.engine import _kernels
from polyseme.text import Batch, Spellings

_PRODUCT_CACHE_BYTES = 32 << 20


class NativeEncoder:
    def __init__(self, checkpoint: Checkpoint, isa: str, precision: str, n_threads: int) -> None:
        config, cnn = checkpoint.config, checkpoint.config.cnn
        self._dim = config.lstm.projection_dim
        self._encoder = _kernels.TokenEncoder(
            isa,
            precision,
            characters=checkpoint.tensors["characters"] if cnn else np.zeros((0, 1), np.float32),
            word_dim=config.word_dim,
            use_tanh=cnn is not None and cnn.activation == "tanh",
            n_threads=n_threads,
        )
        for filters in checkpoint.filters():
            self._encoder.add_filters(*filters)
        for highway in checkpoint.highways():
            self._encoder.add_highway(*highway)
        if config.projects_tokens:
            self._encoder.set_projection(*checkpoint.linear("projection"))

    def __call__(self, spellings: Spellings, word_vectors: Floats) -> Floats:
        out = np.empty((len(word_vectors), self._dim), dtype=np.float32)
        self._encoder.encode(spellings.characters, spellings.lengths, word_vectors, out)
        return out


class NativeBiLstm:
    def __init__(self, checkpoint: Checkpoint, isa: str, precision: str, n_threads: int) -> None:
        self._config = config = checkpoint.config.lstm
        self._n_threads = n_threads
        forward, backward = (
            tuple(
                _kernels.LstmLayer(
                    isa,
                    precision,
                    *checkpoint.lstm(direction, layer),
                    cell_clip=config.cell_clip,
                    projection_clip=config.projection_clip,
                    adds_input=config.skip_connections and layer > 0,
                    n_threads=n_threads,
                )
                for layer in range(config.n_layers)
            )
            for direction in DIRECTIONS
        )
        self._bilstm = _kernels.BiLstm(isa, forward, backward, _PRODUCT_CACHE_BYTES)

    def __call__(self, token_vectors: Floats, batch: Batch, state: State) -> tuple[Floats, State]:
        config = self._config
        layers = np.empty(
            (config.n_layers + 1, batch.n_tokens, 2 * config.projection_dim), "float32"
        )
        last = State.zeros(config, batch.n_rows)
        self.run_into(token_vectors, batch, state, [layers], last)
        return layers, last

    def sums(self, token_vectors: Floats, batch: Batch, state: State) -> tuple[Doubles, State]:
        config = self._config
        sums = np.zeros((config.n_layers + 1, batch.n_rows, 2 * config.projection_dim))
        last = State.zeros(config, batch.n_rows)
        self.run_into(token_vectors, batch, state, [], last, sums)
        return sums, last

    def run_into(
        self,
        token_vectors: Floats,
        batch: Batch,
        state: State,
        out: Sequence[Floats],
        last: State | None = None,
        sums: Doubles | None = None,
    ) -> float:
        """Fill arrays that divide the tokens, or else `sums`. Returns the multiply-adds done."""
        cells, hidden = last or (None, None)
        tokens = batch.forward, batch.backward, batch.offsets
        return self._bilstm.run(
            token_vectors, *tokens, *state, cells, hidden, out, self._n_threads, sums
        )
