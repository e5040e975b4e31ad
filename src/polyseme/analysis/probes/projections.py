"""A sample of a probe's tokens, and its projection in each layer."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyseme.arrays import Floats
from polyseme.classify import LinearDiscriminantAnalysis
from polyseme.data.reservoir import Reservoir
from polyseme.report.projection import Projection
from polyseme.report.style import PALETTE


class Tokens(NamedTuple):
    layers: Floats  # (n_layers + 1, n_tokens, dim)
    labels: NDArray[np.object_]
    texts: NDArray[np.object_]

    def take(self, rows: NDArray[np.intp]) -> "Tokens":
        return Tokens(self.layers[:, rows], self.labels[rows], self.texts[rows])


class TokenSample:
    """A uniform sample of at most `size` of the tokens that it is given."""

    def __init__(self, size: int) -> None:
        self._reservoir = Reservoir(size, Tokens.take)

    def add(self, layers: Floats, labels: Sequence[str], texts: Sequence[str] = ()) -> None:
        arrays = (np.array(strings, dtype=object) for strings in (labels, texts or labels))
        self._reservoir.add(Tokens(layers, *arrays), len(labels))

    def with_labels(self, labels: Sequence[str]) -> Tokens | None:
        parts = [
            part.take(rows)
            for part in self._reservoir.batches()
            if len(rows := np.flatnonzero(np.isin(part.labels, labels)))
        ]
        joined = (np.hstack(arrays) for arrays in zip(*parts, strict=True))
        return Tokens(*joined) if parts else None

    def commonest(self) -> list[str]:
        counts = Counter(label for part in self._reservoir.batches() for label in part.labels)
        return [label for label, _ in counts.most_common()]


def project_layers(
    fitted: TokenSample, drawn: TokenSample, only: Collection[str] | None = None
) -> dict[int, Projection]:
    """By layer. The directions are fitted to other tokens than are drawn, so they can't overfit."""
    classes = [label for label in fitted.commonest() if only is None or label in only]
    seen, unseen = (sample.with_labels(classes[: len(PALETTE)]) for sample in (fitted, drawn))
    if seen is None or unseen is None:
        return {}
    projections = {}
    for layer, (known, new) in enumerate(zip(seen.layers, unseen.layers, strict=True)):
        lda = LinearDiscriminantAnalysis(shrinkage="auto").fit(known, seen.labels)
        if (points := (new - lda.xbar_) @ lda.scalings_).shape[1]:  # none if the means coincide
            projections[layer] = Projection(
                points=points[:, :2],
                labels=unseen.labels.tolist(),
                classes=lda.classes_.tolist(),
                means=lda.transform(lda.means_)[:, :2],
                shares=lda.explained_variance_ratio_[:2].tolist(),
                texts=unseen.texts.tolist(),
            )
    return projections


def with_neighbours(words: Sequence[str], start: int, stop: int) -> str:
    marked = f"[{' '.join(words[start:stop])}]"
    return " ".join([*words[max(start - 3, 0) : start], marked, *words[stop : stop + 3]])
