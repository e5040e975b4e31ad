"""What speaks for each class, and why one row got its label."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from polyseme.arrays import Doubles
from polyseme.classify.base import Indicator
from polyseme.data.tables.chunks import Chunk
from polyseme.data.tables.typed import cell_text
from polyseme.errors import DataError, UsageError
from polyseme.metrics.classification import natural_order
from polyseme.pipelines.tabular.encoding import TextEncoder
from polyseme.pipelines.tabular.features import Features
from polyseme.pipelines.tabular.fitted import FittedClassifier
from polyseme.pipelines.tabular.join import join_vectors
from polyseme.pipelines.tabular.labels import UNLABELLED, LabelReader
from polyseme.pipelines.tabular.model import Feature, has_evidence
from polyseme.pipelines.tabular.neighbours import (
    IDENTICAL,
    MOST_EXAMPLES,
    TextSpace,
    row_texts,
    sample_rows,
    similarities,
)
from polyseme.pipelines.tabular.options import METHODS
from polyseme.pipelines.tabular.reading import NewRows, open_rows
from polyseme.pipelines.tabular.schema import display_name
from polyseme.pipelines.tabular.words import is_bucket, split_term
from polyseme.wording import counted

Weights = defaultdict[str, float]  # by the feature's description
_N_EXAMPLES = 3


class Reason(NamedTuple):
    feature: str
    weight: float  # in log-odds


class NearestText(NamedTuple):
    text: str
    label: str
    similarity: float  # a cosine


@dataclass(frozen=True, kw_only=True)
class RowExplanation:
    """Why a row got its label."""

    where: str
    prediction: str
    probability: float | None
    runner_up: str
    margin: float  # the log-odds of the prediction against the runner-up
    reasons: list[Reason]  # the weightiest first; they add up to `margin`
    examples: list[NearestText] = field(default_factory=list)


class _FeatureNames:
    def __init__(self, fitted: FittedClassifier) -> None:
        self._fitted = fitted
        self._texts = [display_name(column.name) for column in fitted.schema.texts]

    def column(self, feature: Feature) -> str:
        return display_name(self._fitted.model.columns[feature.place].name)

    def token(self, text: int, word: str) -> str:
        return f'"{word}"' + (f" in {self._texts[text]}" if self._texts[1:] else "")

    def text_of(self, feature: Feature) -> int | None:
        """Which text a vector's value is of; None if it is from a file."""
        fitted = self._fitted
        if (place := feature.place - fitted.joined_dim) < 0:
            return None
        return place * len(self._texts) // (fitted.model.vector_dim - fitted.joined_dim)

    def vector(self, feature: Feature) -> str:
        text = self.text_of(feature)
        return "the vector" if text is None else f"the vector of {self._texts[text]}"

    def indicator(self, feature: Feature, indicator: Indicator) -> str:
        if feature.source == "vector":  # whose values mean nothing one by one
            return self.vector(feature)
        if feature.source == "word":
            if is_bucket(term := self._fitted.schema.vocabulary.terms[feature.place]):
                return "words that one row has"
            word = self.token(*split_term(term))
            return f"no {word}" if indicator.sign == "low" else word
        if indicator.spread:
            return f"{self.column(feature)} has a {indicator.spread} range"
        value = indicator.sign if feature.category is None else feature.category
        relation = "is not" if feature.category is not None and indicator.sign == "low" else "is"
        shown = "a rare or private value" if is_bucket(value) else cell_text(value) or "blank"
        return f"{self.column(feature)} {relation} {shown}"


def telling_features(fitted: FittedClassifier, top: int) -> dict[str, list[Reason]]:
    """For each class, what adds most to its textbook log-odds, on average over its own rows.

    Beside a text's words, its vector is left out: it would head each list and tell nothing.
    """
    features, names = fitted.model.features(), _FeatureNames(fitted)
    found, lists_vectors = {}, fitted.model.on_words is None
    for code, label in enumerate(fitted.model.classes):
        weights: Weights = defaultdict(float)
        for indicator in fitted.model.indicators(code):
            feature = features[indicator.column]
            is_listed = lists_vectors if feature.source == "vector" else len(weights) <= top
            if is_listed:
                weights[names.indicator(feature, indicator)] += float(indicator.strength)
        found[label] = _ranked(weights)[:top]
    return {label: found[label] for label in sorted(found, key=natural_order)}


def explain_row(
    fitted: FittedClassifier, rows: NewRows, number: int, top: int
) -> tuple[RowExplanation, Features]:
    """With the row's features. `number` counts the rows under the header, from 1."""
    chunk, row, cells = _read_row(fitted, rows, number)
    (scores,), (logs,) = fitted.score(row)
    best, second = np.argsort(-scores, kind="stable")[:2]
    weights: Weights = defaultdict(float)
    if has_evidence(row)[0]:
        with np.errstate(invalid="ignore"):  # what is impossible in both classes favours neither
            evidence = fitted.model.evidence(row)
            gaps = np.nan_to_num(evidence[best] - evidence[second], posinf=np.inf, neginf=-np.inf)
        for name, weight in _row_reasons(fitted, cells, gaps):
            weights[name] += weight
        encoder = rows.encoder
        if encoder and encoder.spec.pool == "mean" and METHODS[fitted.method].is_discriminant:
            _share_among_tokens(weights, fitted, encoder, cells, [best, second])

    # Calibration shrinks the log-odds, and with them each feature's part.
    margin, gap = float(logs[best] - logs[second]), float(scores[best] - scores[second])
    scale = margin / gap if 0 < gap < np.inf else 1
    reasons = [Reason(name, scale * weight) for name, weight in _ranked(weights)]
    shown = reasons[:top]
    if reasons[top:]:
        name = counted(len(reasons) - top, "other")
        shown.append(Reason(name, sum(reason.weight for reason in reasons[top:])))
    if np.isfinite(rest := margin - sum(reason.weight for reason in shown)) and abs(rest) > 1e-4:
        is_quadratic = fitted.method == "lda-gaussian"
        shown.append(Reason("the classes' sizes" + " and spreads" * is_quadratic, rest))
    explanation = RowExplanation(
        where=chunk.where(0),
        prediction=fitted.model.classes[best],
        probability=float(np.exp(logs[best])) if fitted.has_probabilities else None,
        runner_up=fitted.model.classes[second],
        margin=margin,
        reasons=shown,
    )
    return explanation, row


def nearest_examples(fitted: FittedClassifier, rows: NewRows, row: Features) -> list[NearestText]:
    """The labelled texts of `rows` that are most like this row's, apart from its own."""
    schema = replace(fitted.schema, columns=fitted.schema.texts, id=None)
    row = replace(row, vectors=row.vectors[bool(fitted.joined_dim) :])
    fitted, rows = replace(fitted, schema=schema, joined_dim=0), replace(rows, vectors=None)
    read_labels = LabelReader(schema.label_map)
    with open_rows(fitted, rows, needs_target=True) as opened:
        target, columns = opened.indices.target or 0, list(opened.indices.columns.values())
        labelled = (
            chunk.select(np.flatnonzero(read_labels(chunk, target) != UNLABELLED).tolist())
            for chunk in opened.chunks
        )
        chunks = sample_rows(labelled, MOST_EXAMPLES)
    if not chunks:
        raise DataError(f"{opened.table.name} has no rows with a label.")
    features = [opened.featurise(chunk, []) for chunk in chunks]
    space = TextSpace(features, has_top_layer=fitted.has_top_layer)
    (found,) = similarities(space.place(row), space.examples).tolist()
    pairs = (zip(row_texts(c, columns), read_labels(c, target), strict=True) for c in chunks)
    ranked = Counter(dict(zip(chain(*pairs), found, strict=True))).most_common()
    examples = (NearestText(*pair, value) for pair, value in ranked if 0 < value < IDENTICAL)
    return list(islice(examples, _N_EXAMPLES))


def _read_row(
    fitted: FittedClassifier, rows: NewRows, number: int
) -> tuple[Chunk, Features, dict[str, str]]:
    """The row, its features, and its cells by the classifier's names for their columns."""
    n_before, found = 0, None
    with open_rows(fitted, rows) as opened:
        for chunk in opened.chunks:
            _, joined, kept = join_vectors(chunk, opened.join)
            if 0 <= (at := number - 1 - n_before) < len(chunk):
                found = chunk.select([at]), [part[kept == at] for part in joined]
                if not opened.join:  # with vectors, all the rows have to be checked
                    break
            n_before += len(chunk)
        if found is None:
            name = opened.table.name
            raise UsageError(f"{name} has {n_before:,} rows, so there is no row {number}.")
        chunk, joined = found
        features = None if joined and not len(joined[0]) else opened.featurise(chunk, joined)
        opened.finish("can't be explained")
    if features is None:
        raise DataError(f"{chunk.where(0)}: this row's id is not in {rows.vectors}.")
    cells = {name: chunk.texts(at)[0] for name, at in opened.indices.columns.items()}
    return chunk, features, cells


def _row_reasons(
    fitted: FittedClassifier, cells: dict[str, str], gaps: Doubles
) -> Iterator[tuple[str, float]]:
    """The row's own cells and words are named, since the classifier may have only their hashes."""
    names, features, schema = _FeatureNames(fitted), fitted.model.features(), fitted.schema
    words = {
        schema.vocabulary.find(term): names.token(*split_term(term))
        for at, column in enumerate(schema.texts)
        for term in schema.vocabulary.terms_in(cells[column.name], at)
    }
    for at in np.flatnonzero(gaps):
        feature = features[at]
        if feature.source == "column":
            cell = cells[fitted.model.columns[feature.place].name]
            name = f"{names.column(feature)} is {cell or 'blank'}"
        elif feature.source == "vector":
            name = names.vector(feature)
        else:
            name = words.get(feature.place, "the words that it lacks")
        yield name, float(gaps[at])


def _share_among_tokens(
    weights: Weights,
    fitted: FittedClassifier,
    encoder: TextEncoder,
    cells: dict[str, str],
    pair: list[int],
) -> None:
    """A linear score of a mean vector is the mean of its tokens' scores."""
    features, names, model = fitted.model.features(), _FeatureNames(fitted), fitted.model.solve()[0]
    for text_at, column in enumerate(fitted.schema.texts):
        places = [
            at
            for at, feature in enumerate(features)
            if feature.source == "vector" and names.text_of(feature) == text_at
        ]
        words, vectors = encoder.by_token(cells[column.name])
        if words:
            scores = vectors @ np.subtract(*model.weights[places][:, pair].T)
            total = weights.pop(names.vector(features[places[0]]), 0.0)
            shares = (scores - scores.mean() + total) / len(words)
            for word, share in zip(words, shares, strict=True):
                weights[names.token(text_at, word.casefold())] += float(share)


def _ranked(weights: Weights) -> list[Reason]:
    """Of two weights that differ only by rounding, `is a` comes before `is not b`."""
    reasons = map(Reason._make, weights.items())
    return sorted(reasons, key=lambda r: (-round(abs(r.weight), 9), " is not " in r.feature))
