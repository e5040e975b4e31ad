"""Array types, and the few operations that every statistic needs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from polyseme.arrays import Doubles

Array = NDArray[Any]
Indices = NDArray[np.intp]
Matrix = Any  # (n_rows, n_columns) numbers: an array, or a SciPy array in CSR form

CACHED_VALUES = 1 << 17  # few enough for the cache, and enough that threads seldom want the GIL


def row_blocks(n_rows: int, width: int, n_values: int = CACHED_VALUES) -> Iterator[slice]:
    step = max(n_values // max(width, 1), 1)
    return (slice(start, start + step) for start in range(0, n_rows, step))


def dense(block: Matrix) -> Array:
    return np.asarray(block.toarray() if sparse.issparse(block) else block)


def pick(values: Matrix, indices: Indices) -> Matrix:
    """These rows. The index -1 gives a row of zeros."""
    if sparse.issparse(values):
        places = np.flatnonzero(indices >= 0)
        ones = np.ones(len(places)), (places, indices[places])
        chooser = sparse.csr_array(ones, (len(indices), values.shape[0]))
        return sparse.csr_array(chooser @ values)
    picked = np.zeros((len(indices), *values.shape[1:]), dtype=values.dtype)
    picked[indices >= 0] = values[indices[indices >= 0]]
    return picked


def ratio(above: Array | float, below: Array | float, otherwise: float = 0.0) -> Doubles:
    """`above / below`, or `otherwise` where `below` is zero."""
    result = np.full(np.broadcast(above, below).shape, otherwise, dtype=np.float64)
    np.divide(above, below, out=result, where=np.not_equal(below, 0))
    return result


def log(values: Array) -> Doubles:
    """Minus infinity for zero, without a warning."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(values))
