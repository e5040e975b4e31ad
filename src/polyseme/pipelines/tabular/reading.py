"""Reading new rows for a fitted classifier."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from polyseme.arrays import Floats
from polyseme.classify.arrays import Indices
from polyseme.data.options import ReadOptions
from polyseme.data.tables import Table, open_table
from polyseme.data.tables.chunks import Chunk, frame_chunks, read_chunks
from polyseme.data.vectors import VectorFile
from polyseme.errors import DataError, UsageError
from polyseme.errors.arguments import argument
from polyseme.files import StrPath
from polyseme.pipelines.tabular.encoding import TextEncoder
from polyseme.pipelines.tabular.features import Features, Featuriser
from polyseme.pipelines.tabular.fitted import FittedClassifier
from polyseme.pipelines.tabular.join import ArrayJoin, FileJoin, Join, join_vectors
from polyseme.pipelines.tabular.schema import ColumnIndices
from polyseme.progress import OnProgress, Progress
from polyseme.text.labels import normalise_label


@dataclass(frozen=True, kw_only=True)
class NewRows:
    """A table for a classifier, and all that is needed to turn it into features."""

    data: StrPath | pd.DataFrame
    has_names: bool = True  # false for a DataFrame that was made from bare rows
    reading: ReadOptions
    vectors: StrPath | Floats | None
    id_column: str | None
    encoder: TextEncoder | None
    progress: OnProgress


class OpenTable(NamedTuple):
    table: Table
    indices: ColumnIndices
    chunks: Iterator[Chunk]
    join: Join | None
    featurise: Featuriser

    def read(self, effect: str) -> Iterator[tuple[Chunk, Features, Indices]]:
        """Each chunk, the features of its rows that have a vector, and which rows those are."""
        for chunk in self.chunks:
            rows, joined, kept = join_vectors(chunk, self.join)
            yield chunk, self.featurise(rows, joined), kept
        self.finish(effect)

    def finish(self, effect: str) -> None:
        """`effect` says what becomes of a row that has no vector."""
        if self.join:
            self.join.finish(effect)
        self.featurise.warn_of_unknown_categories(self.table.name)


@contextmanager
def open_rows(
    fitted: FittedClassifier,
    rows: NewRows,
    *,
    needs_target: bool = False,
    target: str | None = None,
    keeps_values: bool = False,
) -> Iterator[OpenTable]:
    vectors = _open_vectors(fitted, rows.vectors)
    schema, id_column = fitted.schema, rows.id_column
    is_plain = schema.columns == schema.texts[:1] and not needs_target and vectors is None
    hints = schema.hints(target, id_column)
    with open_table(rows.data, rows.reading, hints, may_be_text=is_plain) as table:
        if not (table.width or table.format == "DataFrame"):
            raise DataError(f"{table.name} is empty.")
        if not rows.has_names:
            table = replace(table, columns=[])
        if isinstance(vectors, np.ndarray):
            schema = replace(schema, id=None)
        elif vectors and table.format == "fasta":
            id_column = id_column or "id"
        indices = schema.locate(
            table, needs_target=needs_target, target=target, id_column=id_column
        )
        had_commas = schema.with_commas(indices)
        if isinstance(rows.data, pd.DataFrame) and not (keeps_values or rows.reading.decimal):
            used = range(table.width) if vectors is not None else indices.columns.values()
            chunks = frame_chunks(rows.data, table.name, {*used, indices.target}, had_commas)
        else:
            chunks = read_chunks(
                table,
                decimal=rows.reading.decimal,
                had_commas=had_commas,
                is_slow=bool(rows.encoder),
                keeps_values=keeps_values,
            )
        if is_plain and not table.columns and table.width == len(schema.names) == 2:
            chunks = _with_labels(chunks, fitted)
        join: Join | None = None
        if isinstance(vectors, np.ndarray):
            join = ArrayJoin(vectors, table.name)
        elif vectors:
            join = FileJoin(vectors, table, indices.id)
        featurise = Featuriser(schema, fitted.method, indices, rows.encoder)
        chunks = reporting_rows(chunks, "Predicting", rows.progress)
        yield OpenTable(table, indices, chunks, join, featurise)


def reporting_rows(chunks: Iterable[Chunk], task: str, progress: OnProgress) -> Iterator[Chunk]:
    n_rows = 0
    for chunk in chunks:
        progress(Progress(task, n_rows, None, "rows"))
        yield chunk
        n_rows += len(chunk)


def _open_vectors(
    fitted: FittedClassifier, vectors: StrPath | Floats | None
) -> VectorFile | Floats | None:
    option = argument("vectors")
    if vectors is None:
        if fitted.joined_dim:
            raise UsageError(
                f"This classifier was fitted with {option}, and needs these rows' too."
            )
        return None
    if not fitted.joined_dim:
        raise UsageError(f"This classifier was fitted without {option}, so leave them out.")
    if isinstance(vectors, np.ndarray):
        found: VectorFile | Floats = vectors
        name, dim = "The array", vectors.shape[1]
    else:
        found = VectorFile(vectors)
        found.check_settings(fitted.joined_settings)
        name, dim = found.name, found.dim
    if dim != fitted.joined_dim:
        raise DataError(
            f"{name} has vectors of {dim:,} values, and those in training had "
            f"{fitted.joined_dim:,}. Embed with the same model, layers and pooling."
        )
    return found


def _with_labels(chunks: Iterator[Chunk], fitted: FittedClassifier) -> Iterator[Chunk]:
    """Texts that have a comma each look like labels beside texts, and half would go unread."""
    at = fitted.schema.names.index(fitted.schema.target)
    classes = set(map(normalise_label, fitted.model.classes))
    for chunk in islice(chunks, 1):
        cells = chunk.texts(at)[:100]
        if any(" " in cell for cell in cells) and classes.isdisjoint(map(normalise_label, cells)):
            raise DataError(
                f"{chunk.where(0)}: {cells[0]!r:.60} is where training had a label, and isn't one. "
                "If each line is one text, end the file's name in .txt; or give it a header."
            )
        yield chunk
    yield from chunks
