"""The pass that gives each row of a half-labelled table its prediction and its nearest example."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyseme.arrays import Doubles
from polyseme.classify.arrays import Array, Indices, Matrix
from polyseme.data.tables.chunks import Chunk
from polyseme.pipelines.tabular import review
from polyseme.pipelines.tabular.dates import Trend, find_date_column
from polyseme.pipelines.tabular.features import Features, Featuriser
from polyseme.pipelines.tabular.labels import UNLABELLED, LabelReader
from polyseme.pipelines.tabular.model import has_evidence
from polyseme.pipelines.tabular.neighbours import (
    IDENTICAL,
    MOST_EXAMPLES,
    TextSpace,
    row_texts,
    sample_rows,
    similarities,
    stack,
)
from polyseme.pipelines.tabular.training import FitResult

_BLOCK_ROWS = 1024
_N_TYPICAL = 3
_MOST_NEIGHBOURS = 3000  # rows of the table, labelled or not, that each text is compared with


@dataclass(frozen=True, kw_only=True)
class RowScores:
    """An entry for each row. A class is its number, or -1 for none."""

    given: Indices
    predicted: Indices  # out of fold for a labelled row, and -1 for an empty row
    confidence: Doubles
    given_probability: Doubles  # out of fold, and NaN for a row that wasn't scored so
    familiarity: Doubles  # as `review.familiarity` gives it
    nearest: Array  # the nearest example's text, or None
    marks: Array
    labels: list[Any]  # the classes, with the types that the table gives them
    typical: dict[str, list[str]]
    trend: Trend | None

    def cells(self) -> Iterator[list[Any]]:
        """Those of the four new columns."""
        columns = self.predicted.tolist(), self.confidence.tolist(), self.marks, self.nearest
        for code, *rest in zip(*columns, strict=True):
            yield [None] * 4 if code < 0 else [self.labels[code], *rest]


class RowScorer:
    """Takes the chunks of the table that was fitted, with its empty rows.

    It takes them twice: as `chunks`, to sample their texts, and then one by one in `add`.
    """

    def __init__(
        self, fit: FitResult, chunks: Iterable[Chunk], *, n_next: int, is_for_report: bool
    ) -> None:
        self._fit, self._is_for_report = fit, is_for_report
        schema, self._classes = fit.fitted.schema, fit.fitted.model.classes
        self._indices = indices = schema.own_indices()
        self._featurise = Featuriser(schema, fit.fitted.method, indices, fit.encoder)
        self._read_labels = LabelReader(schema.label_map)
        self._codes = {UNLABELLED: -1} | {label: at for at, label in enumerate(self._classes)}
        self._labels: list[Any] = list(self._classes)
        self._keys = [indices.columns[found.name] for found in schema.texts or schema.columns]
        self._next, self._n_rows = review.NextRows(n_next), 0
        self._parts: list[tuple[Array, ...]] = []
        self._typical = defaultdict[int, Counter[str]](Counter)
        self._trend: tuple[int, Trend] | None = None

        batches = fit.cross_validation.sample.at_most(MOST_EXAMPLES)
        self._example_lines = np.concatenate([rows.lines for rows in batches])
        self._example_codes = np.array([self._codes[c] for rows in batches for c in rows.labels])
        self._example_texts: dict[int, str | None] = dict.fromkeys(self._example_lines.tolist())
        self._space = None
        if schema.texts:
            features = [rows.features for rows in batches]
            self._space = TextSpace(features, has_top_layer=fit.fitted.has_top_layer)
            read = Featuriser(schema, fit.fitted.method, indices, fit.encoder)  # which won't warn
            sample = sample_rows(chunks, _MOST_NEIGHBOURS)
            self._neighbours = stack([self._space.place(read(chunk, [])) for chunk in sample])

    def add(self, chunk: Chunk) -> None:
        if self._is_for_report and not self._n_rows:
            columns = self._fit.plan.columns
            others = (found.index for found in columns if found.role not in ("target", "text"))
            if (at := find_date_column(chunk, others)) is not None:
                self._trend = at, Trend(columns[at].name)
        features = self._featurise(chunk, [])
        for start in range(0, len(chunk), _BLOCK_ROWS):
            rows = list(range(len(chunk))[block := slice(start, start + _BLOCK_ROWS)])
            self._add_block(chunk.select(rows), features.select(block))

    def finish(self, name: str) -> RowScores:
        self._featurise.warn_of_unknown_categories(name)
        columns = map(np.concatenate, zip(*self._parts, strict=True))
        given, predicted, confidence, given_probability, familiarity, nearest = columns
        is_labelled = given >= 0
        marks = np.full(len(given), None, dtype=object)
        is_unfamiliar = review.unfamiliar_rows(familiarity, is_labelled) & (predicted >= 0)
        is_unfamiliar &= bool(self._space)
        marks[is_unfamiliar] = review.UNFAMILIAR
        marks[self._next.pick(is_unfamiliar)] = review.LABEL_NEXT
        sizes = np.bincount(given[is_labelled], minlength=len(self._classes))[given]
        is_doubtful = review.doubtful_labels(given_probability, sizes, len(self._classes))
        marks[is_doubtful & (given != predicted)] = review.CHECK_LABEL
        return RowScores(
            given=given,
            predicted=predicted,
            confidence=np.floor(confidence * 1e4) / 1e4,  # which never shows certainty
            given_probability=given_probability,
            familiarity=familiarity,
            nearest=np.array([self._example_texts.get(line) for line in nearest], dtype=object),
            marks=marks,
            labels=self._labels,
            typical={
                self._classes[code]: [text for text, _ in texts.most_common(_N_TYPICAL)]
                for code, texts in self._typical.items()
            },
            trend=self._trend and self._trend[1],
        )

    def _add_block(self, chunk: Chunk, features: Features) -> None:
        target = self._indices.target or 0
        # A label that the fit didn't see means that the file has changed, which is checked later.
        given = np.array([self._codes.get(c, -1) for c in self._read_labels(chunk, target)])
        for code, row in zip(*np.unique(given, return_index=True), strict=True):
            if code >= 0 and chunk.texts(target)[row] == self._classes[code]:
                value = chunk.given[row][target]
                self._labels[code] = self._classes[code] if isinstance(value, str) else value

        scores, logs = self._fit.fitted.score(features)
        is_tested = self._fit.held_out.fill(chunk.lines, scores, logs)
        shares, predicted = np.exp(logs), scores.argmax(axis=1)
        given_probability = np.where(is_tested, shares[np.arange(len(chunk)), given], np.nan)
        is_known = has_evidence(features)
        predicted[[row for row in np.flatnonzero(~is_known).tolist() if chunk.is_blank(row)]] = -1
        labels, texts = np.where(given < 0, predicted, given), row_texts(chunk, self._keys)

        places: Matrix = np.sqrt(shares)
        confidence, nearest = shares.max(axis=1), np.full(len(chunk), -1)
        similarity = familiarity = np.zeros(len(chunk))
        if self._space:
            places = self._space.place(features)
            found = similarities(places, self._space.examples)
            if self._is_for_report:
                self._note_typical(found, np.where(labels == predicted, labels, -1), texts)
            found[(given >= 0)[:, None] & (found > IDENTICAL)] = 0
            similarity = found.max(axis=1)
            to_table = similarities(places, self._neighbours)
            familiarity = review.familiarity(confidence, similarity, to_table)
            nearest = np.where(similarity > 0, self._example_lines[found.argmax(axis=1)], -1)
            for line, text in zip(chunk.lines, texts, strict=True):
                if line in self._example_texts:
                    self._example_texts[line] = text

        second, best = np.partition(scores, -2, axis=1)[:, -2:].T
        is_open = (given < 0) & is_known & (similarity <= IDENTICAL)
        self._next.add(np.where(is_open, best - second, np.inf), texts, places, self._n_rows)
        if self._trend:
            names = [self._classes[code] if code >= 0 else UNLABELLED for code in labels]
            self._trend[1].add(chunk.texts(self._trend[0]), names)
        self._parts.append((given, predicted, confidence, given_probability, familiarity, nearest))
        self._n_rows += len(chunk)

    def _note_typical(self, similarity: Array, labels: Indices, texts: list[str]) -> None:
        """A typical text is most like the examples of its label, on average."""
        is_alike = labels[:, None] == self._example_codes
        totals = (similarity * is_alike).sum(axis=1)
        for row in np.flatnonzero(totals > 0):
            self._typical[labels[row]][texts[row]] = totals[row]
        for code, found in self._typical.items():
            self._typical[code] = Counter(dict(found.most_common(_N_TYPICAL)))
