"""The likelihoods of rows of counts: multinomial, complement and Bernoulli."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
from scipy import sparse

from polyseme.arrays import Doubles
from polyseme.classify.arrays import Array, Indices, Matrix, dense, log, ratio, row_blocks
from polyseme.classify.base import Indicator
from polyseme.classify.bayes import Likelihood, Product, divergence_terms, multiply, split_zeros
from polyseme.classify.inputs import CellError, refuse_infinity
from polyseme.classify.parallel import by_rows

Cells = tuple[Matrix, Matrix | None]  # what is counted, and which cells are missing
Selection = Indices | slice  # some columns

_ALL = slice(None)
_TABLE_VALUES = 1 << 20


def known_counts(X: Matrix, *, signed: bool = False) -> Cells:
    """The counts with zeros in place of missing cells, and where those were."""
    values, missing = _values(X), None
    if values.dtype.kind == "f" and not np.isfinite(values.sum()):
        refuse_infinity(X)
        missing = _with_values(X, np.isnan(values))
        X = _with_values(X, values := np.nan_to_num(values))
    if not signed and values.min(initial=0) < 0:
        column = (X < 0).nonzero()[1].min()
        raise CellError(
            column,
            "has a value below zero. Negative values in data can't be counts: use LDA or Gaussian "
            "naive Bayes for measurements.",
        )
    return X, missing


def binarized(X: Matrix, threshold: float | None) -> Cells:
    """Which cells are present, and which are missing."""
    X, missing = known_counts(X, signed=True)
    values = _values(X)
    if threshold is None and ((values != 0) & (values != 1)).any():
        column = _with_values(X, (values != 0) & (values != 1)).nonzero()[1].min()
        raise CellError(column, "has values other than 0 and 1, so binarize can't be None.")
    return _with_values(X, values > (threshold or 0)), missing


class CountLikelihood(Likelihood):
    """Scores that are the product of a row with a table of log-probabilities.

    Where the counts are sparse, the whole table would be too large. It is then computed for a few
    columns at a time, and only for those that the rows use.
    """

    def __init__(self, counts: Matrix, class_sizes: Doubles, alpha: float) -> None:
        self._counts = counts.tocsc() if sparse.issparse(counts) else counts
        self._class_sizes, self._alpha = class_sizes, alpha
        self._column_totals: Doubles = counts.sum(axis=0)

    @abstractmethod
    def weights(self, columns: Selection = _ALL) -> Doubles:
        """(n_classes, n_columns): what a count of one adds to a class's score."""

    @abstractmethod
    def _cells(self, X: Matrix) -> Cells: ...

    @abstractmethod
    def _tables(self, columns: Selection) -> list[Any]:
        """What `_total` needs for the logarithms, and then for any factors of zero."""

    @abstractmethod
    def _total(self, table: Any, rows: Matrix) -> Doubles: ...

    def product(self, X: Matrix) -> Product:
        def part(X: Matrix, tables: list[Any]) -> Product:
            n_classes = len(self._class_sizes)
            return Product(*(by_rows(partial(self._total, one), X, n_classes) for one in tables))

        if not sparse.issparse(self._counts):
            return part(X, self._whole_tables)
        self._cells(X)  # so that an error gives the column's own number
        blocks = self._blocks(np.unique(X.nonzero()[1]))
        parts = (part(X[:, block], self._tables(block)) for block in blocks)
        return reduce(multiply, parts, Product(np.zeros((X.shape[0], len(self._class_sizes)))))

    @cached_property
    def _whole_tables(self) -> list[Any]:
        return self._tables(_ALL)

    def _blocks(self, columns: Indices | None = None) -> Iterator[Indices]:
        n_classes, width = self._counts.shape
        columns = np.arange(width) if columns is None else columns
        return (columns[block] for block in row_blocks(len(columns), n_classes, _TABLE_VALUES))


class MultinomialLikelihood(CountLikelihood):
    _sign = 1

    def weights(self, columns: Selection = _ALL) -> Doubles:
        return self._sign * self._logs(columns)

    def evidence(self, row: Matrix) -> Doubles:
        counts, terms = dense(self._cells(row)[0])[0], np.zeros(self._counts.shape)
        used = np.flatnonzero(counts)
        terms[:, used] = self.weights(used) * counts[used]
        return terms

    def indicators(self, code: int) -> Sequence[Indicator]:
        own = dense(self._counts[[code]])[0]
        length = ratio(own.sum(), self._class_sizes[code])
        return _presences(length * divergence_terms(own, self._column_totals))

    @cached_property
    def _class_totals(self) -> Doubles:
        return np.asarray(self._counts.sum(axis=1))

    def _logs(self, columns: Selection) -> Doubles:
        return self._log_shares(dense(self._counts[:, columns]), self._class_totals)

    def _log_shares(self, counts: Doubles, totals: Doubles) -> Doubles:
        """Laplace's estimate. A class with no counts and no smoothing finds all columns alike."""
        width = self._counts.shape[1]
        smoothed_totals = totals[:, None] + self._alpha * width
        return log(ratio(counts + self._alpha, smoothed_totals, 1 / max(width, 1)))

    def _cells(self, X: Matrix) -> Cells:
        return known_counts(X)

    def _tables(self, columns: Selection) -> list[Doubles]:
        tables = (table for table in split_zeros(self._logs(columns)) if table is not None)
        return [np.multiply(self._sign, table.T, order="C") for table in tables]

    def _total(self, table: Doubles, rows: Matrix) -> Doubles:
        return np.asarray(self._cells(rows)[0] @ table)


class ComplementLikelihood(MultinomialLikelihood):
    _sign = -1

    def __init__(self, counts: Matrix, class_sizes: Doubles, alpha: float, norm: bool) -> None:
        super().__init__(counts, class_sizes, alpha)
        self._scales = np.ones(len(class_sizes))
        if norm:
            sums = (split_zeros(self._logs(block))[0].sum(axis=1) for block in self._blocks())
            self._scales = ratio(self._scales, -sum(sums), 1)

    def _logs(self, columns: Selection) -> Doubles:
        others = self._column_totals[columns] - dense(self._counts[:, columns])
        logs = self._log_shares(others, self._class_totals.sum() - self._class_totals)
        return np.asarray(logs * self._scales[:, None])


class BernoulliLikelihood(CountLikelihood):
    """A row starts as all absent, so that only its stored cells need be visited."""

    def __init__(
        self,
        ones: Matrix,
        missing: Matrix | None,
        class_sizes: Doubles,
        alpha: float,
        threshold: float | None,
    ) -> None:
        super().__init__(ones, class_sizes, alpha)
        self._missing, self._threshold = missing, threshold
        self._start = Product(np.zeros(len(class_sizes)))
        for block in self._blocks():
            tables = (table for table in split_zeros(self._logs(block)[0]) if table is not None)
            self._start = multiply(self._start, Product(*(table.sum(axis=1) for table in tables)))

    def weights(self, columns: Selection = _ALL) -> Doubles:
        return np.asarray(self._logs(columns)[1])

    def product(self, X: Matrix) -> Product:
        logs, n_zeros = super().product(X)
        logs += self._start.logs
        if self._start.n_zeros is not None:
            n_zeros = self._start.n_zeros + (np.zeros(logs.shape) if n_zeros is None else n_zeros)
        return Product(logs, n_zeros)

    def evidence(self, row: Matrix) -> Doubles:
        ones, (absent, present) = dense(self._cells(row)[0]), self._logs(_ALL)
        return np.where(np.isnan(dense(row)), 0, np.where(ones > 0, present, absent))

    def indicators(self, code: int) -> Sequence[Indicator]:
        own, total = np.empty((2, self._counts.shape[1], 2))
        for block in self._blocks():
            counts = self._outcomes(block)
            own[block], total[block] = counts[:, code].T, counts.sum(axis=1).T
        return _presences(divergence_terms(own, total)[:, 1])

    def _outcomes(self, columns: Selection) -> Doubles:
        """(2, n_classes, n_columns): the weight of the absent cells, and of the present ones."""
        ones, sizes = dense(self._counts[:, columns]), self._class_sizes[:, None]
        zeros = (
            sizes if self._missing is None else sizes - dense(self._missing[:, columns])
        ) - ones
        zeros[zeros < 1e-12 * sizes] = 0  # all that fractional weights leave of "never absent"
        return np.stack([zeros, ones])

    def _logs(self, columns: Selection) -> Doubles:
        shares = self._outcomes(columns)
        shares += self._alpha or shares.sum(axis=0) == 0  # with nothing to go on, both are alike
        shares /= shares[0] + shares[1]
        return log(shares)

    def _cells(self, X: Matrix) -> Cells:
        return binarized(X, self._threshold)

    def _tables(self, columns: Selection) -> list[tuple[Doubles, Doubles]]:
        tables = (table for table in split_zeros(self._logs(columns)) if table is not None)
        return [
            (absent.T, np.subtract(present.T, absent.T, order="C")) for absent, present in tables
        ]

    def _total(self, table: tuple[Doubles, Doubles], rows: Matrix) -> Doubles:
        (absent, change), (ones, missing) = table, self._cells(rows)
        return np.asarray(ones @ change if missing is None else ones @ change - missing @ absent)


def _values(X: Matrix) -> Array:
    return np.asarray(X.data if sparse.issparse(X) else X)


def _with_values(X: Matrix, values: Array) -> Matrix:
    if not sparse.issparse(X):
        return values
    changed = copy(X)
    changed.data = values
    return changed


def _presences(strengths: Doubles) -> Sequence[Indicator]:
    return [
        Indicator(at, "present", strengths[at]) for at in np.flatnonzero(strengths > 0).tolist()
    ]
