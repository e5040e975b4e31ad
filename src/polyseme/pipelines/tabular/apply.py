"""`classify predict` and `evaluate`: a saved classifier over the rows of a file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from polyseme.classify.arrays import Indices
from polyseme.classify.base import probabilities
from polyseme.data.table import Table, TableOptions, open_table
from polyseme.data.table.chunks import Chunk, read_chunks
from polyseme.data.table.output import write_table
from polyseme.embedder import Embedder
from polyseme.errors import DataError, first_few, warn
from polyseme.files import StrPath
from polyseme.metrics.classification import Confusion
from polyseme.pipelines.settings import ModelSettings
from polyseme.pipelines.tabular.features import Features, Featuriser
from polyseme.pipelines.tabular.fit import reporting_rows
from polyseme.pipelines.tabular.fitted import Fitted
from polyseme.pipelines.tabular.labels import LabelReader, respell
from polyseme.pipelines.tabular.sample import Rows, Sample
from polyseme.pipelines.tabular.schema import column_names
from polyseme.progress import OnProgress, ignore_progress

PREDICTION = "prediction"


@dataclass(frozen=True)
class Data:
    """A file of rows for a classifier, and how to read it."""

    path: StrPath
    options: TableOptions
    settings: ModelSettings
    vectors: StrPath | None = None
    id_column: str | None = None
    progress: OnProgress = ignore_progress


class Opened(NamedTuple):
    table: Table
    chunks: Iterator[Chunk]
    featurise: Featuriser
    elmo: Embedder | None

    def read(self, fate: str) -> Iterator[tuple[Chunk, Features, Indices]]:
        """`fate` says what becomes of a row that has no vector."""
        for chunk in self.chunks:
            yield chunk, *self.featurise(chunk)
        if join := self.featurise.join:
            join.report(self.table.name, fate, by_number=self.featurise.places.id is None)


@contextmanager
def open_rows(
    fitted: Fitted, data: Data, *, needs_target: bool = False, target: str | None = None
) -> Iterator[Opened]:
    schema = fitted.schema
    join = fitted.open_vectors(data.vectors)
    is_plain = schema.columns == schema.texts[:1] and not (needs_target or join)
    hints = schema.hints(target, data.id_column)
    with open_table(data.path, data.options, hints, may_be_text=is_plain) as table:
        if not table.width:
            raise DataError(f"{table.name} is empty.")
        places = schema.locate(
            table, needs_target=needs_target, target=target, id_column=data.id_column
        )
        elmo = fitted.open_bilm(data.settings, data.progress)
        chunks = read_chunks(
            table,
            decimal=data.options.decimal,
            had_commas=schema.with_commas(places),
            is_slow=bool(elmo),
        )
        if is_plain and not table.columns and table.width == len(schema.names) == 2:
            chunks = _with_labels(chunks, fitted)
        featurise = fitted.featuriser(places, elmo, join)
        yield Opened(table, reporting_rows(chunks, "Predicting", data.progress), featurise, elmo)


def _with_labels(chunks: Iterator[Chunk], fitted: Fitted) -> Iterator[Chunk]:
    """Texts that have a comma each look like labels beside texts, and half would go unread."""
    at, classes = fitted.schema.names.index(fitted.schema.target), fitted.learner.classes
    for chunk in islice(chunks, 1):
        cells = chunk.texts(at)[:100]
        if any(" " in cell for cell in cells) and not any(
            respell(cell, classes) in classes for cell in cells
        ):
            raise DataError(
                f"{chunk.where(0)}: {cells[0]!r:.60} is where training had a label, and isn't one. "
                "If each line is one text, end the file's name in .txt; or give it a header."
            )
        yield chunk
    yield from chunks


def predict_file(fitted: Fitted, data: Data, output: Path | None, *, with_proba: bool) -> int:
    """Write each row with its prediction, and return the number of rows."""
    if with_proba:
        fitted.require_probabilities()
    classes = fitted.learner.classes
    added = [PREDICTION, *(f"probability_{label}" for label in classes if with_proba)]
    n_rows = 0

    def rows(opened: Opened) -> Iterator[list[Any]]:
        nonlocal n_rows
        for chunk, features, kept in opened.read("get no prediction"):
            scores = fitted.learner.scores(features)
            shares = probabilities(scores).tolist() if with_proba else [()] * len(kept)
            best = (classes[code] for code in scores.argmax(axis=1))
            found = dict(zip(kept.tolist(), zip(best, shares, strict=True), strict=True))
            for row, cells in enumerate(zip(*chunk.columns, strict=True)):
                label, row_shares = found.get(row, (None, [None] * (len(added) - 1)))
                yield [*cells, label, *row_shares]
            n_rows += len(chunk)

    with open_rows(fitted, data) as opened:
        names = column_names(opened.table)
        if not opened.table.columns:  # call them what training did
            for name, at in opened.featurise.places.columns.items():
                names[at] = name if fitted.schema.has_header else names[at]
            names = ["text"] if names == ["0"] and fitted.schema.texts else names
        names = [f"input_{name}" if name in added else name for name in names]
        body = rows(opened)
        first = list(islice(body, 1))  # so that most mistakes show before anything is printed
        write_table(output, [*names, *added], chain(first, body))
    return n_rows


class Evaluation(NamedTuple):
    confusion: Confusion
    sample: Sample


def evaluate_file(
    fitted: Fitted, data: Data, *, target: str | None = None, label_map: Sequence[str] = ()
) -> Evaluation:
    classes = set(fitted.learner.classes)
    read_labels = LabelReader([*label_map, *fitted.schema.label_map])
    confusion, sample = Confusion(), Sample()
    unknown: Counter[str] = Counter()
    respelt: dict[str, str] = {}

    @cache
    def as_class(label: str) -> str:
        if label not in classes and (found := respell(label, classes)) != label:
            respelt[label] = found
        return respelt.get(label, label)

    with open_rows(fitted, data, needs_target=True, target=target) as opened:
        name, target_at = opened.table.name, opened.featurise.places.target or 0
        for chunk, features, kept in opened.read("are left out"):
            found = list(map(as_class, read_labels(chunk, target_at)))
            labels = np.array(found, dtype=object)[kept]
            unknown.update(label for label in labels if label not in classes)
            confusion.add(labels, fitted.learner.predict(features))
            sample.add(Rows(features, labels, np.zeros(len(labels))))
    if not confusion.n_rows:
        raise DataError(f"{name} has no rows.")
    if respelt:
        pairs = (f"{label!r} as {found!r}" for label, found in islice(respelt.items(), 5))
        warn(f"{name}: reading {', '.join(pairs)}.")
    if unknown:
        advice = (
            f"({', '.join(repr(label) for label, _ in unknown.most_common(5))}). The classes are "
            f"{first_few(sorted(classes), 10)}; --label-map OLD=NEW renames a label."
        )
        if unknown.total() == confusion.n_rows:
            raise DataError(f"{name} has only labels that training never saw {advice}")
        warn(f"{unknown.total():,} rows of {name} have new labels, and count as wrong {advice}")
    return Evaluation(confusion, sample)
