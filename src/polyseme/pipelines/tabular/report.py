"""What a classifier's report shows, worked out from a sample of the rows.

People send reports to others, so one names no word or category that is private or that a single
row has.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from polyseme.arrays import Doubles
from polyseme.classify import LinearDiscriminantAnalysis
from polyseme.classify.arrays import Array, Matrix, dense
from polyseme.data.tables.typed import cell_text
from polyseme.files import StrPath
from polyseme.pipelines.tabular.evaluation import Evaluation
from polyseme.pipelines.tabular.features import LabelledRows
from polyseme.pipelines.tabular.fitted import FittedClassifier
from polyseme.pipelines.tabular.model import as_matrix
from polyseme.pipelines.tabular.options import METHODS
from polyseme.pipelines.tabular.plan import is_readable
from polyseme.pipelines.tabular.schema import UNTICKED, display_name
from polyseme.pipelines.tabular.words import is_bucket, split_term
from polyseme.report.classifier import write_classifier_report
from polyseme.report.distributions import Distribution
from polyseme.report.projection import Projection

_N_ROWS = 20_000
_N_PROJECTED = 4000
# A naive Bayes model has no projection, so an LDA is fitted to this much of the sample.
_MOST_WORDS, _MOST_CATEGORIES, _MOST_COLUMNS = 500, 20, 4096
_N_TELLING_WORDS = 24


def write_report(path: StrPath, fitted: FittedClassifier, evaluation: Evaluation) -> None:
    facts = {
        evaluation.measure: f"{evaluation.accuracy:.1%}",
        "Majority baseline": f"{evaluation.baseline:.1%}",
        "Method": fitted.method,
        "Rows scored": f"{evaluation.n_rows:,}",
        "Classes": f"{len(fitted.model.classes):,}",
    }
    note = "The classifier's own directions. Any grey lines are its boundaries in this view."
    if not METHODS[fitted.method].is_discriminant:
        note = (
            "Naive Bayes has no projection, so this is an LDA of the same rows. Any grey lines "
            "are that LDA's boundaries in this view."
        )
    note += " Rows that a projection was fitted on look better separated than new ones will."
    write_classifier_report(
        path,
        title=f"Predicting {display_name(fitted.schema.target)} in {Path(evaluation.name).name}",
        facts=facts,
        confusion=evaluation.confusion,
        projection=_projection(fitted, evaluation.sample.at_most(_N_PROJECTED)),
        projection_note=note,
        distributions=_distributions(fitted, evaluation.sample.at_most(_N_ROWS)),
    )


def _projection(fitted: FittedClassifier, batches: list[LabelledRows]) -> Projection | None:
    """None if the classes' means all coincide."""
    labels = np.concatenate([rows.labels for rows in batches])
    if METHODS[fitted.method].is_discriminant:
        estimator = fitted.model.estimators[0]
        matrices = [fitted.model.inputs(rows.features)[0] for rows in batches]
    else:
        matrices = [_dense_approximation(fitted, batches)]
        estimator = LinearDiscriminantAnalysis(shrinkage="auto").fit(matrices[0], labels)
    points = np.vstack([estimator.transform(matrix)[:, :2] for matrix in matrices])
    if not points.shape[1]:
        return None
    model, is_fisher = estimator.solve(), fitted.method == "fisher"
    means = estimator.transform(model.means)[:, :2]

    def nearness(places: Doubles) -> Doubles:
        return np.asarray(-np.abs(places - means.T))

    return Projection(
        points=points,
        labels=labels.tolist(),
        classes=estimator.classes_.tolist(),
        means=means,
        scores=nearness if is_fisher else model.scores_at,
        shares=[1.0] if is_fisher else model.separations[:2].tolist(),
    )


def _dense_approximation(fitted: FittedClassifier, batches: list[LabelledRows]) -> Matrix:
    """The commonest words and categories as numbers, and the mean in place of a missing cell."""
    columns = []
    for at, column in enumerate(fitted.model.columns):
        if column.kind == "category":
            common = _count(_cells(batches, at)).most_common(_MOST_CATEGORIES)
            column = replace(column, categories=[category for category, _ in common])
        columns.append(column)
    words = np.argsort(-_count_words(batches), kind="stable")[:_MOST_WORDS]
    blocks = (
        as_matrix(columns, replace(rows.features, words=rows.features.words[:, words].log1p()))
        for rows in batches
    )
    matrix = np.vstack([dense(block[:, :_MOST_COLUMNS]) for block in blocks])
    is_missing = np.isnan(matrix)
    means = np.nansum(matrix, axis=0) / np.maximum((~is_missing).sum(axis=0), 1)
    return np.where(is_missing, means, matrix) if matrix.shape[1] else np.zeros((len(matrix), 1))


def _distributions(fitted: FittedClassifier, batches: list[LabelledRows]) -> Iterator[Distribution]:
    """Each column's, and then those of the most telling words."""
    labels = np.concatenate([rows.labels for rows in batches])
    for at, column in enumerate(fitted.model.columns):
        name, cells = display_name(column.name), _cells(batches, at)
        if column.kind == "number":
            yield Distribution.of_numbers(name, cells, labels)
            continue
        shown = {
            value: cell_text(value) if _may_show(value, count) else "(rare or private)"
            for value, count in _count(cells).items()
        }
        shown[UNTICKED] = "(blank)"
        yield Distribution.of_categories(name, [shown.get(c, "") for c in cells.tolist()], labels)
    if chosen := _telling_words(fitted, _count_words(batches)):
        present = dense(sparse.vstack([rows.features.words[:, chosen] for rows in batches])) > 0
        words = [split_term(fitted.schema.vocabulary.terms[at])[1] for at in chosen]
        yield Distribution.of_flags("The most telling words", words, present, labels)


def _telling_words(fitted: FittedClassifier, n_rows: Array) -> list[int]:
    """`n_rows` says in how many of the sample's rows each word occurs."""
    model, terms = fitted.model, fitted.schema.vocabulary.terms
    first_word = len(model.features()) - len(terms)
    chosen: list[int] = []
    for code in range(min(len(model.classes), _N_TELLING_WORDS) if terms else 0):
        places = (
            indicator.column - first_word
            for indicator in model.indicators(code)
            if indicator.sign != "low"
        )
        telling = [at for at in places if at >= 0 and _may_show(terms[at], n_rows[at])]
        chosen += telling[: max(_N_TELLING_WORDS // len(model.classes), 1)]
    return list(dict.fromkeys(chosen))


def _may_show(value: str | float, n_rows: int) -> bool:
    return is_readable(value, n_rows) and not is_bucket(value)


def _count_words(batches: list[LabelledRows]) -> Array:
    return np.asarray(sum((rows.features.words > 0).sum(axis=0) for rows in batches))


def _count(cells: Array) -> Counter[str | float]:
    return Counter(cells[pd.notna(cells)].tolist())


def _cells(batches: list[LabelledRows], at: int) -> Array:
    return np.concatenate([rows.features.columns[at] for rows in batches])
