"""A random sample of the rows that go by, in bounded memory. A small file is kept whole."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from polyseme.classify.arrays import Array, Indices
from polyseme.pipelines.tabular.features import Features
from polyseme.pipelines.tabular.words import WordCounts

MOST_ROWS = 100_000
MOST_BYTES = 256 << 20


class Rows(NamedTuple):
    features: Features
    labels: Array
    folds: Array

    def select(self, rows: Indices) -> "Rows":
        return Rows(self.features.select(rows), self.labels[rows], self.folds[rows])


class Sample:
    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._pieces: list[Rows] = []
        self._share = 1.0  # each row's chance of being here

    def __iter__(self) -> Iterator[Rows]:
        return iter(self._pieces)

    def __len__(self) -> int:
        return sum(len(piece.labels) for piece in self)

    def state(self) -> dict[str, Any]:
        """As plain values and arrays, for `of`."""
        pieces = []
        for features, labels, folds in self._pieces:
            terms, counts = features.words
            words = terms, counts.data, counts.indices, counts.indptr
            pieces.append([features.columns, features.vectors, labels, folds, *words])
        return {"random": self._random.bit_generator.state, "share": self._share, "pieces": pieces}

    @classmethod
    def of(cls, state: dict[str, Any]) -> Self:
        sample = cls()
        sample._random.bit_generator.state, sample._share = state["random"], state["share"]
        for columns, vectors, labels, folds, terms, *counts in state["pieces"]:
            words = WordCounts(terms, sparse.csr_array(tuple(counts), (len(labels), len(terms))))
            sample._pieces.append(Rows(Features(columns, vectors, words), labels, folds))
        return sample

    def add(self, rows: Rows) -> None:
        self._pieces += self._thinned([rows], self._share)
        while len(self) > MOST_ROWS or sum(piece.features.n_bytes() for piece in self) > MOST_BYTES:
            self._share *= 0.8
            self._pieces = self._thinned(self._pieces, 0.8)

    def some(self, n_rows: int) -> list[Rows]:
        """About this many rows, or all."""
        return self._thinned(self._pieces, n_rows / len(self))

    def _thinned(self, pieces: list[Rows], share: float) -> list[Rows]:
        if share < 1:
            draws = (self._random.random(len(piece.labels)) for piece in pieces)
            pieces = [
                p.select(np.flatnonzero(d < share)) for p, d in zip(pieces, draws, strict=True)
            ]
        return [piece for piece in pieces if len(piece.labels)]
