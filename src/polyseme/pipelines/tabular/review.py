"""Which rows deserve a person's time: those to label next, doubtful labels and unfamiliar texts."""

from collections.abc import Sequence
from heapq import nsmallest
from typing import NamedTuple

import numpy as np

from polyseme.arrays import Doubles
from polyseme.classify.arrays import Array, Indices, Matrix, ratio
from polyseme.pipelines.tabular.neighbours import IDENTICAL, similarities, stack

LABEL_NEXT, CHECK_LABEL, UNFAMILIAR = MARKS = "label next", "check label", "unfamiliar"

_CANDIDATES_A_ROW, _MOST_CANDIDATES = 30, 3000
_UNCERTAIN_SHARE = 1 / 3  # the most of the unlabelled rows that count as uncertain
_PRIOR_ODDS = 0.05  # that any one label is wrong, before its text is read
_LEAST_ODDS = 0.2  # for a mark: checking a right label costs less than missing a wrong one
_LEAST_CLASS_SIZE = 3  # a smaller class can't be predicted out of fold
_UNFAMILIAR_SHARE, _N_NEIGHBOURS = 0.05, 5


def doubtful_labels(given: Doubles, class_sizes: Array, n_classes: int) -> Array:
    """Whether each label may well be a slip, by Bayes' rule.

    Args:
        given: the probability of each row's label, out of fold.
        class_sizes: how many rows have that label.
        n_classes: a slip is taken to give any of the other labels with equal chance.
    """
    is_slip = (1 - given) * _PRIOR_ODDS / (n_classes - 1) > _LEAST_ODDS * given
    return np.asarray(is_slip & (class_sizes >= _LEAST_CLASS_SIZE))


def familiarity(confidence: Doubles, to_example: Doubles, to_table: Array) -> Doubles:
    """Low for a text that is unlike any example, and lower if other rows are much more like it.

    Such rows are often a class that nobody has labelled yet.

    Args:
        confidence: of each row's prediction.
        to_example: each row's similarity to its nearest labelled text.
        to_table: (n_rows, any), its similarities to a sample of all the table's texts.
    """
    others = np.where(to_table > IDENTICAL, 0, to_table)
    n = min(_N_NEIGHBOURS, others.shape[1])
    to_neighbours = np.partition(others, -n, axis=1)[:, -n:].mean(axis=1)
    closeness = ratio(to_example, np.maximum(to_neighbours, to_example / 2))
    return np.asarray(confidence * to_example * closeness**2)


def unfamiliar_rows(familiarity: Doubles, is_labelled: Array) -> Array:
    """Those that are less familiar than nearly all the labelled rows are to each other."""
    known = familiarity[is_labelled & (familiarity > 0)]
    least = np.quantile(known, _UNFAMILIAR_SHARE, method="lower") if len(known) else 0
    return np.asarray(~is_labelled & ((familiarity < least) | (familiarity <= 0)))


class _Candidate(NamedTuple):
    margin: float
    row: int
    place: Matrix  # (1, dim)


class NextRows:
    """Keeps the most uncertain distinct rows that go by, and then picks some to label."""

    def __init__(self, n_wanted: int) -> None:
        self._n_wanted = n_wanted
        self._size = max(min(_CANDIDATES_A_ROW * n_wanted, _MOST_CANDIDATES), n_wanted)
        self._kept: dict[str, _Candidate] = {}
        self._n_open = 0

    def add(self, margins: Doubles, keys: Sequence[str], places: Matrix, first_row: int) -> None:
        """Take some rows.

        Args:
            margins: each one's best score less its second best. Infinity rules a row out.
            keys: equal for equal rows.
            places: of unit length, and near each other for rows that are alike.
            first_row: the number of the first of these rows.
        """
        self._n_open += int((~np.isinf(margins)).sum())
        new: dict[str, _Candidate] = {}
        for at in np.argsort(margins, kind="stable").tolist():
            if len(new) == self._size or np.isinf(margins[at]):
                break
            if keys[at] not in new:
                new[keys[at]] = _Candidate(margins[at], first_row + at, places[[at]])
        merged = (new | self._kept).items()
        self._kept = dict(nsmallest(self._size, merged, key=lambda item: item[1][:2]))

    def pick(self, is_last_resort: Array) -> Indices:
        """The rows that between them are most like all the uncertain ones."""
        kept = sorted(self._kept.values(), key=lambda found: is_last_resort[found.row])
        n_usual = sum(not is_last_resort[found.row] for found in kept)
        n_usual = min(n_usual, int(_UNCERTAIN_SHARE * self._n_open))
        rows = np.array([found.row for found in kept], dtype=np.intp)
        if not 0 < self._n_wanted < n_usual:
            return rows[: self._n_wanted]
        margins = np.array([found.margin for found in kept[:n_usual]])
        weights = np.exp(-margins / (margins.max() or 1))
        places = stack([found.place for found in kept[:n_usual]])
        return rows[_cover(similarities(places, places), weights, self._n_wanted)]


def _cover(similarity: Array, weights: Doubles, n_picks: int) -> list[int]:
    """Greedy facility location: each pick adds most to the rows' similarity to a picked one."""
    covered, picks = np.zeros(len(weights)), []
    gains = np.maximum(similarity, 0) @ weights
    for _ in range(n_picks):
        picks.append(pick := int(gains.argmax()))
        rows = np.flatnonzero(similarity[pick] > covered)
        before, after = covered[rows], similarity[pick, rows]
        gains -= (similarity[:, rows].clip(before, after) - before) @ weights[rows]
        covered[rows], gains[pick] = after, -np.inf
    return picks
