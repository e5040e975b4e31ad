"""Naive Bayes for columns of categories."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from polyseme.arrays import Doubles
from polyseme.classify.arrays import Array, Indices, pick, row_blocks
from polyseme.classify.base import Indicator
from polyseme.classify.bayes import (
    Likelihood,
    Product,
    SmoothedNB,
    divergence_terms,
    log_shares,
    split_zeros,
)
from polyseme.classify.inputs import Columns, Labels, WrongTypeError, read_columns
from polyseme.classify.stored import stored_as

_SMALL_RANGE = 1024


def encode(column: Any) -> tuple[Indices, list[Hashable]]:
    """Each cell's place in a list of values, or -1 if it is missing. Some values may be unused."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "iu" and column.dtype != np.uint64:
        codes = column.astype(np.intp)
        least, most = int(codes.min()), int(codes.max())
        if most - least < _SMALL_RANGE:  # several times quicker than hashing
            codes -= least
            return codes, list(range(least, most + 1))
    try:
        codes, values = pd.factorize(column)
    except TypeError as error:
        raise WrongTypeError(
            f"Each cell of the argument must be a string, a number or hashable ({error})."
        ) from error
    if values.dtype.kind in "mM":
        values = pd.Index(values)  # whose list has times, where NumPy's may have integers
    return codes, [
        v.item() if isinstance(v, np.number | np.bool_ | np.str_) else v for v in values.tolist()
    ]


def _in_order(values: Iterable[Any]) -> list[Hashable]:
    """Sorted where that means something, and in any case the same however the rows came."""

    def key(value: Any) -> tuple[int, Any]:
        return (0, value) if isinstance(value, int | float) else (1, str(value))

    return sorted(values, key=lambda value: (key(value), repr(value)))


@stored_as("Tally")
@dataclass(frozen=True)
class Tally:
    """One column's counts."""

    values: list[Hashable]
    counts: Doubles  # (n_classes, n_values)

    @classmethod
    def of(cls, codes: Indices, values: list[Hashable], labels: Labels) -> Self:
        n_classes = len(labels.classes)
        cells = (codes + 1) * n_classes
        cells += labels.codes
        counts = np.bincount(cells, labels.weights, (len(values) + 1) * n_classes)
        by_value = counts.reshape(-1, n_classes)[1:].astype(np.float64)
        used = np.flatnonzero(by_value.any(axis=1))
        return cls([values[at] for at in used.tolist()], by_value[used].T)

    def __add__(self, other: Self) -> Self:
        values = list(dict.fromkeys(self.values + other.values))
        return type(self)(values, self.counts_of(values) + other.counts_of(values))

    def for_classes(self, classes: Indices) -> Self:
        return type(self)(self.values, pick(self.counts, classes))

    def counts_of(self, values: Sequence[Hashable]) -> Doubles:
        places = {value: at for at, value in enumerate(self.values)}
        return np.asarray(pick(self.counts.T, _look_up(places, values)).T, order="C")


def _look_up(places: Mapping[Hashable, int], values: Iterable[Hashable]) -> Indices:
    return np.array([places.get(value, -1) for value in values], dtype=np.intp)


@stored_as("Tallies")
@dataclass(frozen=True)
class Tallies:
    columns: list[Tally]

    def __add__(self, other: Self) -> Self:
        return type(self)([a + b for a, b in zip(self.columns, other.columns, strict=True)])

    def for_classes(self, classes: Indices) -> Self:
        return type(self)([tally.for_classes(classes) for tally in self.columns])


class CategoricalLikelihood(Likelihood):
    """A table of probabilities for each of some columns."""

    def __init__(self, tallies: Mapping[int, Tally], alpha: float, n_classes: int) -> None:
        self._n_classes = n_classes
        self.values = {column: _in_order(tally.values) for column, tally in tallies.items()}
        self.counts = {c: tallies[c].counts_of(values) for c, values in self.values.items()}
        self.logs = {column: log_shares(counts, alpha) for column, counts in self.counts.items()}
        self._places = {
            column: {value: at for at, value in enumerate(values)}
            for column, values in self.values.items()
        }

    def product(self, X: Columns) -> Product:
        logs, n_zeros = np.zeros((X.shape[0], self._n_classes)), None
        for column in self.logs:
            codes, table = self._table(X, column)
            finite, zeros = split_zeros(table)
            for rows in row_blocks(*logs.shape):
                logs[rows] += finite.take(codes[rows], axis=0)
            if zeros is not None:
                n_zeros = zeros[codes] + (0 if n_zeros is None else n_zeros)
        return Product(logs, n_zeros)

    def evidence(self, row: Columns) -> Doubles:
        terms = np.zeros((self._n_classes, row.shape[1]))
        for column in self.logs:
            codes, table = self._table(row, column)
            terms[:, column] = table[codes[0]]
        return terms

    def indicators(self, code: int) -> Sequence[Indicator]:
        return [
            Indicator(column, value, strength)
            for column, counts in self.counts.items()
            for value, strength in zip(
                self.values[column], divergence_terms(counts[code], counts.sum(axis=0)), strict=True
            )
            if strength > 0
        ]

    def _table(self, X: Columns, column: int) -> tuple[Indices, Doubles]:
        """Each cell's row in a table of log-probabilities. Missing and unseen values get zeros."""
        codes, values = encode(X.columns[column])
        return codes, pick(
            self.logs[column].T, np.append(_look_up(self._places[column], values), -1)
        )


@stored_as("CategoricalNB")
class CategoricalNB(SmoothedNB[Tallies, CategoricalLikelihood]):
    """Naive Bayes for categories, which may be any hashable values.

    Some textbooks call this model multinomial. A missing cell, or a value that training never saw,
    is left out of the product.

    Args:
        alpha: added to the count of every value in every class.
        prior_alpha: added to each class's number of rows.
        fit_prior: False makes the classes equally likely.
        class_prior: a probability for each class, in sorted order.
    """

    @property
    def categories_(self) -> list[Array]:
        """Each column's values, sorted."""
        found = self._model.likelihood.values.values()
        return [np.fromiter(values, dtype=object) for values in found]

    @property
    def category_count_(self) -> list[Doubles]:
        """For each column, (n_classes, n_categories), before smoothing."""
        return list(self._model.likelihood.counts.values())

    @property
    def feature_log_prob_(self) -> list[Doubles]:
        """For each column, (n_classes, n_categories): log P(category | class)."""
        return list(self._model.likelihood.logs.values())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags

    def _read(self, X: Any, *, reset: bool) -> Columns:
        return read_columns(self, X, reset=reset)

    def _summarise(self, X: Columns, labels: Labels) -> Tallies:
        return Tallies([Tally.of(*encode(column), labels) for column in X.columns])

    def _likelihood(self) -> CategoricalLikelihood:
        return CategoricalLikelihood(
            dict(enumerate(self._statistics.columns)), self.alpha, len(self.classes_)
        )
