# The binding in csrc/module.cpp.

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float32]
_Ids = NDArray[np.int32]

def instruction_sets() -> dict[str, list[str]]: ...

class TokenEncoder:
    def __init__(
        self,
        isa: str,
        precision: str,
        characters: _Floats,
        word_dim: int,
        use_tanh: bool,
        n_threads: int,
    ) -> None: ...
    def add_filters(self, weights: _Floats, bias: _Floats) -> None: ...
    def add_highway(self, weights: _Floats, bias: _Floats) -> None: ...
    def set_projection(self, weights: _Floats, bias: _Floats) -> None: ...
    def encode(
        self, characters: _Ids, lengths: _Ids, word_vectors: _Floats, out: _Floats
    ) -> None: ...

class LstmLayer:
    def __init__(
        self,
        isa: str,
        precision: str,
        weights: _Floats,
        bias: _Floats,
        projection: _Floats | None,
        cell_clip: float | None,
        projection_clip: float | None,
        adds_input: bool,
        n_threads: int,
    ) -> None: ...

class BiLstm:
    def __init__(
        self,
        isa: str,
        forward: tuple[LstmLayer, ...],
        backward: tuple[LstmLayer, ...],
        cache_bytes: int,
    ) -> None: ...
    def run(
        self,
        token_vectors: _Floats,
        forward_ids: _Ids,
        backward_ids: _Ids,
        offsets: NDArray[np.int64],
        cells: _Floats,
        hidden: _Floats,
        last_cells: _Floats | None,
        last_hidden: _Floats | None,
        out: Sequence[_Floats],
        n_threads: int,
        sums: NDArray[np.float64] | None = None,
    ) -> float: ...

# The binding in csrc/training.cpp.

CELL_MULTIPLE: int
FILTER_MULTIPLE: int

class Linear:
    def __init__(self, isa: str, precision: str, weights: _Floats, bias: _Floats) -> None: ...
    def apply(self, inputs: _Floats, outputs: _Floats, n_threads: int) -> None: ...

class TapedLayer:
    def __init__(
        self,
        isa: str,
        precision: str,
        dim: int,
        cell_dim: int,
        n_rows: int,
        step_sizes: list[int],
        fresh: NDArray[np.bool_],
        cell_clip: float | None,
        projection_clip: float | None,
        records: bool,
        n_threads: int,
    ) -> None: ...
    def forward(self, *arrays: _Floats) -> None: ...
    def backward(self, *arrays: _Floats) -> None: ...

def find_best_windows(isa: str, *arrays: _Floats | _Ids, n_threads: int) -> None: ...
def credit_windows(*arrays: _Floats | _Ids, n_threads: int) -> None: ...
