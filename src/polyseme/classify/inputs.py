"""Checking what a caller passes as X, y and sample_weight."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, SupportsInt

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from polyseme.arrays import Doubles
from polyseme.classify.arrays import Array, Indices, Matrix
from polyseme.errors import PolysemeError, UsageError

# Types that are read as they lie. Anything else is converted to the first.
_NUMBER_TYPES = ("f8", "f4", "f2", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "?")


class WrongTypeError(UsageError, TypeError):
    """scikit-learn expects a TypeError for a value that can't be used at all."""


class CellError(Exception):
    """A fault in a column that is known only by its number. `as_our_errors` names it."""

    def __init__(self, column: SupportsInt, fault: str) -> None:
        self.column, self.fault = int(column), fault


def column_name(estimator: BaseEstimator, column: int) -> str:
    names = getattr(estimator, "feature_names_in_", None)
    return str(column) if names is None else repr(names[column])


@contextmanager
def as_our_errors(estimator: BaseEstimator) -> Iterator[None]:
    try:
        yield
    except CellError as error:
        raise UsageError(f"Column {column_name(estimator, error.column)} {error.fault}") from None
    except PolysemeError:
        raise
    except TypeError as error:
        raise WrongTypeError(str(error)) from error
    except ValueError as error:
        raise UsageError(str(error)) from error


class Labels(NamedTuple):
    """The rows' classes and weights. No weight is zero."""

    classes: Array  # sorted
    codes: Indices  # (n_rows,), into `classes`
    weights: Doubles | None

    def totals(self) -> Doubles:
        return np.bincount(self.codes, self.weights, len(self.classes)).astype(np.float64)


@dataclass(frozen=True)
class Columns:
    """A table whose columns keep their own types."""

    columns: Sequence[Any]  # NumPy's or pandas' arrays
    n_rows: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, len(self.columns)

    def __getitem__(self, rows: Array) -> "Columns":
        return Columns([column[rows] for column in self.columns], len(rows))


def read_numbers(estimator: BaseEstimator, X: Any, *, reset: bool) -> Matrix:
    """Missing cells become NaN. Statistics find those as they go, which saves a pass."""
    if isinstance(X := _from_arrow(X), pd.DataFrame):
        X = _numeric_frame(X)
    elif isinstance(X, list | tuple | np.ndarray) and (cells := np.asarray(X)).dtype == object:
        X = np.where(pd.isna(cells), np.nan, cells)  # float() refuses pandas' NA
    X = validate_data(
        estimator, X, reset=reset, accept_sparse="csr", dtype=_NUMBER_TYPES, ensure_all_finite=False
    )
    if not sparse.issparse(X):
        return X
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return sparse.csr_array(X)


def _from_arrow(X: Any) -> Any:
    """pyarrow's tables and record batches become DataFrames, with their types and names."""
    is_arrow = type(X).__module__.startswith("pyarrow") and hasattr(X, "column_names")
    return X.to_pandas(integer_object_nulls=True) if is_arrow else X


def _numeric_frame(frame: pd.DataFrame) -> pd.DataFrame:
    for at, (name, dtype) in enumerate(frame.dtypes.items()):
        if not pd.api.types.is_numeric_dtype(dtype):
            try:
                numbers = pd.to_numeric(frame.iloc[:, at].astype(object))
            except (TypeError, ValueError) as error:
                raise UsageError(
                    f"Column {name!r} isn't numeric ({error}). MixedNB and CategoricalNB take "
                    "categories."
                ) from error
            frame = frame.copy(deep=False)
            frame.isetitem(at, numbers.to_numpy(dtype=np.float64, na_value=np.nan))
    return frame


def read_columns(estimator: BaseEstimator, X: Any, *, reset: bool) -> Columns:
    X = _from_arrow(X)
    if isinstance(X, list | tuple) and X and all(isinstance(row, list | tuple) for row in X):
        if len(widths := set(map(len, X))) > 1:
            raise UsageError(f"The rows of X have from {min(widths)} to {max(widths)} cells.")
        X = pd.DataFrame(list(X), dtype=object)  # NumPy would make text of the numbers
    elif hasattr(X, "columns") and not isinstance(X, pd.DataFrame):  # Polars, for one
        X = pd.DataFrame({name: np.asarray(X[name]) for name in X.columns})
    if not isinstance(X, pd.DataFrame) or X.empty:
        X = validate_data(estimator, X, reset=reset, dtype=None, ensure_all_finite=False)
        return Columns(X.T, len(X))
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    return Columns([_cells(column) for _, column in X.items()], len(X))


def _cells(column: "pd.Series[Any]") -> Any:
    """`values` would drop a time zone."""
    return column.array if isinstance(column.dtype, pd.DatetimeTZDtype) else column.values


def read_labels(X: Any, y: Any, sample_weight: Any) -> tuple[Any, Labels]:
    """The rows that have weight, and their labels."""
    if y is None:
        raise UsageError("A classifier requires y to be passed, but the target y is None.")
    if isinstance(y, list | tuple) and len(set(map(type, y))) > 1:
        y = np.array(y, dtype=object)  # or NumPy would make "1" of 1, and "nan" of NaN
    y = column_or_1d(y, warn=True)
    if len(y) != X.shape[0]:
        raise UsageError(f"X has {X.shape[0]:,} rows, and y has {len(y):,}.")
    weights = None if sample_weight is None else _read_weights(sample_weight, len(y))
    if weights is not None and not weights.all():
        kept = np.flatnonzero(weights)
        X, y, weights = X[kept], y[kept], weights[kept]
    codes, found = pd.factorize(y)
    if (codes < 0).any():
        raise UsageError("y has a missing label (NaN or None). Leave out the rows without one.")
    found = np.asarray(found, dtype=y.dtype)
    classes = sorted_classes(found)
    return X, Labels(classes, np.searchsorted(classes, found)[codes], weights)


def _read_weights(sample_weight: Any, n_rows: int) -> Doubles:
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights: Doubles = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise UsageError(f"sample_weight has shape {weights.shape}, and X has {n_rows:,} rows.")
    if weights.min() < 0:
        raise UsageError(f"sample_weight can't be negative; got {weights.min()}.")
    return weights


def sorted_classes(*groups: Array) -> Array:
    """The distinct labels in several arrays."""
    labels = [label for group in groups for label in group.tolist()]
    if len({isinstance(label, str) for label in labels}) > 1:
        raise UsageError("The labels mix text with other values. Make them all of one type.")
    if odd := [label for label in labels if isinstance(label, float) and not label.is_integer()]:
        raise UsageError(
            f"Unknown label type: continuous, such as {odd[0]}. A classifier needs classes. "
            "If these are classes, give them as strings."
        )
    classes = np.unique(np.concatenate([group for group in groups if len(group)] or groups))
    if classes.dtype == object and len(classes) and np.array(labels).dtype.kind in "biuf":
        return np.array(classes.tolist())  # scikit-learn's metrics refuse boxed numbers
    return classes


def refuse_infinity(X: Matrix, *, missing_too: bool = False) -> None:
    """Call this once a sum has come out wrong, to find the cell that is to blame."""
    values = X.data if sparse.issparse(X) else X
    for test, fault in (
        (np.isinf, "has an infinite value. Replace it, or leave out its row."),
        (
            np.isnan,
            "has a missing value (NaN), which a discriminant can't use. Fill it in, or use naive "
            "Bayes, which skips it.",
        ),
    )[: 1 + missing_too]:
        if (found := test(values)).any():
            columns = X.indices[found] if sparse.issparse(X) else np.flatnonzero(found.any(axis=0))
            raise CellError(columns.min(), fault)


def check_priors(name: str, priors: Any, classes: Array) -> Doubles:
    n_classes, labels = len(classes), list(priors.index) if isinstance(priors, pd.Series) else []
    if set(labels) == set(classes) and labels != list(classes):
        raise UsageError(f"{name} goes in the order of the sorted classes, so use sort_index().")
    values = np.asarray(priors, dtype=np.float64)
    if values.shape != (n_classes,):
        raise UsageError(f"{name} needs a number for each of {n_classes} classes; got {priors!r}.")
    if not (values >= 0).all() or not np.isclose(values.sum(), 1, atol=1e-5):
        raise UsageError(f"{name} must be non-negative and sum to 1; got {priors!r}.")
    return np.asarray(values / values.sum())
