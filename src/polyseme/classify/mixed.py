"""Naive Bayes for tables with both measurements and categories."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from polyseme.arrays import Doubles
from polyseme.classify.arrays import Indices
from polyseme.classify.base import Indicator
from polyseme.classify.bayes import Likelihood, Product, SmoothedNB, multiply
from polyseme.classify.categorical import CategoricalLikelihood, Tally, encode
from polyseme.classify.gaussian import GaussianLikelihood, Smoothing, check_smoothing
from polyseme.classify.inputs import CellError, Columns, Labels, read_columns
from polyseme.classify.moments import Moments
from polyseme.classify.stored import stored_as
from polyseme.errors import UsageError
from polyseme.errors.arguments import check_choice

Distribution = Literal["gaussian", "categorical"]

MOST_CATEGORIES = 10  # of a numeric column
_GAUSSIAN, _CATEGORICAL = _DISTRIBUTIONS = "gaussian", "categorical"


def _is_number(value: Hashable) -> bool:
    return isinstance(value, Real | Decimal)


def _not_a_number(column: int, value: Hashable) -> CellError:
    return CellError(
        column,
        f"has {value!r} among its numbers. Replace it (None is a missing cell), or make the column "
        "categorical with `distributions`.",
    )


def _as_numbers(cells: Any, column: int, *, skip_others: bool = False) -> Doubles:
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf":
        return cells.astype(np.float64)
    codes, values = encode(cells)
    if not skip_others and (others := [value for value in values if not _is_number(value)]):
        raise _not_a_number(column, others[0])
    numbers = [value if _is_number(value) else np.nan for value in values]
    return np.array([*numbers, np.nan], dtype=np.float64)[codes]


@stored_as("Evidence")
@dataclass(frozen=True)
class Evidence:
    """Both statistics of every column, since a later row may settle which is needed."""

    moments: Moments
    tallies: list[Tally | None]  # None for a column that has turned out to be Gaussian
    is_open: list[bool]  # whether it could still do so

    def __add__(self, other: Self) -> Self:
        tallies: list[Tally | None] = []
        for column, (ours, theirs) in enumerate(zip(self.tallies, other.tallies, strict=True)):
            if ours is not None and theirs is not None:
                tallies.append(ours + theirs)
            else:
                _refuse_text(ours or theirs, column)
                tallies.append(None)
        is_open = [a and b for a, b in zip(self.is_open, other.is_open, strict=True)]
        return type(self)(self.moments + other.moments, tallies, is_open).with_gaussians_decided()

    def for_classes(self, classes: Indices) -> Self:
        tallies = [tally and tally.for_classes(classes) for tally in self.tallies]
        return type(self)(self.moments.for_classes(classes), tallies, self.is_open)

    def with_gaussians_decided(self) -> Self:
        tallies = list(self.tallies)
        for column, tally in enumerate(tallies):
            if (
                tally
                and self.is_open[column]
                and sum(map(_is_number, tally.values)) > MOST_CATEGORIES
            ):
                _refuse_text(tally, column)
                tallies[column] = None
        return type(self)(self.moments, tallies, self.is_open)


def _refuse_text(tally: Tally | None, column: int) -> None:
    for value in tally.values if tally else ():
        if not _is_number(value):
            raise _not_a_number(column, value)


class MixedLikelihood(Likelihood):
    def __init__(self, evidence: Evidence, alpha: float, smoothing: Smoothing) -> None:
        tallies = {at: tally for at, tally in enumerate(evidence.tallies) if tally}
        self.measured = np.flatnonzero([tally is None for tally in evidence.tallies])
        self._categorical = CategoricalLikelihood(tallies, alpha, len(evidence.moments.totals))
        self._gaussian = GaussianLikelihood(evidence.moments.for_columns(self.measured), smoothing)

    def product(self, X: Columns) -> Product:
        try:
            measured = self._gaussian.product(self._numbers(X))
        except CellError as error:
            raise CellError(self.measured[error.column], error.fault) from None
        return multiply(self._categorical.product(X), measured)

    def evidence(self, row: Columns) -> Doubles:
        terms = self._categorical.evidence(row)
        terms[:, self.measured] = self._gaussian.evidence(self._numbers(row))
        return terms

    def indicators(self, code: int) -> Sequence[Indicator]:
        measured = self._gaussian.indicators(code)
        renumbered = (
            indicator._replace(column=int(self.measured[indicator.column]))
            for indicator in measured
        )
        return [*self._categorical.indicators(code), *renumbered]

    def outlying_columns(self, X: Columns) -> list[int]:
        return list(self.measured[self._gaussian.outlying_columns(self._numbers(X))].tolist())

    def _numbers(self, X: Columns) -> Doubles:
        numbers = np.empty((X.shape[0], len(self.measured)))
        for at, column in enumerate(self.measured.tolist()):
            numbers[:, at] = _as_numbers(X.columns[column], at)
        return numbers


@stored_as("MixedNB")
class MixedNB(SmoothedNB[Evidence, MixedLikelihood]):
    """Naive Bayes with a Gaussian or a categorical distribution for each column.

    Args:
        distributions: "gaussian" or "categorical", in a list with an entry for every column or a
            dict by name or number. Any other column is Gaussian if it holds more than ten distinct
            numbers in all the rows, and isn't of pandas' `category` type.
        alpha: as for `CategoricalNB`.
        prior_alpha: as for `CategoricalNB`.
        fit_prior: as for `CategoricalNB`.
        class_prior: as for `CategoricalNB`.
        var_smoothing: as for `GaussianNB`.
    """

    _fixed_parameter = "distributions"

    def __init__(
        self,
        *,
        distributions: Sequence[Distribution | None] | Mapping[Any, Distribution] | None = None,
        alpha: float = 1.0,
        prior_alpha: float = 0.0,
        var_smoothing: Smoothing = "auto",
        fit_prior: bool = True,
        class_prior: Any = None,
    ) -> None:
        super().__init__(
            alpha=alpha, prior_alpha=prior_alpha, fit_prior=fit_prior, class_prior=class_prior
        )
        self.distributions = distributions
        self.var_smoothing = var_smoothing

    @property
    def distributions_(self) -> list[str]:
        """Each column's, given the rows so far."""
        self._require_fitted()
        return [_CATEGORICAL if tally else _GAUSSIAN for tally in self._statistics.tallies]

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_smoothing(self.var_smoothing)

    def _read(self, X: Any, *, reset: bool) -> Columns:
        return read_columns(self, X, reset=reset)

    def _summarise(self, X: Columns, labels: Labels) -> Evidence:
        numbers = np.full(X.shape, np.nan)
        tallies: list[Tally | None] = []
        is_open = []
        for column, (cells, given) in enumerate(zip(X.columns, self._given(), strict=True)):
            if given is None and isinstance(cells, pd.Categorical):
                given = _CATEGORICAL
            if given != _CATEGORICAL:
                numbers[:, column] = _as_numbers(cells, column, skip_others=given is None)
            is_measured = given == _GAUSSIAN or (given is None and _has_many_numbers(cells))
            tallies.append(None if is_measured else Tally.of(*encode(cells), labels))
            is_open.append(given is None)
        return Evidence(Moments.of(numbers, labels), tallies, is_open).with_gaussians_decided()

    def _likelihood(self) -> MixedLikelihood:
        return MixedLikelihood(self._statistics, self.alpha, self.var_smoothing)

    def _given(self) -> list[str | None]:
        given, width = {} if self.distributions is None else self.distributions, self.n_features_in_
        if not isinstance(given, Mapping):
            if isinstance(given, str) or len(given) != width:
                raise UsageError(
                    f"distributions needs {width} entries, one a column; got {given!r}."
                )
            given = {at: name for at, name in enumerate(given) if name is not None}
        places: dict[Any, int] = {at: at % width for at in range(-width, width)}
        places |= {name: at for at, name in enumerate(getattr(self, "feature_names_in_", ()))}
        found: list[str | None] = [None] * width
        for column, name in given.items():
            if column not in places:
                raise UsageError(f"distributions names the column {column!r}, which X lacks.")
            check_choice(f"The distribution of column {column!r}", name, _DISTRIBUTIONS)
            found[places[column]] = name
        return found


def _has_many_numbers(cells: Any) -> bool:
    """A short cut, which spares most numeric columns a tally of every value."""
    is_numeric = isinstance(cells, np.ndarray) and cells.dtype.kind in "iuf"
    return is_numeric and len(pd.Series(cells[:1000]).dropna().unique()) > MOST_CATEGORIES
