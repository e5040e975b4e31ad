"""A sample of a probe's tokens, and its projection in each layer."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from polyseme.arrays import Floats
from polyseme.classify import LinearDiscriminantAnalysis
from polyseme.report.projection import Projection
from polyseme.report.style import PALETTE


class Labelled:
    """A uniform sample of at most `size` of the tokens that it is given."""

    def __init__(self, size: int) -> None:
        self._size, self._n_seen = size, 0
        self._rng = np.random.default_rng(0)
        self._layers = np.empty((0, 0, 0), dtype=np.float32)
        self._notes = np.full((2, size), "", dtype=object)

    def add(self, layers: Floats, labels: Sequence[str], texts: Sequence[str] = ()) -> None:
        """`layers` is (n_layers + 1, n_tokens, dim)."""
        if not self._n_seen:
            self._layers = np.empty((len(layers), self._size, layers.shape[2]), dtype=np.float32)
        numbers = self._n_seen + np.arange(len(labels))
        places = np.where(numbers < self._size, numbers, self._rng.integers(numbers + 1))
        kept = np.flatnonzero(places < self._size)
        self._layers[:, places[kept]] = layers[:, kept]
        for row, notes in zip(self._notes, (labels, texts or labels), strict=True):
            row[places[kept]] = np.array(notes, dtype=object)[kept]
        self._n_seen += len(labels)

    def having(self, labels: Sequence[str]) -> tuple[Floats, NDArray[np.object_], list[str]]:
        """The layers, labels and texts of the tokens that have one of these labels."""
        rows = np.flatnonzero(np.isin(self._notes[0, : self._n_seen], labels))
        return self._layers[:, rows], self._notes[0, rows], self._notes[1, rows].tolist()

    def commonest(self) -> list[str]:
        counts = Counter(self._notes[0, : self._n_seen])
        return [label for label, _ in counts.most_common()]


def project_layers(
    fitted: Labelled, drawn: Labelled, only: Collection[str] | None = None
) -> dict[int, Projection]:
    """By layer. The directions are fitted to other tokens than are drawn, so they flatter none."""
    classes = [label for label in fitted.commonest() if only is None or label in only]
    classes = classes[: len(PALETTE)]
    seen, labels, _ = fitted.having(classes)
    unseen, drawn_labels, texts = drawn.having(classes)
    projections = {}
    for layer, (known, new) in enumerate(zip(seen, unseen, strict=True) if texts else ()):
        lda = LinearDiscriminantAnalysis(shrinkage="auto").fit(known, labels)
        if (points := lda.transform(new)).shape[1]:  # none if the means coincide
            projections[layer] = Projection(
                points=points[:, :2],
                labels=drawn_labels.tolist(),
                classes=lda.classes_.tolist(),
                means=lda.transform(lda.means_)[:, :2],
                shares=lda.explained_variance_ratio_[:2].tolist(),
                texts=texts,
            )
    return projections


def in_context(words: Sequence[str], start: int, stop: int) -> str:
    marked = f"[{' '.join(words[start:stop])}]"
    return " ".join([*words[max(start - 3, 0) : start], marked, *words[stop : stop + 3]])
