"""A biLM's sentence map, from its mean-pooled layers to a sentence's vector."""

from collections.abc import Callable

import numpy as np

from polyseme.arrays import Floats
from polyseme.checkpoint import Checkpoint, Config, LstmConfig
from polyseme.engine.cpu import TWINS, choose_isa, choose_threads
from polyseme.engine.twins import NumpyEncoder
from polyseme.text import MARKERS, Spellings


class SentenceMap:
    """Runs as the projection of a token encoder that reads no characters.

    That kernel gives a row the same bits in any batch, which BLAS doesn't promise.
    """

    def __init__(self, checkpoint: Checkpoint, threads: int | None) -> None:
        weight, bias = checkpoint.linear("sentence")
        n_inputs, dim = weight.shape
        encoder = Checkpoint(
            config=Config(
                cnn=None, word_dim=n_inputs, lstm=LstmConfig(cell_dim=dim, projection_dim=dim)
            ),
            words=MARKERS,
            tensors={"projection.weight": weight, "projection.bias": bias},
        )
        self._project: Callable[[Spellings, Floats], Floats]
        if (isa := choose_isa()) == TWINS:
            self._project = NumpyEncoder(encoder)
        else:
            from polyseme.engine.native import NativeEncoder

            self._project = NativeEncoder(encoder, isa, "float32", choose_threads(threads))

    def __call__(self, pooled: Floats) -> Floats:
        """From (n_texts, (n_layers + 1) * dim) to (n_texts, dim)."""
        zeros = np.zeros(len(pooled), dtype=np.int32)
        return self._project(Spellings(np.zeros((len(pooled), 0), np.int32), zeros, zeros), pooled)
