"""Role tags, and the best sequence of them for a predicate."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from polyseme.data.annotations.frames import PREDICATE
from polyseme.tasks.common.batches import Arrays, expand_rows
from polyseme.tasks.common.example import Example


def role_tags(labels: Sequence[str]) -> list[str]:
    return ["O", *(f"{prefix}-{role}" for role in (PREDICATE, *labels) for prefix in "BI")]


def predicate_arrays(
    places: Sequence[tuple[int, int]], pieces: Sequence[Example], n_steps: int
) -> Arrays:
    """What the second pass reads of some predicates, each given as its row and its token."""
    rows, predicates = np.array(places, dtype=np.int64)[expand_rows([len(places)])[1]].T.copy()
    lengths = np.array([pieces[row].n_tokens for row in rows])
    mask = np.arange(n_steps) < lengths[:, None]
    return {"frame_mask": mask, "frame_rows": rows, "predicates": predicates}


def best_paths(
    scores: NDArray[np.float32], lengths: NDArray[np.intp], predicates: NDArray[np.intp]
) -> list[list[int]]:
    """Viterbi's algorithm, where an I goes on from its own B or I and only the predicate is B-V.

    Args:
        scores: (n_rows, time, n_tags). The tags are O, then B and I of each role, V first.
    """
    n_rows, n_steps, n_tags = scores.shape
    rows, inner = np.arange(n_rows), np.arange(2, n_tags, 2)
    allowed = scores.astype(np.float64)
    allowed[:, :, 1] = allowed[:, 0, inner] = allowed[rows, predicates] = -np.inf
    allowed[rows, predicates, 1] = 0
    best, pointers = allowed[:, 0], np.zeros(scores.shape, dtype=np.intp)
    for step in range(1, n_steps):
        back = pointers[:, step]
        back[:] = best.argmax(axis=1)[:, None]
        back[:, inner] = inner - (best[:, inner - 1] >= best[:, inner])
        onward = np.take_along_axis(best, back, axis=1) + allowed[:, step]
        best = np.where((step < lengths)[:, None], onward, best)
    tags, paths = best.argmax(axis=1), np.empty((n_rows, n_steps), dtype=np.intp)
    for step in reversed(range(n_steps)):
        paths[:, step] = tags
        tags = np.where(step < lengths, pointers[rows, step, tags], tags)
    return [path[:length] for path, length in zip(paths.tolist(), lengths, strict=True)]
