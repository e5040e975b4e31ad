"""The recurrent state that every back end takes and returns."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from polyseme.arrays import Floats
from polyseme.checkpoint.config import LstmConfig


class State(NamedTuple):
    """One row for each row of a batch, or a single row that all of them start from."""

    cells: Floats  # (2 directions, n_layers, n_rows, cell_dim)
    hidden: Floats  # (2 directions, n_layers, n_rows, projection_dim)

    @classmethod
    def zeros(cls, config: LstmConfig, n_rows: int = 1) -> Self:
        shape = (2, config.n_layers, n_rows)
        return cls(
            np.zeros((*shape, config.cell_dim), dtype=np.float32),
            np.zeros((*shape, config.projection_dim), dtype=np.float32),
        )

    def rows(self, indices: Sequence[int]) -> "State":
        return State(self.cells.take(indices, axis=2), self.hidden.take(indices, axis=2))
