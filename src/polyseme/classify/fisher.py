"""Fisher's two-class discriminant, as textbooks state it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from polyseme.arrays import Doubles
from polyseme.classify.arrays import Matrix, ratio
from polyseme.classify.base import Classifier
from polyseme.classify.inputs import Labels
from polyseme.classify.linear import LinearModel, project
from polyseme.classify.scatter import AnyScatter, FactoredScatter, check_scatter_size, scatter_of
from polyseme.classify.stored import stored_as
from polyseme.errors import UsageError
from polyseme.errors.warnings import warn
from polyseme.wording import first_few

_CUT_OFF = 1e-15  # the pseudo-inverse drops singular values up to this share of the largest


@dataclass(frozen=True)
class FisherRule(LinearModel):
    direction: Doubles
    criterion: float


@stored_as("FisherDiscriminant")
class FisherDiscriminant(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    Classifier[AnyScatter, FisherRule],
):
    """Project on `w = pinv(C0 + C1) (m0 - m1)`, and take the class whose mean is nearer.

    There are no priors and no probabilities, and each class's covariance counts alike, whatever its
    size. `LinearDiscriminantAnalysis` is the better choice for anything but following a textbook.
    """

    def transform(self, X: Any) -> Doubles:
        """Project rows on `direction_`.

        Args:
            X: rows with the columns that were learnt.

        Returns:
            (n_rows, 1).
        """
        direction = self.direction_
        return self._apply(lambda rows: project(rows, 0 * direction, direction[:, None]), X)

    def decision_function(self, X: Any) -> Doubles:
        """Score rows with scikit-learn's sign, which is the opposite of the textbook's.

        Args:
            X: rows with the columns that were learnt.

        Returns:
            (n_rows,), positive for the second class.
        """
        scores = self._scores(X)
        return scores[:, -1] - scores[:, 0]

    @property
    def direction_(self) -> Doubles:
        """`w`, which points towards the first class."""
        return self._model.direction

    @property
    def means_(self) -> Doubles:
        return self._model.means

    @property
    def projected_means_(self) -> Doubles:
        return self.means_ @ self.direction_

    @property
    def criterion_(self) -> float:
        """The squared gap between the projected means, over the sum of the projected variances."""
        return self._model.criterion

    @property
    def _n_features_out(self) -> int:
        self._require_fitted()
        return 1

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = False
        return tags

    def _check_size(self, n_classes: int, n_columns: int, n_rows: int = 0) -> None:
        if n_classes > 2:
            raise UsageError(
                f"Only binary classification is supported. Fisher's rule takes two classes, and "
                f"there are {n_classes}. LDA takes any number."
            )
        check_scatter_size(n_rows, n_columns, 2)

    def _summarise(self, X: Matrix, labels: Labels) -> AnyScatter:
        self._check_size(len(labels.classes), X.shape[1])
        return scatter_of(X, labels, by_class=True)

    def _solve(self) -> FisherRule:
        moments = self._statistics.moments
        is_seen = moments.totals > 0
        means = np.where(is_seen[:, None], moments.means, moments.centre())
        gap = means[0] - means[-1]
        spreads, axes = _principal_axes(self._statistics)
        direction = axes @ (gap @ axes / spreads)
        self._warn_of_loss(gap - axes @ (gap @ axes), means)
        return FisherRule(
            centre=means.mean(axis=0),
            magnitudes=moments.magnitudes(),
            range=moments.range(),
            means=means,
            weights=np.outer(direction, (0.5, -0.5)[: len(means)]),
            offsets=np.where(is_seen, 0, -np.inf),
            direction=direction,
            criterion=float(direction @ gap),
        )

    def _warn_of_loss(self, lost: Doubles, means: Doubles) -> None:
        moments = self._statistics.moments
        is_lost = lost**2 > np.maximum(1e-6 * moments.variance(), 400 * moments.rounding())
        if (is_lost := is_lost & (means[0] != means[-1])).any():
            names = getattr(self, "feature_names_in_", np.arange(len(lost)))[is_lost].tolist()
            what = "column" if len(names) == 1 else "a combination of the columns"
            warn(
                f"Fisher's formula discards {what} {first_few(names, 5)}, which separates the "
                "classes but has next to no spread inside them. LDA would use it."
            )


def _principal_axes(scatter: AnyScatter) -> tuple[Doubles, Doubles]:
    """The eigenvalues and eigenvectors of C0 + C1 that its pseudo-inverse keeps."""
    totals = scatter.moments.totals
    if isinstance(scatter, FactoredScatter):
        factor = np.vstack(list(map(ratio, scatter.factors, np.sqrt(totals))))
        axes, lengths, _ = linalg.svd(factor.T, full_matrices=False)
        spreads = lengths**2
        is_kept = spreads > _CUT_OFF * spreads.max(initial=0)
    else:
        covariance = ratio(scatter.matrices, totals[:, None, None]).sum(axis=0)
        spreads, axes = linalg.eigh(covariance)
        is_kept = spreads > _CUT_OFF * spreads.max()
        if not is_kept.all() or spreads.min() < 100 * _CUT_OFF * spreads.max():
            is_kept[: len(spreads) - _rank(covariance)] = False
    return spreads[is_kept], axes[:, is_kept]


def _rank(covariance: Doubles) -> int:
    """The true rank. Rounding can lift a zero eigenvalue just over the cut-off, by an amount that
    depends on the order of the rows; among correlations, it can be told from a small real one."""
    scale = np.sqrt(covariance.diagonal())
    spreads = linalg.eigvalsh(ratio(covariance, np.outer(scale, scale)))
    return int(np.sum(spreads > 100 * len(scale) * np.finfo(np.float64).eps * spreads.max()))
