"""The best sequence of tags under a CRF, and the probability of each part of it.

Emissions are (batch, time, n_tags). Transitions are (from, to): their last row is from the start of
a sequence, and their last column is to its end.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyseme.arrays import Doubles
from polyseme.tasks.common.batches import Arrays
from polyseme.tasks.common.example import Example

Indices = NDArray[np.intp]

_MOST_PAIRS = 1 << 20  # of tags, that one step compares over all its rows


class TagPath(NamedTuple):
    tags: list[int]
    marginals: list[float]  # of each tag
    conditionals: list[float]  # of each tag, given the one before it

    def probability(self, start: int, stop: int) -> float:
        """That all of these tokens have these tags, whatever the others have."""
        return self.marginals[start] * math.prod(self.conditionals[start + 1 : stop])


def decode_batch(scores: Arrays, pieces: Sequence[Example]) -> list[TagPath]:
    moves, lengths = scores["transitions"], np.array([piece.n_tokens for piece in pieces])
    n_rows, paths = max(_MOST_PAIRS // moves.size, 1), []
    for start in range(0, len(pieces), n_rows):
        own = lengths[start : start + n_rows]
        emissions = scores["emissions"][start : start + n_rows, : own.max()].astype(np.float64)
        tags = best_paths(emissions, moves, own)
        parts = (part.tolist() for part in (tags, *path_probabilities(emissions, moves, own, tags)))
        paths += [TagPath(*(part[:n] for part in row)) for n, *row in zip(own, *parts, strict=True)]
    return paths


def best_paths(emissions: Doubles, moves: Doubles, lengths: Indices) -> Indices:
    """(batch, time) tags, by Viterbi's algorithm. Those past a row's end mean nothing."""
    between, (n_rows, n_steps, _) = moves[:-1, :-1], emissions.shape
    best = [moves[-1, :-1] + emissions[:, 0]]  # of the paths that reach each tag at each step
    for step in range(1, n_steps):
        best.append((best[-1].T[:, :, None] + between[:, None]).max(axis=0) + emissions[:, step])
    tags = np.zeros((n_rows, n_steps + 1), dtype=np.intp)
    for step in reversed(range(n_steps)):
        following = np.where(step + 1 < lengths, tags[:, step + 1], -1)
        tags[:, step] = (best[step] + moves[:-1].T[following]).argmax(axis=1)
    return tags[:, :-1]


def path_probabilities(
    emissions: Doubles, moves: Doubles, lengths: Indices, tags: Indices
) -> tuple[Doubles, Doubles]:
    """(batch, time) marginals of the tags, and their probabilities given the tags before them.

    This is the forward-backward algorithm on probabilities, rescaled at each step.
    """
    odds, weights = np.exp(emissions - emissions.max(axis=2, keepdims=True)), np.exp(moves)
    between, (n_rows, n_steps, _) = weights[:-1, :-1], emissions.shape
    onward, message = np.empty_like(odds), weights[:-1, -1]  # of each tag and all that follows it
    for step in reversed(range(n_steps)):
        is_inner = (step + 1 < lengths)[:, None]
        onward[:, step] = _normalised(odds[:, step] * np.where(is_inner, message, weights[:-1, -1]))
        message = onward[:, step] @ between.T
    arriving = np.empty_like(odds)  # of all that comes before each tag
    arriving[:, 0] = weights[-1, :-1]
    for step in range(1, n_steps):
        arriving[:, step] = _normalised(arriving[:, step - 1] * odds[:, step - 1]) @ between
    before = np.hstack([np.full((n_rows, 1), -1), tags[:, :-1]])
    marginals, conditionals = (
        np.take_along_axis(_normalised(past * onward), tags[..., None], axis=2)[..., 0]
        for past in (arriving, weights[before, :-1])
    )
    return marginals, conditionals


def _normalised(weights: Doubles) -> Doubles:
    totals: Doubles = np.maximum(weights.sum(axis=-1, keepdims=True), np.finfo(np.float64).tiny)
    return weights / totals
