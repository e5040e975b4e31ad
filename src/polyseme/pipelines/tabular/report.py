"""`--report`: what it shows, worked out from a sample of the rows."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from polyseme.classify import LinearDiscriminantAnalysis, direct
from polyseme.classify.arrays import Array, Matrix, Reals, dense
from polyseme.data.table.typed import cell_text
from polyseme.files import StrPath
from polyseme.metrics.classification import Confusion
from polyseme.pipelines.tabular.fitted import Fitted
from polyseme.pipelines.tabular.learner import as_matrix
from polyseme.pipelines.tabular.methods import METHODS
from polyseme.pipelines.tabular.sample import Rows, Sample
from polyseme.pipelines.tabular.schema import display_name
from polyseme.pipelines.tabular.words import split_term
from polyseme.report.classifier import write_classifier_report
from polyseme.report.distributions import Distribution
from polyseme.report.projection import Projection

_N_ROWS = 20_000
_N_PROJECTED = 4000
# A naive Bayes model has no projection, so an LDA is fitted to this much of the sample.
_MOST_WORDS, _MOST_CATEGORIES, _MOST_COLUMNS = 500, 20, 4096
_N_TELLING_WORDS = 24


def write_report(
    path: StrPath, fitted: Fitted, confusion: Confusion, sample: Sample, *, name: str, how: str
) -> None:
    """`how` names the accuracy: it is cross-validated, or on new rows."""
    facts = {
        how: f"{confusion.accuracy:.1%}",
        "Majority baseline": f"{confusion.majority()[1]:.1%}",
        "Method": fitted.method,
        "Rows scored": f"{confusion.n_rows:,}",
        "Classes": f"{len(fitted.learner.classes):,}",
    }
    note = "The classifier's own directions, with the class means and its boundary in this view."
    if not METHODS[fitted.method].is_discriminant:
        note = (
            "Naive Bayes has no projection, so this is an LDA of the same rows, with its class "
            "means and its boundary in this view."
        )
    note += " Rows that a projection was fitted on look better separated than new ones will."
    write_classifier_report(
        path,
        title=f"Predicting {display_name(fitted.schema.target)} in {name}",
        facts=facts,
        confusion=confusion,
        projection=_projection(fitted, sample),
        projection_note=note,
        distributions=_distributions(fitted, sample),
    )


def _projection(fitted: Fitted, sample: Sample) -> Projection | None:
    """None if the classes' means all coincide."""
    learner, pieces = fitted.learner, sample.some(_N_PROJECTED)
    labels = np.concatenate([piece.labels for piece in pieces])
    if METHODS[fitted.method].is_discriminant:
        estimator = learner.estimators[0]
        points = np.vstack([estimator.transform(learner.inputs(p.features)[0]) for p in pieces])
    else:
        matrix = _stand_in(fitted, pieces)
        estimator = LinearDiscriminantAnalysis(shrinkage="auto").fit(matrix, labels)
        points = estimator.transform(matrix)
    if not points.shape[1]:
        return None
    model, classes = direct.solved(estimator), estimator.classes_.tolist()
    means = estimator.transform(model.means)[:, :2]

    def nearness(places: Reals) -> Reals:
        return np.asarray(-np.abs(places - means.T))

    is_fisher = fitted.method == "fisher"
    return Projection(
        points=points[:, :2],
        labels=labels.tolist(),
        classes=classes,
        means=means,
        scores=nearness if is_fisher else model.scores_at,
        shares=[1.0] if is_fisher else model.separations[:2].tolist(),
    )


def _stand_in(fitted: Fitted, pieces: list[Rows]) -> Matrix:
    """The commonest words and categories as numbers, and the mean in place of a missing cell."""
    columns, terms = [], Counter[str]()
    for at, column in enumerate(fitted.learner.columns):
        if column.kind == "category":
            counts = Counter(cell for cell in _cells(pieces, at).tolist() if cell == cell)
            column = replace(
                column, categories=[c for c, _ in counts.most_common(_MOST_CATEGORIES)]
            )
        columns.append(column)
    for piece in pieces:
        words = piece.features.words
        terms.update(dict(zip(words.terms, (words.counts > 0).sum(axis=0).tolist(), strict=True)))
    vocabulary = {term: at for at, (term, _) in enumerate(terms.most_common(_MOST_WORDS))}
    blocks = (
        as_matrix(columns, p.features, p.features.words.over(vocabulary).log1p()) for p in pieces
    )
    matrix = np.vstack([dense(block[:, :_MOST_COLUMNS]) for block in blocks])
    is_missing = np.isnan(matrix)
    means = np.nansum(matrix, axis=0) / np.maximum((~is_missing).sum(axis=0), 1)
    return np.where(is_missing, means, matrix) if matrix.shape[1] else np.zeros((len(matrix), 1))


def _distributions(fitted: Fitted, sample: Sample) -> Iterator[Distribution]:
    """Each column's, and then those of the most telling words."""
    learner, pieces = fitted.learner, sample.some(_N_ROWS)
    labels = np.concatenate([piece.labels for piece in pieces])
    for at, column in enumerate(learner.columns):
        name = display_name(column.name)
        cells = _cells(pieces, at)
        if column.kind == "number":
            yield Distribution.of_numbers(name, cells, labels)
        else:
            yield Distribution.of_categories(name, list(map(cell_text, cells.tolist())), labels)
    if learner.vocabulary:
        features, terms = learner.features(), list(learner.vocabulary)
        each = max(_N_TELLING_WORDS // len(learner.classes), 1)
        telling = [
            term
            for code in range(min(len(learner.classes), _N_TELLING_WORDS))
            for term in [
                terms[features[clue.column].place]
                for clue in learner.clues(code)
                if features[clue.column].source == "word" and clue.sign != "low"
            ][:each]
        ]
        chosen = {term: at for at, term in enumerate(dict.fromkeys(telling))}
        present = dense(sparse.vstack([piece.features.words.over(chosen) for piece in pieces])) > 0
        words = [split_term(term)[1] for term in chosen]
        yield Distribution.of_flags("The most telling words", words, present, labels)


def _cells(pieces: list[Rows], at: int) -> Array:
    return np.concatenate([piece.features.columns[at] for piece in pieces])
