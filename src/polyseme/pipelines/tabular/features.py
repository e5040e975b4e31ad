"""From a chunk of cells to what the estimators read."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from polyseme.checkpoint import Floats
from polyseme.classify.arrays import Array, Indices
from polyseme.data.table.chunks import Chunk
from polyseme.data.vectors import VectorFile
from polyseme.errors import DataError, first_few, warn
from polyseme.pipelines.tabular.methods import METHODS
from polyseme.pipelines.tabular.schema import Column, Places, Schema
from polyseme.pipelines.tabular.words import WordCounts

Encode = Callable[[list[str]], Floats]


@dataclass(frozen=True)
class Features:
    columns: list[Array]  # the numbers and the categories, as `Schema.tabular` lists them
    vectors: Floats  # (n_rows, any width from 0)
    words: WordCounts

    def __len__(self) -> int:
        return len(self.vectors)

    def select(self, rows: Indices) -> "Features":
        columns = [column[rows] for column in self.columns]
        return Features(columns, self.vectors[rows], self.words.select(rows))

    def n_bytes(self) -> int:
        words = 16 * self.words.counts.nnz + 64 * len(self.words.terms)
        return int(self.vectors.nbytes + 16 * len(self) * len(self.columns) + words)


class Join:
    """Finds each row's vector by its id, and keeps count of those that have none."""

    def __init__(self, file: VectorFile) -> None:
        self.file = file
        self._n_rows = self._n_unmatched = 0
        self._examples: list[str] = []

    def rows(self, chunk: Chunk, id_column: int | None) -> Indices:
        """Into the file; -1 for none."""
        numbers = range(self._n_rows, self._n_rows + len(chunk))
        ids = list(map(str, numbers)) if id_column is None else chunk.texts(id_column)
        rows = self.file.find(ids)
        unmatched = np.flatnonzero(rows < 0)
        self._n_rows += len(chunk)
        self._n_unmatched += len(unmatched)
        self._examples += [ids[at] for at in unmatched[: 6 - len(self._examples)]]
        return rows

    def skip(self, n_rows: int) -> None:
        self._n_rows += n_rows

    def unpaired(self, name: str, n_rows: int) -> DataError:
        return DataError(
            f"{name} has {n_rows:,} rows and {self.file.name} has {len(self.file):,} vectors, so "
            "they can't be paired in order. Give embed and classify the same --id."
        )

    def report(self, name: str, fate: str, *, by_number: bool) -> None:
        unused = self.file.unused()
        if self._n_unmatched == self._n_rows > 0:
            raise DataError(
                f"No id in {name} ({first_few(self._examples, 5)}) is in {self.file.name} "
                f"({first_few(unused, 5)}). Give embed and classify the same --id."
            )
        if by_number and (self._n_unmatched or unused):
            raise self.unpaired(name, self._n_rows)
        if self._n_unmatched and self._n_rows == len(self.file) and self.file.has_only_numbers():
            raise DataError(
                f"{self.file.name} has only row numbers for ids, and {name} has others "
                f"({first_few(self._examples, 5)}). Give embed and classify the same --id, or fit "
                "with --drop for the column of ids, which pairs the rows in order."
            )
        if self._n_unmatched:
            warn(
                f"{self._n_unmatched:,} of the rows in {name} have no vector in {self.file.name}, "
                f"and {fate}: {first_few(self._examples, 5)}."
            )
        if unused:
            warn(
                f"{len(unused):,} of the ids in {self.file.name} are not in {name}: "
                f"{first_few(unused, 5)}."
            )


@dataclass(frozen=True)
class Featuriser:
    schema: Schema
    method: str
    places: Places
    encode: Encode | None = None  # without it, texts become words
    join: Join | None = None

    def __call__(self, chunk: Chunk) -> tuple[Features, Indices]:
        """The features, and which of the chunk's rows they are of: those that have a vector."""
        chunk, joined, kept = self.joined(chunk)
        return self.read(chunk, joined), kept

    def joined(self, chunk: Chunk) -> tuple[Chunk, Floats, Indices]:
        """The rows that are kept, their vectors from the file, and which rows they were."""
        if not self.join:
            return chunk, np.empty((len(chunk), 0), dtype=np.float32), np.arange(len(chunk))
        rows = self.join.rows(chunk, self.places.id)
        kept = np.flatnonzero(rows >= 0)
        return chunk.select(kept.tolist()), self.join.file.read(rows[kept]), kept

    def read(self, chunk: Chunk, joined: Floats) -> Features:
        vectors = [joined]
        columns = [self._read(chunk, column) for column in self.schema.tabular]
        texts = [chunk.texts(self.places.columns[column.name]) for column in self.schema.texts]
        if self.encode:
            vectors, texts = [*vectors, *map(self.encode, texts)], []
        return Features(columns, np.hstack(vectors), WordCounts.of(texts, len(chunk)))

    def _read(self, chunk: Chunk, column: Column) -> Array:
        at, method = self.places.columns[column.name], METHODS[self.method]
        values = chunk.values(at)

        def refuse(is_wrong: Array, fault: str) -> None:
            if is_wrong.any():
                cell = chunk.texts(at)[row := int(is_wrong.argmax())]
                raise DataError(f"{chunk.where(row)}: column {column.name!r} {fault.format(cell)}")

        if column.kind == "number" and values.texts is not None:
            refuse(
                pd.notna(values.texts),
                "has {!r:.60} where a number is needed. An empty cell, ? or NA is a missing value.",
            )
        cells = values.numbers if column.kind == "number" else chunk.categories(at, values)
        if method.is_discriminant:
            refuse(
                pd.isna(cells),
                f"has a missing value, which {self.method} can't use. Fill it in, or fit with "
                "--method mixed-nb, which skips it.",
            )
        if method.needs_counts and column.kind == "number":
            refuse(cells < 0, f"has {{}}, and {self.method} needs counts. Try --method lda.")
        return cells
