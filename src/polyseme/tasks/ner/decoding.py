"""BIOUL tags, and the best sequence of them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def bioul_tags(labels: Sequence[str]) -> list[str]:
    return ["O", *(f"{prefix}-{label}" for label in labels for prefix in "BILU")]


def follows_in_bioul(before: str, after: str) -> bool:
    if before[0] in "BI":
        return after[0] in "IL" and after[1:] == before[1:]
    return after[0] in "OBU"


def best_paths(
    scores: NDArray[np.float32], moves: NDArray[np.float64], lengths: NDArray[np.intp]
) -> list[list[int]]:
    """Viterbi's algorithm.

    Args:
        scores: (batch, time, n_tags) emissions.
        moves: (from, to) transitions. The last row is the start's, and the last column the end's.
        lengths: (batch,) numbers of real tokens.
    """
    best = moves[-1, :-1] + scores[:, 0]
    pointers = np.zeros(scores.shape, dtype=np.intp)
    for step in range(1, scores.shape[1]):
        rows = np.flatnonzero(lengths > step)
        options = best[rows, None, :] + moves[:-1, :-1].T  # (row, to, from)
        pointers[rows, step] = options.argmax(axis=2)
        best[rows] = options.max(axis=2) + scores[rows, step]
    paths = []
    for row, last in enumerate((best + moves[:-1, -1]).argmax(axis=1).tolist()):
        path = [last]
        for step in range(lengths[row] - 1, 0, -1):
            path.append(int(pointers[row, step, path[-1]]))
        paths.append(path[::-1])
    return paths
