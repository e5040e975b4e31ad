"""From a chunk of cells to what the estimators read."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from polyseme.arrays import Floats
from polyseme.classify.arrays import Array, Indices, Matrix
from polyseme.data.reservoir import Reservoir
from polyseme.data.tables.chunks import Chunk
from polyseme.data.tables.typed import cell_text
from polyseme.errors import DataError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn
from polyseme.pipelines.tabular.encoding import TextEncoder
from polyseme.pipelines.tabular.options import METHODS
from polyseme.pipelines.tabular.schema import (
    UNTICKED,
    Category,
    Column,
    ColumnIndices,
    Schema,
    read_values,
)
from polyseme.pipelines.tabular.words import bucket
from polyseme.wording import counted, first_few

MOST_SAMPLED_ROWS = 100_000
_MOST_SAMPLED_BYTES = 256 << 20


@dataclass(frozen=True)
class Features:
    columns: list[Array]  # the numbers and the categories, as `Schema.tabular` lists them
    vectors: list[Floats]  # (n_rows, dim) each: those from a file, and then each text's
    words: Matrix  # (n_rows, n_terms)

    def __len__(self) -> int:
        return int(self.words.shape[0])

    def select(self, rows: Indices | slice) -> Self:
        columns, vectors = (
            [part[rows] for part in parts] for parts in (self.columns, self.vectors)
        )
        return type(self)(columns, vectors, self.words[rows])


class LabelledRows(NamedTuple):
    features: Features
    labels: Array
    folds: Array
    lines: Array  # in the table

    def select(self, rows: Indices) -> "LabelledRows":
        return LabelledRows(self.features.select(rows), *(part[rows] for part in self[1:]))


class RowSample(Reservoir[LabelledRows]):
    """A random sample in bounded memory. A small table is kept whole."""

    def __init__(self, most_rows: int | None = None) -> None:
        super().__init__(most_rows or MOST_SAMPLED_ROWS, LabelledRows.select)

    def add_rows(self, rows: LabelledRows) -> None:
        features = rows.features
        n_values = 4 * len(features.columns) + sum(part.shape[1] for part in features.vectors)
        n_bytes = 4 * n_values + 16 * np.diff(features.words.indptr)
        sizes = np.maximum(n_bytes * (MOST_SAMPLED_ROWS / _MOST_SAMPLED_BYTES), 1)
        self.add(rows, len(features), sizes)

    def at_most(self, n_rows: int) -> list[LabelledRows]:
        """A smaller sample, of about this many rows."""
        batches, random = self.batches(), np.random.default_rng(0)
        share = n_rows / sum(len(rows.labels) for rows in batches)
        kept = (np.flatnonzero(random.random(len(rows.labels)) < share) for rows in batches)
        return [rows.select(some) for rows, some in zip(batches, kept, strict=True) if len(some)]


class Featuriser:
    """Reads chunks of one table. Texts become counts of words, and with an encoder vectors."""

    def __init__(
        self, schema: Schema, method: str, indices: ColumnIndices, encoder: TextEncoder | None
    ) -> None:
        self._schema, self._method, self._indices = schema, method, indices
        self._encoder = encoder
        self._n_unknown: Counter[str] = Counter()
        self._examples: defaultdict[str, dict[str, None]] = defaultdict(dict)

    def __call__(self, chunk: Chunk, joined: list[Floats]) -> Features:
        """`joined` has the rows' vectors from a file, if there is one."""
        schema, vectors = self._schema, list(joined)
        columns = [self._read(chunk, column) for column in schema.tabular]
        texts = [chunk.texts(self._indices.columns[column.name]) for column in schema.texts]
        vectors += map(self._encoder, texts) if self._encoder else ()
        words = schema.vocabulary.count(texts if schema.vocabulary else [], len(chunk))
        return Features(columns, vectors, words)

    def warn_of_unknown_categories(self, name: str) -> None:
        for column, count in self._n_unknown.items():
            warn(
                f"{name}: column {column!r} has {counted(count, 'cell')} with a value that the "
                f"classifier never learnt ({first_few(list(self._examples[column]), 3)}). Such "
                "cells count as missing."
            )

    def _read(self, chunk: Chunk, column: Column) -> Array:
        at, method = self._indices.columns[column.name], METHODS[self._method]
        values = read_values(chunk, at, keeps_na=column.keeps_na)
        is_number = column.kind == "number"

        def refuse(is_wrong: Array, fault: Callable[[str], str]) -> None:
            for row in np.flatnonzero(is_wrong).tolist():
                if not chunk.is_blank(row):  # which gets the priors
                    cell = chunk.texts(at)[row]
                    raise DataError(f"{chunk.where(row)}: column {column.name!r} {fault(cell)}")

        if is_number and values.texts is not None:
            advice = "An empty cell, ? or NA is a missing value."
            refuse(
                pd.notna(values.texts),
                lambda cell: f"has {cell!r:.60} where a number is needed. {advice}",
            )
        if (is_number or column.is_ordinal) and column.has_percent_signs is not None:
            chunk.check_percentages(at, values, column.has_percent_signs)
        cells = values.numbers if is_number else chunk.categories(at, values)
        if method.is_discriminant and column.fill is None and UNTICKED not in column.categories:
            refuse(
                pd.isna(cells),
                lambda _: (
                    f"has a missing value, which {self._method} can't use. Fill it in, or "
                    f"fit with {argument('method', 'mixed-nb')}, which skips it."
                ),
            )
        if method.needs_counts and is_number:
            advice = f"{self._method} needs counts. Try {argument('method', 'lda')}."
            refuse(cells < 0, lambda cell: f"has {cell}, and {advice}")
        return self._as_categories(cells, column) if column.categories else cells

    def _as_categories(self, cells: Array, column: Column) -> Array:
        """Each cell as one of the column's categories, or NaN."""
        codes, values = pd.factorize(cells)
        known = set(column.categories)
        found = [_find_category(value, column, known) for value in values.tolist()]
        unknown = [code for code, category in enumerate(found) if category is None]
        if unknown:
            self._n_unknown[column.name] += int(np.isin(codes, unknown).sum())
            if len(examples := self._examples[column.name]) < 4:
                examples.update(dict.fromkeys(cell_text(values[code]) for code in unknown[:4]))
        found.append(UNTICKED if UNTICKED in known else None)  # for the code of a missing cell
        dtype = object if isinstance(column.categories[-1], str) else np.float64
        return np.array([np.nan if value is None else value for value in found], dtype)[codes]


def _find_category(value: Category, column: Column, known: set[Category]) -> Category | None:
    if value in known:
        return value
    if column.is_ordinal and not isinstance(value, str):
        return min(column.categories, key=lambda category: abs(float(category) - value))
    hashed = bucket(cell_text(value), column.n_buckets) if column.n_buckets else None
    return hashed if hashed in known else None
