"""The model in plain NumPy: the specification of the native kernels, and their fall-back.

The equations are those of Peters et al. 2018 as bilm-tf computes them; see docs/how/engine.md.
"""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from polyseme.arrays import Doubles, Floats
from polyseme.checkpoint import DIRECTIONS, Checkpoint, State
from polyseme.checkpoint.container import LstmWeights
from polyseme.text import Batch, Spellings

Real = TypeVar("Real", np.float32, np.float64)

_CHUNK_WORDS = 256


class NumpyEncoder:
    """From spellings to token vectors.

    It works in float64. BLAS adds in another order for another number of rows, and a trained
    model's token vectors are large enough for that to show in float32.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._config = config = checkpoint.config
        self._characters = checkpoint.tensors["characters"] if config.cnn else None
        self._filters = list(checkpoint.filters())
        self._highways = list(checkpoint.highways())
        self._projection = checkpoint.linear("projection") if config.projects_tokens else None

    def __call__(self, spellings: Spellings, word_vectors: Floats) -> Floats:
        """(n_words, projection_dim), given (n_words, word_dim) rows of the word table."""
        out = np.empty((len(word_vectors), self._config.lstm.projection_dim), dtype=np.float32)
        for start in range(0, len(out), _CHUNK_WORDS):
            chunk = slice(start, start + _CHUNK_WORDS)
            features = word_vectors[chunk].astype(np.float64)
            if self._characters is not None:
                # Past the first window that is all padding, every window is the same.
                widest = max(len(weight) for weight, _ in self._filters)
                ids = spellings.characters[chunk, : spellings.lengths[chunk].max() + widest]
                responses = self._convolve(self._characters[ids].astype(np.float64))
                features = np.hstack([features, self._run_highways(responses)])
            if self._projection:
                features = features @ self._projection.weight + self._projection.bias
            out[chunk] = features
        return out

    def _convolve(self, characters: Doubles) -> Doubles:
        groups = []
        for weight, bias in self._filters:
            # (n_words, n_windows, character_dim, width)
            windows = sliding_window_view(characters, len(weight), axis=1)
            groups.append(np.tensordot(windows, weight, axes=((3, 2), (0, 1))).max(axis=1) + bias)
        best: Doubles = np.hstack(groups)
        use_tanh = self._config.cnn and self._config.cnn.activation == "tanh"
        return np.tanh(best) if use_tanh else np.maximum(best, 0)

    def _run_highways(self, x: Doubles) -> Doubles:
        for weight, bias in self._highways:
            transform, gate = np.split(x @ weight + bias, 2, axis=1)
            gate = _sigmoid(gate)
            x = gate * np.maximum(transform, 0) + (1 - gate) * x
        return x


class NumpyBiLstm:
    """From token vectors to every layer."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._config = config = checkpoint.config.lstm
        self._stacks = [
            [checkpoint.lstm(direction, layer) for layer in range(config.n_layers)]
            for direction in DIRECTIONS
        ]

    def __call__(self, token_vectors: Floats, batch: Batch, state: State) -> tuple[Floats, State]:
        config = self._config
        layers = np.empty(
            (config.n_layers + 1, batch.n_tokens, 2, config.projection_dim), "float32"
        )
        state = state.rows(range(batch.n_rows) if state.cells.shape[2] > 1 else [0] * batch.n_rows)
        lengths = np.diff(batch.offsets)
        for direction, ids in enumerate((batch.forward, batch.backward)):
            outputs = layers[:, :, direction]
            outputs[0] = token_vectors[ids]
            for layer, weights in enumerate(self._stacks[direction]):
                cells, hidden = state.cells[direction, layer], state.hidden[direction, layer]
                for step in range(lengths.max(initial=0)):
                    rows = np.flatnonzero(lengths > step)
                    at = (
                        batch.offsets[rows + 1] - 1 - step
                        if direction
                        else batch.offsets[rows] + step
                    )
                    x = outputs[layer, at]
                    cells[rows], hidden[rows] = self._step(weights, x, cells[rows], hidden[rows])
                    skips = config.skip_connections and layer > 0
                    outputs[layer + 1, at] = hidden[rows] + x if skips else hidden[rows]
        return layers.reshape(len(layers), batch.n_tokens, 2 * config.projection_dim), state

    def sums(self, token_vectors: Floats, batch: Batch, state: State) -> tuple[Doubles, State]:
        layers, last = self(token_vectors, batch, state)
        return sum_rows(layers, batch), last

    def run_into(
        self, token_vectors: Floats, batch: Batch, state: State, out: Sequence[Floats]
    ) -> None:
        layers, _ = self(token_vectors, batch, state)
        for row, vectors in zip(out, np.split(layers, batch.offsets[1:-1], axis=1), strict=True):
            row[:] = vectors

    def _step(
        self, weights: LstmWeights, x: Floats, cell: Floats, hidden: Floats
    ) -> tuple[Floats, Floats]:
        gates = np.hstack([x, hidden]) @ weights.weight + weights.bias
        input_gate, candidate, forget_gate, output_gate = np.split(gates, 4, axis=1)
        cell = _sigmoid(forget_gate) * cell + _sigmoid(input_gate) * np.tanh(candidate)
        cell = _clip(cell, self._config.cell_clip)
        hidden = _sigmoid(output_gate) * np.tanh(cell)
        if weights.projection is not None:
            hidden = hidden @ weights.projection
        return cell, _clip(hidden, self._config.projection_clip)


def sum_rows(layers: Floats, batch: Batch) -> Doubles:
    rows = np.split(layers, batch.offsets[1:-1], axis=1)
    return np.stack([row.sum(axis=1, dtype=np.float64) for row in rows], axis=1)


def _sigmoid(x: NDArray[Real]) -> NDArray[Real]:
    result: NDArray[Real] = 0.5 + 0.5 * np.tanh(0.5 * x)  # this form can't overflow
    return result


def _clip(x: Floats, limit: float | None) -> Floats:
    return x if limit is None else x.clip(-limit, limit)
