"""Pairing a table's rows with the vectors that `embed` wrote for them."""

import numpy as np

from polyseme.arrays import Floats
from polyseme.classify.arrays import Indices
from polyseme.data.tables import Table
from polyseme.data.tables.chunks import Chunk
from polyseme.data.vectors import VectorFile
from polyseme.errors import DataError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn
from polyseme.pipelines.tabular.options import option_name
from polyseme.pipelines.tabular.schema import column_names
from polyseme.wording import first_few


class ArrayJoin:
    """An array with a vector for each row, in order."""

    def __init__(self, vectors: Floats, name: str) -> None:
        self._vectors, self._name, self._n_rows = vectors, name, 0

    def __call__(self, chunk: Chunk) -> tuple[Floats, Indices]:
        vectors = self._vectors[self._n_rows : self._n_rows + len(chunk)]
        self._n_rows += len(chunk)
        return vectors, np.arange(len(vectors))

    def finish(self, effect: str) -> None:
        if self._n_rows != len(self._vectors):
            raise DataError(
                f"{self._name} has {self._n_rows:,} rows, and {argument('vectors')} has "
                f"{len(self._vectors):,}."
            )


class FileJoin:
    """Finds each row's vector by the id in column `id_at`, or without one by the row's number."""

    def __init__(self, file: VectorFile, table: Table, id_at: int | None) -> None:
        self._file, self._name, self._id_at = file, table.name, id_at
        self._is_fasta = table.format == "fasta"
        self._order = file.row_order(table.name, column_names(table)) if id_at is None else None
        self._n_rows = self._n_unmatched = 0
        self._examples: list[str] = []

    def __call__(self, chunk: Chunk) -> tuple[Floats, Indices]:
        """The vectors that were found, and the rows of the chunk that they belong to."""
        if self._id_at is not None:
            ids = chunk.texts(self._id_at)
        elif self._order:
            ids = list(map(str, range(self._n_rows, self._n_rows + len(chunk))))
            self._order.add(chunk.texts)
        rows = self._file.find(ids)
        if self._is_fasta:  # `embed` may have taken one field of `sp|P12345|NAME`
            for at in np.flatnonzero(rows < 0):
                rows[at] = self._file.find(ids[at].split("|")).max()
        unmatched, kept = np.flatnonzero(rows < 0), np.flatnonzero(rows >= 0)
        self._n_rows += len(chunk)
        self._n_unmatched += len(unmatched)
        self._examples += [ids[at] for at in unmatched[: 6 - len(self._examples)]]
        return self._file.read(rows[kept]), kept

    def finish(self, effect: str) -> None:
        """Refuse a pairing that can't be right. `effect` says what a row without a vector gets."""
        file, name, unused = self._file, self._name, self._file.unused()
        examples = first_few(self._examples, 5)
        advice = f"Give embed and classify the same {option_name('id_column')}"
        if self._n_unmatched == self._n_rows > 0:
            raise DataError(
                f"No id in {name} ({examples}) is in {file.name} ({first_few(unused, 5)}). "
                f"{advice}."
            )
        if self._order:
            if self._n_unmatched or unused:
                raise DataError(
                    f"{name} has {self._n_rows:,} rows and {file.name} has {len(file):,} vectors, "
                    f"so they can't be paired in order. {advice}."
                )
            self._order.check()
        if self._n_unmatched and self._n_rows == len(file) and file.has_only_numbers():
            raise DataError(
                f"{file.name} has only row numbers for ids, and {name} has others ({examples}). "
                f"{advice}, or fit with {argument('drop')} for the column of ids, which pairs the "
                "rows in order."
            )
        if self._n_unmatched:
            warn(
                f"{self._n_unmatched:,} of the rows in {name} have no vector in {file.name}, and "
                f"{effect}: {examples}."
            )
        if unused:
            warn(
                f"{len(unused):,} of the ids in {file.name} are not in {name}: "
                f"{first_few(unused, 5)}."
            )


Join = ArrayJoin | FileJoin


def join_vectors(chunk: Chunk, join: Join | None) -> tuple[Chunk, list[Floats], Indices]:
    """The chunk's rows that have a vector, those vectors, and which rows they were."""
    if join is None:
        return chunk, [], np.arange(len(chunk))
    vectors, kept = join(chunk)
    return chunk if len(kept) == len(chunk) else chunk.select(kept.tolist()), [vectors], kept
