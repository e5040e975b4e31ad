"""Naive Bayes for counts, such as those of words."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from polyseme.arrays import Doubles
from polyseme.classify.arrays import Indices, Matrix, dense, pick
from polyseme.classify.bayes import NaiveBayes, SmoothedNB
from polyseme.classify.count_likelihoods import (
    BernoulliLikelihood,
    Cells,
    ComplementLikelihood,
    CountLikelihood,
    MultinomialLikelihood,
    binarized,
    known_counts,
)
from polyseme.classify.inputs import Labels
from polyseme.classify.parallel import by_class
from polyseme.classify.stored import stored_as
from polyseme.errors.arguments import argument, check_number

_BLOCK_VALUES = 1 << 19


def _suits_sparse(n_classes: int, n_columns: int) -> bool:
    """Among many classes, each uses few of the words. Dense tables are quicker while they fit."""
    return n_classes > 100 and n_classes * n_columns > 1 << 20


@stored_as("Sums")
@dataclass(frozen=True)
class Sums:
    sums: Matrix  # (n_classes, n_columns)
    missing: Matrix | None = None  # the weight of the missing cells, if there are any

    def __add__(self, other: Self) -> Self:
        missing = [part.missing for part in (self, other) if part.missing is not None]
        return type(self)(self.sums + other.sums, sum(missing) if missing else None)

    def for_classes(self, classes: Indices) -> Self:
        def picked(values: Matrix) -> Matrix:
            is_large = _suits_sparse(len(classes), values.shape[1])
            if is_large and not sparse.issparse(values) and (values == 0).mean() > 0.5:
                values = sparse.csr_array(values)
            return pick(values, classes)

        return type(self)(picked(self.sums), None if self.missing is None else picked(self.missing))


def _class_sums(X: Matrix, labels: Labels, convert: Callable[[Matrix], Cells]) -> Sums:
    """One addition for each cell, where a product with one-hot labels takes one for each class."""
    if sparse.issparse(X) and _suits_sparse(len(labels.classes), X.shape[1]):
        weights = np.ones(X.shape[0]) if labels.weights is None else labels.weights
        members = sparse.csr_array((weights, (labels.codes, np.arange(X.shape[0]))))
        return Sums(*(cells if cells is None else members @ cells for cells in convert(X)))
    sums, missing = (np.zeros((len(labels.classes), X.shape[1])) for _ in range(2))
    step = max(X.shape[0] * _BLOCK_VALUES // max(X.size, 1), 1)
    # Whole numbers are summed as they are, which spares converting them.
    dtype = np.int64 if sparse.issparse(X) and X.dtype == np.int64 else np.float64

    def add_up(rows: Indices) -> bool:
        code, has_missing = labels.codes[rows[0]], False
        for block in np.split(rows, range(step, len(rows), step)):
            weights = (
                np.ones(len(block), dtype) if labels.weights is None else labels.weights[block]
            )
            counted, gaps = convert(X[block])
            sums[code] += weights @ counted
            if gaps is not None:
                missing[code] += weights @ gaps
                has_missing = True
        return has_missing

    return Sums(sums, missing if any(by_class(add_up, X, labels)) else None)


class _CountModel(NaiveBayes[Sums, CountLikelihood]):
    @property
    def feature_count_(self) -> Doubles:
        """(n_classes, n_columns), before smoothing."""
        self._require_fitted()
        return dense(self._statistics.sums)

    @property
    def feature_log_prob_(self) -> Doubles:
        """(n_classes, n_columns): what a count of one adds to a class's score."""
        return self._model.likelihood.weights()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = not isinstance(self, BernoulliNB)
        tags.classifier_tags.poor_score = True  # on scikit-learn's blobs, which aren't counts
        return tags

    def _summarise(self, X: Matrix, labels: Labels) -> Sums:
        return _class_sums(X, labels, lambda block: (known_counts(block)[0], None))


@stored_as("MultinomialNB")
class MultinomialNB(_CountModel, SmoothedNB[Sums, CountLikelihood]):
    """Naive Bayes for counts: each class draws its words from one distribution.

    For the model that some textbooks call multinomial, where each column holds a category, see
    `CategoricalNB`.

    Args:
        alpha: added to every count.
        prior_alpha: added to each class's number of rows.
        fit_prior: False makes the classes equally likely.
        class_prior: a probability for each class, in sorted order.
    """

    def _likelihood(self) -> MultinomialLikelihood:
        return MultinomialLikelihood(self._statistics.sums, self.class_count_, self.alpha)


@stored_as("ComplementNB")
class ComplementNB(_CountModel):
    """Takes the class whose complement fits a row worst, which suits classes of unequal size.

    As in Rennie et al. (2003), there is no prior.

    Args:
        alpha: added to every count.
        norm: scale each class's weights to a sum of one.
    """

    def __init__(self, *, alpha: float = 1.0, norm: bool = False) -> None:
        self.alpha = alpha
        self.norm = norm

    def _check_parameters(self) -> None:
        check_number(argument("alpha"), self.alpha, least=0)

    def _likelihood(self) -> ComplementLikelihood:
        return ComplementLikelihood(self._statistics.sums, self.class_count_, self.alpha, self.norm)

    def _log_priors(self) -> Doubles:
        return np.where(self.class_count_ > 0, 0, -np.inf)


@stored_as("BernoulliNB")
class BernoulliNB(_CountModel, SmoothedNB[Sums, CountLikelihood]):
    """Naive Bayes for cells that are present or absent, where absence is evidence too.

    Args:
        binarize: values above this are present. None demands zeros and ones.
        alpha: as for `MultinomialNB`.
        prior_alpha: as for `MultinomialNB`.
        fit_prior: as for `MultinomialNB`.
        class_prior: as for `MultinomialNB`.
    """

    _fixed_parameter = "binarize"

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        binarize: float | None = 0.0,
        prior_alpha: float = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
    ) -> None:
        super().__init__(
            alpha=alpha, prior_alpha=prior_alpha, fit_prior=fit_prior, class_prior=class_prior
        )
        self.binarize = binarize

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.binarize is not None:
            check_number("binarize", self.binarize, least=0)

    def _summarise(self, X: Matrix, labels: Labels) -> Sums:
        return _class_sums(X, labels, lambda block: binarized(block, self.binarize))

    def _likelihood(self) -> BernoulliLikelihood:
        ones, missing = self._statistics.sums, self._statistics.missing
        return BernoulliLikelihood(ones, missing, self.class_count_, self.alpha, self.binarize)
