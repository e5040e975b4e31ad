"""Sharing large jobs among threads. NumPy and SciPy let go of the GIL while they work."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numpy as np
from scipy import sparse
from threadpoolctl import ThreadpoolController

from polyseme.arrays import Doubles
from polyseme.classify.arrays import Indices, Matrix
from polyseme.classify.inputs import Labels

T = TypeVar("T")
U = TypeVar("U")

_WORTH_THREADS = 1 << 21  # values
_PIECE_VALUES = 1 << 20
_ONE_AT_A_TIME = threading.Lock()  # BLAS's limit is the whole process's, and must be put back


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def count_threads() -> int:
    """As many as BLAS may use, so that the usual limits hold."""
    return int(min((library["num_threads"] for library in _blas().info()), default=1))


def in_threads(work: Callable[[T], U], items: Sequence[T], X: Matrix) -> list[U]:
    """The results in order. Threads are used only if the table X is large."""

    def quietly(item: T) -> U:
        with np.errstate(invalid="ignore", over="ignore"):  # callers check what comes out
            return work(item)

    if len(items) < 2 or X.size < _WORTH_THREADS:  # a sparse array's size is what it stores
        return list(map(quietly, items))
    with _ONE_AT_A_TIME:
        n_threads = count_threads()
        with (
            _blas().limit(limits=max(n_threads // len(items), 1)),
            ThreadPoolExecutor(n_threads) as pool,
        ):
            return list(pool.map(quietly, items))


def by_class(work: Callable[[Indices], U], X: Matrix, labels: Labels) -> list[U]:
    """`work` gets the numbers of a class's rows."""
    # A narrow type is sorted by radix.
    codes = labels.codes.astype(np.min_scalar_type(len(labels.classes)))
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return in_threads(work, groups, X)


def by_rows(work: Callable[[Matrix], Doubles], X: Matrix, width: int) -> Doubles:
    """`work` turns some rows into as many of `width` values."""
    result = np.empty((X.shape[0], width))

    def fill(rows: slice) -> None:
        result[rows] = work(_view(X, rows))

    in_threads(fill, _pieces(X), X)
    return result


def _pieces(X: Matrix) -> list[slice]:
    n_rows = X.shape[0]
    step = max(n_rows * _PIECE_VALUES // max(X.size, 1), 1)
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def _view(X: Matrix, rows: slice) -> Matrix:
    if not sparse.issparse(X):
        return X[rows]
    ends = X.indptr[rows.start : rows.stop + 1]
    view = sparse.csr_array((len(ends) - 1, X.shape[1]), dtype=X.dtype)
    # Slicing would copy the values, and so would the constructor.
    stored = slice(ends[0], ends[-1])
    view.data, view.indices, view.indptr = X.data[stored], X.indices[stored], ends - ends[0]
    return view
