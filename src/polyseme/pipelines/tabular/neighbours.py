"""How alike two rows' texts are."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from polyseme.classify.arrays import Array, Matrix, dense
from polyseme.data.reservoir import Reservoir
from polyseme.data.tables.chunks import Chunk
from polyseme.pipelines.tabular.features import Features

MOST_EXAMPLES = 5000
IDENTICAL = 0.9999  # the similarity of a text to itself, less rounding


class TextSpace:
    """Places texts so that the product of two is their cosine, and holds the labelled examples.

    A sentence vector is measured from the examples' mean, since what all the texts of one table
    share tells nothing. Without vectors, the words are weighted by TF-IDF.
    """

    def __init__(self, examples: Sequence[Features], *, has_top_layer: bool) -> None:
        self._has_top_layer = has_top_layer
        rows = stack(list(map(self._content, examples)))
        if sparse.issparse(rows):
            self._weights = np.log((1 + rows.shape[0]) / (1 + (rows > 0).sum(axis=0))) + 1
        else:
            self._centre = rows.sum(axis=0) / (len(rows) + 1)  # so that a lone text is off it
        self.examples = stack(list(map(self.place, examples)))

    def place(self, features: Features) -> Matrix:
        """A row of unit length for each row, or of zeros for one with no text."""
        rows = self._content(features)
        if sparse.issparse(rows):
            rows = sparse.csr_array(rows.log1p() * self._weights, dtype=np.float32)
        else:
            rows = (rows - self._centre) * rows.any(axis=1, keepdims=True)
        return normalize(rows) if rows.shape[1] else rows

    def _content(self, features: Features) -> Any:
        if not features.vectors:
            return features.words
        n_parts = 1 + self._has_top_layer
        return np.hstack([part[:, : part.shape[1] // n_parts] for part in features.vectors])


def similarities(first: Matrix, second: Matrix) -> Array:
    return np.asarray(dense(first @ second.T), dtype=np.float32)


def stack(blocks: Sequence[Matrix]) -> Matrix:
    return sparse.vstack(blocks, format="csr") if sparse.issparse(blocks[0]) else np.vstack(blocks)


def sample_rows(chunks: Iterable[Chunk], most: int) -> list[Chunk]:
    sample = Reservoir[Chunk](most, lambda chunk, rows: chunk.select(rows.tolist()))
    for chunk in chunks:
        sample.add(chunk, len(chunk))
    return sample.batches()


def row_texts(chunk: Chunk, columns: Sequence[int]) -> list[str]:
    """Each row's cells in these columns, as one text."""
    rows = zip(*map(chunk.texts, columns), strict=True)
    return [" | ".join(filter(None, cells)) for cells in rows]
