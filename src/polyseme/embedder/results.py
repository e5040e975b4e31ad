"""One sentence's result, gathered from the pieces in which it was run."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyseme.arrays import Floats
from polyseme.embedder.layers import LayerChoice


class TokenVectors:
    def __init__(self, choice: LayerChoice, n_tokens: int, dim: int) -> None:
        self._result, self._layers = choice.allocate(n_tokens, dim)

    def add(self, piece: Floats, start: int) -> None:
        """Take (n_outputs, n, dim) vectors: forward of the n tokens that lie `start` from the
        sentence's beginning, and backward of the n that lie `start` from its end."""
        _, n_tokens, dim = self._layers.shape
        n, half = piece.shape[1], dim // 2
        if n == n_tokens:
            self._layers[:] = piece
        else:
            self._layers[:, start : start + n, :half] = piece[..., :half]
            self._layers[:, n_tokens - start - n : n_tokens - start, half:] = piece[..., half:]

    def result(self) -> Floats:
        return self._result


class PooledVectors:
    """Zeros for a sentence with no tokens."""

    def __init__(self, choice: LayerChoice, n_tokens: int, dim: int, pool: str) -> None:
        self._result, self._layers = choice.allocate(dim)
        self._layers[:] = 0
        self._n_tokens = n_tokens
        self._pool = pool
        self._so_far: NDArray[Any] | None = None

    def add(self, piece: Floats, start: int) -> None:
        # In float64, a sum doesn't show where the sentence was cut.
        combine = np.add if self._pool == "mean" else np.maximum
        pooled = combine.reduce(piece, axis=1, dtype=np.float64)
        self._so_far = pooled if self._so_far is None else combine(self._so_far, pooled)
        if start + piece.shape[1] == self._n_tokens:
            self._layers[:] = self._so_far / (self._n_tokens if self._pool == "mean" else 1)
            self._so_far = None

    def result(self) -> Floats:
        return self._result
