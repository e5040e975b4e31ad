"""Estimators in files: arrays as tensors, and all else as JSON with its types spelt out.

Only the types listed here, and the classes marked `stored_as`, can come out of a file. Their stored
names and their fields are the format.
"""

import dataclasses
import datetime
import decimal
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator

from polyseme.classify.arrays import Array
from polyseme.errors import ModelError, UsageError
from polyseme.files import StoredFile, StrPath, write_stored

FORMAT_VERSION = 2

T = TypeVar("T", bound=type)
_CLASSES: dict[str, type] = {}
_NAMES: dict[type, str] = {}
_CONTAINERS = {kind.__name__: kind for kind in (tuple, frozenset)}
# Values that are stored as text: how to write each, and how to read it. A subclass comes first.
_TEXTS: dict[type, tuple[Callable[[Any], str], Callable[[str], Any]]] = {
    pd.Timestamp: (str, pd.Timestamp),
    pd.Timedelta: (str, pd.Timedelta),
    datetime.datetime: (str, datetime.datetime.fromisoformat),
    datetime.date: (str, datetime.date.fromisoformat),
    datetime.time: (str, datetime.time.fromisoformat),
    datetime.timedelta: (lambda value: str(pd.Timedelta(value)), pd.Timedelta),
    decimal.Decimal: (str, decimal.Decimal),
    bytes: (bytes.hex, bytes.fromhex),
}
_READERS = {kind.__name__: read for kind, (_, read) in _TEXTS.items()}


def stored_as(name: str) -> Callable[[T], T]:
    """A decorator that lets a dataclass or an estimator be saved, under a name that never changes.

    If the class has a method `for_saving`, what that returns is saved in its place.
    """

    def register(cls: T) -> T:
        _CLASSES[name], _NAMES[cls] = cls, name
        return cls

    return register


def write_state(
    path: StrPath, value: object, *, kind: str, version: int = FORMAT_VERSION, as_is: bool = False
) -> None:
    """`as_is` ignores `for_saving`, so that work can go on from the file with the same bits."""
    tensors: dict[str, Array] = {}
    header = {"state": _pack(value, tensors, as_is)}
    write_stored(path, tensors, kind=kind, format_version=version, header=header)


def read_state(path: StrPath, *, kind: str, version: int = FORMAT_VERSION) -> object:
    if not Path(path).is_file():
        raise ModelError(f"There is no file called {path}.")
    with StoredFile(Path(path), kind=kind, newest_version=version) as file:
        try:
            return _unpack(file.header["state"], file)
        except (LookupError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
            raise ModelError(f"{path} is damaged ({error!r}). Copy it or fit it again.") from error


def _pack(value: Any, tensors: dict[str, Array], as_is: bool) -> Any:
    """JSON's own values stand for themselves, and any other is `{its type: its content}`."""

    if isinstance(value, np.number | np.bool_):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if name := _NAMES.get(type(value)):
        saved = value.for_saving() if hasattr(value, "for_saving") and not as_is else value
        return {name: {key: _pack(own, tensors, as_is) for key, own in _fields(saved).items()}}

    def each(items: Any) -> list[Any]:
        return [_pack(item, tensors, as_is) for item in items]

    if isinstance(value, list):
        return each(value)
    if isinstance(value, pd.Series | pd.Index):
        value = value.to_numpy()
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "biuf":
            return {"array": [value.dtype.str, each(value.tolist())]}
        tensors[name := str(len(tensors))] = value
        return {"tensor": name}
    if isinstance(value, sparse.csr_array):
        return {"sparse": each([value.data, value.indices, value.indptr, value.shape])}
    if isinstance(value, dict):
        return {"dict": [each(value), each(value.values())]}
    for name, container in _CONTAINERS.items():
        if isinstance(value, container):
            return {name: each(value)}
    for kind, (write, _) in _TEXTS.items():
        if isinstance(value, kind):
            return {kind.__name__: write(value)}
    if isinstance(value, pd.Interval):
        return {"Interval": each([value.left, value.right, value.closed])}
    raise UsageError(f"Can't save a value of type {type(value).__name__}: {value!r:.60}.")


def _fields(value: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    learnt = {name: state for name, state in vars(value).items() if _is_learnt(name)}
    return {**value.get_params(deep=False), **learnt}


def _is_learnt(name: str) -> bool:
    return name == "_statistics" or name.endswith("_")


def _unpack(packed: Any, file: StoredFile) -> Any:
    if isinstance(packed, list):
        return [_unpack(item, file) for item in packed]
    if not isinstance(packed, dict):
        return packed
    ((name, content),) = packed.items()
    if name in _CLASSES:
        fields = {key: _unpack(field, file) for key, field in dict(content).items()}
        is_estimator = issubclass(_CLASSES[name], BaseEstimator)
        learnt = {key: fields.pop(key) for key in list(fields) if is_estimator and _is_learnt(key)}
        vars(value := _CLASSES[name](**fields)).update(learnt)
        return value
    content = _unpack(content, file)
    match name:
        case "tensor":
            return file.read(content)
        case "array":
            return pd.Series(content[1], dtype=object).to_numpy().astype(content[0])
        case "sparse":
            matrix = sparse.csr_array(tuple(content[:3]), content[3])
            matrix.check_format()  # SciPy's routines trust the indices
            return matrix
        case "dict":
            return dict(zip(*content, strict=True))
        case "Interval":
            return pd.Interval(*content)
    return (_CONTAINERS.get(name) or _READERS[name])(content)
