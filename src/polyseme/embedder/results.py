"""One sentence's result, gathered from the pieces in which it was run."""

import numpy as np

from polyseme.arrays import Floats
from polyseme.embedder.layers import LayerChoice


class TokenVectors:
    def __init__(self, choice: LayerChoice, n_tokens: int, dim: int) -> None:
        self.result, self._layers = choice.allocate(n_tokens, dim)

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


class MaxPooledVectors:
    """Zeros for a sentence with no tokens."""

    def __init__(self, choice: LayerChoice, n_tokens: int, dim: int) -> None:
        self.result, self._layers = choice.allocate(dim)
        self._layers[:] = -np.inf if n_tokens else 0

    def add(self, piece: Floats, start: int) -> None:
        np.maximum(self._layers, piece.max(axis=1), out=self._layers)
