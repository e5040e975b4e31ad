"""A fitted classifier, for Python."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from polyseme.classify.arrays import Array, Reals
from polyseme.classify.base import normalised, probabilities
from polyseme.data.table import Table
from polyseme.data.table.chunks import frame_chunks
from polyseme.errors import DataError, UsageError
from polyseme.files import StrPath
from polyseme.pipelines.settings import ModelSettings
from polyseme.pipelines.tabular.fitted import Fitted

_NAME = "data"


def load_classifier(
    path: StrPath,
    *,
    model: StrPath | None = None,
    options: StrPath | None = None,
    precision: str = "float32",
    device: str = "cpu",
    threads: int | None = None,
) -> "TableClassifier":
    """Read what `polyseme classify fit` saved.

    Args:
        model, options: where its biLM is now, if it has one and that has moved.
        precision, device, threads: how to run that, as for `polyseme.load`.
    """
    settings = ModelSettings(model, options, precision=precision, device=device, threads=threads)
    return TableClassifier(Fitted.load(path), settings)


class TableClassifier:
    """Predicts as `polyseme classify predict` does. Make one with `load_classifier`.

    `data` is a DataFrame, whose columns are matched by name; rows, with the columns in the order of
    training; or just texts, for a classifier of one column. One that was fitted with `--vectors`
    also needs `vectors`: such a file, or an array with a row for each row.
    """

    def __init__(self, fitted: Fitted, settings: ModelSettings) -> None:
        self._fitted, self._settings = fitted, settings
        self._elmo = fitted.open_bilm(settings)

    @property
    def classes_(self) -> Array:
        """The labels, as the training file spelt them, in the order of `predict_proba`."""
        return np.array(self._fitted.learner.classes, dtype=object)

    def predict(self, data: Any, *, vectors: Any = None) -> Array:
        return np.asarray(self.classes_[self._scores(data, vectors).argmax(axis=1)])

    def predict_proba(self, data: Any, *, vectors: Any = None) -> Reals:
        self._fitted.require_probabilities()
        return probabilities(self._scores(data, vectors))

    def predict_log_proba(self, data: Any, *, vectors: Any = None) -> Reals:
        self._fitted.require_probabilities()
        return normalised(self._scores(data, vectors))

    def __repr__(self) -> str:
        fitted = self._fitted
        return f"<TableClassifier: {fitted.method} for {fitted.schema.target!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._fitted, self._settings)

    def _scores(self, data: Any, vectors: Any) -> Reals:
        fitted, schema = self._fitted, self._fitted.schema
        if vectors is None and not schema.columns and isinstance(data, np.ndarray):
            data, vectors = pd.DataFrame(index=range(len(data))), data
        frame, has_names = _as_frame(data)
        scores = [np.empty((0, len(self.classes_)))]
        if not len(frame):
            return scores[0]
        is_array = not isinstance(vectors, str | os.PathLike | None)
        if is_array:
            schema, vectors = replace(schema, id=None), self._checked(vectors, len(frame))
        names = [str(name).strip() for name in frame.columns] if has_names else []
        table = Table(name=_NAME, columns=names, width=frame.shape[1], rows=iter(()))
        places = schema.locate(table)
        join = None if is_array else fitted.open_vectors(vectors)
        if join and places.id is None and len(frame) != len(join.file):
            raise join.unpaired(_NAME, len(frame))
        featurise = fitted.featuriser(places, self._elmo, join)
        used = {*places.columns.values(), places.id}
        for chunk in frame_chunks(frame, _NAME, used, schema.with_commas(places)):
            features, kept = featurise(chunk)
            if len(kept) < len(chunk):
                row = min(set(range(len(chunk))).difference(kept.tolist()))
                raise DataError(f"{chunk.where(row)}: this row's id is not in {vectors}.")
            if is_array:
                joined = np.hstack([vectors[chunk.lines], features.vectors])
                features = replace(features, vectors=joined)
            scores.append(fitted.learner.scores(features))
        return np.vstack(scores)

    def _checked(self, vectors: Any, n_rows: int) -> Array:
        vectors = np.asarray(vectors, dtype=np.float32)
        if vectors.ndim < 2 or len(vectors) != n_rows:
            raise UsageError(f"vectors has shape {vectors.shape}, and there are {n_rows:,} rows.")
        vectors = vectors.reshape(n_rows, -1)
        self._fitted.check_vectors("The array", vectors.shape[1])
        return np.asarray(vectors)


def _as_frame(data: Any) -> tuple[pd.DataFrame, bool]:
    """The rows, and whether their columns have names."""
    if isinstance(data, pd.DataFrame):
        return data, True
    if isinstance(data, str | bytes) or not isinstance(data, Iterable):
        raise UsageError(f"Expected a DataFrame or a list of texts or rows. Write [{data!r:.40}].")
    if isinstance(data, Mapping):
        is_one_row = all(map(pd.api.types.is_scalar, data.values()))
        return pd.DataFrame([data] if is_one_row else dict(data)), True
    rows = data if isinstance(data, np.ndarray) else list(data)
    return pd.DataFrame(rows), bool(len(rows)) and isinstance(rows[0], Mapping)
