"""Finding the columns that would only add noise, such as dates and ids beside a text."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import xlogy

from polyseme.classify.arrays import Array
from polyseme.classify.mixed import MOST_CATEGORIES
from polyseme.pipelines.tabular.columns import ColumnProfile
from polyseme.pipelines.tabular.profile import TableProfile

# With fewer rows the test would miss real relations. Beside a text, it need only find strong ones.
_LEAST_ROWS, _LEAST_BESIDE_CONTENT = 50, 20
_MOST_TESTED = 20  # choosing among more would lose many weak signals, and inflate the folds' score
_N_SHUFFLES = 200
_N_BINS = 4


def unrelated_columns(table: TableProfile, *, has_content: bool) -> set[str]:
    """Those with no evident relation to the target, among the columns that could do harm.

    Beside texts or vectors (`has_content`), any column could. In a plain table, a category with
    many values could, and so could categories that would turn a table of numbers from LDA to naive
    Bayes. A column that the user has named is never tested.
    """
    if table.classes.total() < (_LEAST_BESIDE_CONTENT if has_content else _LEAST_ROWS):
        return set()
    columns = table.with_roles("number", "category")
    if has_content:
        return _unrelated(table, columns)
    categories = table.with_roles("category")
    many_valued = [found for found in categories if len(found.categories) > MOST_CATEGORIES]
    names = _unrelated(table, many_valued)
    if table.with_roles("number"):
        rest = [found for found in categories if found.name not in names]
        if len(_unrelated(table, rest)) == len(rest):
            names.update(found.name for found in rest)
    return names if len(names) < len(columns) else set()


def _unrelated(table: TableProfile, columns: Sequence[ColumnProfile]) -> set[str]:
    tested = [found for found in columns if not found.is_named]
    if len(tested) > _MOST_TESTED:
        return set()
    labels = pd.factorize(table.sampled_labels())[0]
    return {found.name for found in tested if not _is_related(_codes(table, found), labels)}


def _codes(table: TableProfile, column: ColumnProfile) -> Array:
    """A small whole number for each sampled cell: its category, or its quartile."""
    cells = table.sampled_cells(column)
    if column.role == "number":
        cells = np.ceil(pd.Series(cells, dtype=float).rank(pct=True).to_numpy() * _N_BINS)
    return np.asarray(pd.factorize(cells, use_na_sentinel=False)[0])


def _is_related(codes: Array, labels: Array) -> bool:
    """A permutation test of mutual information, at a level of 1 in 201."""

    def information(labels: Array) -> float:  # less the terms that shuffling leaves alone
        counts = np.unique(cells + labels, return_counts=True)[1]
        return float(xlogy(counts, counts).sum())

    cells, random = codes * (labels.max() + 1), np.random.default_rng(0)
    observed = information(labels) - 1e-6
    return all(information(random.permutation(labels)) < observed for _ in range(_N_SHUFFLES))
