"""Predicting a table's rows, as arrays or into a file."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from polyseme.arrays import Doubles
from polyseme.classify.arrays import Indices
from polyseme.data.tables.output import table_output, write_table
from polyseme.errors import DataError
from polyseme.pipelines.tabular.features import Features
from polyseme.pipelines.tabular.fitted import FittedClassifier
from polyseme.pipelines.tabular.reading import NewRows, OpenTable, open_rows
from polyseme.pipelines.tabular.schema import PREDICTION, PROBABILITY, column_names
from polyseme.pipelines.tabular.sheet import CONFIDENCE, earlier_columns


def _is_predictions(header: list[str]) -> bool:
    """Whether a header ends in the columns that `write_predictions` adds."""
    own = [name for name in header if not name.startswith(PROBABILITY)]
    return own[-1:] == [PREDICTION]


PREDICTIONS = table_output("a table of predictions", _is_predictions)


def predict_rows(fitted: FittedClassifier, rows: NewRows) -> Iterator[tuple[Indices, Doubles]]:
    """Some rows at a time, the predicted classes' numbers and the log-probabilities."""
    with open_rows(fitted, rows) as opened:
        lacking = None
        for chunk, features, kept in opened.read("get no prediction"):
            if len(kept) < len(chunk):
                lacking = lacking or chunk.where(np.setdiff1d(range(len(chunk)), kept)[0])
            yield from _predict(fitted, features)
    if lacking:
        raise DataError(f"{lacking}: this row's id is not in {rows.vectors}.")


def write_predictions(
    fitted: FittedClassifier,
    rows: NewRows,
    output: Path | None,
    *,
    with_proba: bool,
    min_probability: float,
) -> int:
    """Write each row with its prediction, and return the number of rows."""
    if with_proba:
        fitted.require_probabilities()
    classes = fitted.model.classes
    added = [PREDICTION, *(f"{PROBABILITY}{label}" for label in classes if with_proba)]
    n_rows = 0

    def answers(features: Features) -> Iterator[list[Any]]:
        for codes, logs in _predict(fitted, features):
            for code, row in zip(codes, logs, strict=True):
                label = classes[code] if np.exp(row[code]) >= min_probability else None
                yield [label, *(np.exp(row).tolist() if with_proba else ())]

    def lines(opened: OpenTable) -> Iterator[list[Any]]:
        nonlocal n_rows
        for chunk, features, kept in opened.read("get no prediction"):
            found, has_answer = answers(features), set(kept.tolist())
            for row, cells in enumerate(chunk.given):
                yield [*cells, *(next(found) if row in has_answer else [None] * len(added))]
            n_rows += len(chunk)

    with open_rows(fitted, rows, keeps_values=True) as opened:
        body = lines(opened)
        first = list(islice(body, 1))  # so that most mistakes show before anything is printed
        header = [*_input_names(fitted, opened, added), *added]
        # That vectors don't fit the rows shows only after the last row.
        write_table(output, header, chain(first, body), is_held_back=bool(opened.join))
    return n_rows


def _predict(fitted: FittedClassifier, features: Features) -> Iterator[tuple[Indices, Doubles]]:
    for block in fitted.model.blocks(len(features)):
        scores, logs = fitted.score(features.select(block))
        yield scores.argmax(axis=1), logs


def _input_names(fitted: FittedClassifier, opened: OpenTable, added: list[str]) -> list[str]:
    names = column_names(opened.table)
    if not opened.table.columns:  # call them what training did
        for name, at in opened.indices.columns.items():
            names[at] = name if fitted.schema.has_header else names[at]
        names = ["text"] if names == ["0"] and fitted.schema.texts else names
    taken = {*names, *added}
    outdated = np.flatnonzero(np.isin(names, added)).tolist()
    # An earlier round's confidence must not pass for that of the new prediction.
    outdated += [at for name, at in earlier_columns(names).items() if name == CONFIDENCE]
    for at in outdated:
        while names[at] in taken:
            names[at] = f"input_{names[at]}"
    return names
