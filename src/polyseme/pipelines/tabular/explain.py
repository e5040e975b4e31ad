"""`classify explain`: what speaks for each class, and why one row got its label."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from polyseme.classify.arrays import Reals
from polyseme.classify.base import probabilities
from polyseme.data.table.typed import cell_text
from polyseme.embedder import Embedder
from polyseme.errors import DataError, UsageError
from polyseme.metrics.classification import natural_order
from polyseme.pipelines.tabular.apply import Data, open_rows
from polyseme.pipelines.tabular.features import Features
from polyseme.pipelines.tabular.fitted import Fitted
from polyseme.pipelines.tabular.learner import Feature
from polyseme.pipelines.tabular.methods import METHODS
from polyseme.pipelines.tabular.schema import display_name
from polyseme.pipelines.tabular.words import split_term


class Reason(NamedTuple):
    feature: str
    weight: float  # in log-odds


@dataclass(frozen=True, kw_only=True)
class RowExplanation:
    where: str
    prediction: str
    probability: float | None
    runner_up: str
    margin: float  # the log-odds of the one against the other
    reasons: list[Reason]  # the weightiest first; they add up to `margin`


class _Names:
    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted
        self._terms = list(fitted.learner.vocabulary)
        self._texts = [display_name(column.name) for column in fitted.schema.texts]

    def column(self, feature: Feature) -> str:
        return display_name(self._fitted.learner.columns[feature.place].name)

    def word(self, feature: Feature) -> str:
        return self.token(*split_term(self._terms[feature.place]))

    def token(self, text: int, word: str) -> str:
        return f'"{word}"' + (f" in {self._texts[text]}" if self._texts[1:] else "")

    def text_of(self, feature: Feature) -> int | None:
        """Which text a vector's value is of; None if it is from a file."""
        fitted = self._fitted
        if (place := feature.place - fitted.joined_dim) < 0:
            return None
        return place * len(self._texts) // (fitted.learner.vector_dim - fitted.joined_dim)

    def vector(self, feature: Feature) -> str:
        text = self.text_of(feature)
        return "the vector" if text is None else f"the vector of {self._texts[text]}"


def telling_features(fitted: Fitted, top: int) -> dict[str, list[Reason]]:
    """For each class, what adds most to its log-odds, on average over its own rows."""
    learner, names = fitted.learner, _Names(fitted)
    features = learner.features()

    def describe(feature: Feature, sign: Any, spread: str) -> str:
        if feature.source == "vector":  # whose values mean nothing one by one
            return names.vector(feature)
        if feature.source == "word":
            return f"no {names.word(feature)}" if sign == "low" else names.word(feature)
        if feature.category is not None:
            relation = "is not" if sign == "low" else "is"
            return f"{names.column(feature)} {relation} {cell_text(feature.category)}"
        if spread:
            return f"{names.column(feature)} has a {spread} range"
        return f"{names.column(feature)} is {cell_text(sign)}"

    found = {}
    for code, label in enumerate(learner.classes):
        weights: defaultdict[str, float] = defaultdict(float)
        for clue in learner.clues(code):
            if len(weights) <= top or features[clue.column].source == "vector":
                name = describe(features[clue.column], clue.sign, clue.spread)
                weights[name] += float(clue.strength)
        found[label] = _ranked(weights)[:top]
    return {label: found[label] for label in sorted(found, key=natural_order)}


def explain_row(fitted: Fitted, data: Data, number: int, top: int) -> RowExplanation:
    """`number` counts the rows under the header, from 1."""
    with open_rows(fitted, data) as opened:
        before = 0
        for chunk in opened.chunks:
            if number <= before + len(chunk):
                break
            before += len(chunk)
        else:
            raise UsageError(
                f"{opened.table.name} has {before:,} rows, so there is no row {number}."
            )
        if (join := opened.featurise.join) and opened.featurise.places.id is None:
            if (n_rows := before + len(chunk) + sum(map(len, opened.chunks))) != len(join.file):
                raise join.unpaired(opened.table.name, n_rows)
            join.skip(number - 1)
        chunk = chunk.select([number - before - 1])
        row, kept = opened.featurise(chunk)
        if not len(kept):
            raise DataError(f"{chunk.where(0)}: this row's id is not in {data.vectors}.")
        places = opened.featurise.places.columns
        texts = [chunk.texts(places[column.name])[0] for column in fitted.schema.texts]
    learner = fitted.learner
    scores = learner.scores(row)
    best, second = np.argsort(-scores[0], kind="stable")[:2]
    weights: defaultdict[str, float] = defaultdict(float)
    with np.errstate(invalid="ignore"):  # what is impossible in both classes favours neither
        evidence = learner.evidence(row)
        gaps = np.nan_to_num(evidence[best] - evidence[second], posinf=np.inf, neginf=-np.inf)
    for name, weight in _row_reasons(fitted, row, gaps):
        weights[name] += weight
    if opened.elmo and fitted.bilm and fitted.bilm.pool == "mean":
        _share_among_tokens(weights, fitted, opened.elmo, texts, (best, second))

    reasons, margin = _ranked(weights), float(scores[0, best] - scores[0, second])
    shown = reasons[:top]
    if reasons[top:]:
        shown.append(Reason(f"{len(reasons) - top:,} others", sum(r.weight for r in reasons[top:])))
    if np.isfinite(rest := margin - sum(reason.weight for reason in shown)) and abs(rest) > 1e-4:
        is_quadratic = fitted.method == "lda-gaussian"
        shown.append(Reason("the classes' sizes" + " and spreads" * is_quadratic, rest))
    return RowExplanation(
        where=chunk.where(0),
        prediction=learner.classes[best],
        probability=float(probabilities(scores)[0, best]) if fitted.has_probabilities else None,
        runner_up=learner.classes[second],
        margin=margin,
        reasons=shown,
    )


def _row_reasons(fitted: Fitted, row: Features, gaps: Reals) -> Iterator[tuple[str, float]]:
    names, features = _Names(fitted), fitted.learner.features()
    present = {fitted.learner.vocabulary.get(term) for term in row.words.terms}
    for at in np.flatnonzero(gaps):
        feature = features[at]
        if feature.source == "column":
            name = f"{names.column(feature)} is {cell_text(row.columns[feature.place][0])}"
        elif feature.source == "vector":
            name = names.vector(feature)
        else:
            name = names.word(feature) if feature.place in present else "the words that it lacks"
        yield name, float(gaps[at])


def _share_among_tokens(
    weights: dict[str, float], fitted: Fitted, elmo: Embedder, texts: list[str], pair: Any
) -> None:
    """A linear score of a mean vector is the mean of its tokens' scores."""
    learner, names = fitted.learner, _Names(fitted)
    if not METHODS[fitted.method].is_discriminant or fitted.bilm is None:
        return
    features, (model,) = learner.features(), learner.models()
    for text_at, text in enumerate(texts):
        places = [
            at
            for at, f in enumerate(features)
            if f.source == "vector" and names.text_of(f) == text_at
        ]
        if words := [token.text for token in elmo.tokenize(text)]:
            (vectors,) = elmo.embed([words], layers=fitted.bilm.layers)
            by_token = np.hstack(list(vectors)) if vectors.ndim == 3 else vectors
            scores = by_token @ np.subtract(*model.weights[places][:, list(pair)].T)
            total = weights.pop(names.vector(features[places[0]]), 0.0)
            shares = (scores - scores.mean() + total) / len(words)
            for word, share in zip(words, shares, strict=True):
                weights[names.token(text_at, word)] += float(share)


def _ranked(weights: dict[str, float]) -> list[Reason]:
    return sorted(map(Reason._make, weights.items()), key=lambda reason: -abs(reason.weight))
