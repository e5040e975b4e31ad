"""Linear discriminant analysis, for any number of classes."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import linalg
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from polyseme.arrays import Doubles
from polyseme.classify.arrays import Matrix, log, ratio
from polyseme.classify.base import ProbabilisticClassifier
from polyseme.classify.inputs import Labels, check_priors
from polyseme.classify.linear import LinearModel, project
from polyseme.classify.scatter import AnyScatter, check_scatter_size, scatter_of
from polyseme.classify.stored import stored_as
from polyseme.classify.whitening import whiten
from polyseme.errors import UsageError
from polyseme.errors.arguments import argument, check_choice, check_number

# Where the pooled variance is 1, anything below these is rounding.
_LEAST_LENGTH, _LEAST_VARIANCE = 1e-9, 1e-6


@dataclass(frozen=True)
class Discriminants(LinearModel):
    priors: Doubles
    log_priors: Doubles  # minus infinity for a class that has no rows yet
    shrinkage: float
    directions: Doubles  # (n_columns, n_components), the most separating first
    separations: Doubles  # (n_components,) each one's share of the variance between classes
    covariances: Doubles | None  # (n_classes, n_components, n_components), for the Gaussian rule

    def scores(self, X: Matrix) -> Doubles:
        if self.covariances is None:
            return super().scores(X)
        return self.scores_at(project(X, self.centre, self.directions))

    def projected_means(self) -> Doubles:
        return (self.means - self.centre) @ self.directions

    def scores_at(self, points: Doubles) -> Doubles:
        """The scores, given only the first few components of each row."""
        n = points.shape[1]
        scores = np.empty((len(points), len(self.means)))
        for code, mean in enumerate(self.projected_means()[:, :n]):
            covariance = np.eye(n) if self.covariances is None else self.covariances[code, :n, :n]
            spreads, axes = linalg.eigh(covariance)
            # Where a class has too few rows to show a spread, it borrows the pooled one.
            spreads[spreads < _LEAST_VARIANCE] = 1
            distances = np.square((points - mean) @ axes) @ (1 / spreads)
            scores[:, code] = self.log_priors[code] - (distances + np.log(spreads).sum()) / 2
        return scores


@stored_as("LinearDiscriminantAnalysis")
class LinearDiscriminantAnalysis(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    ProbabilisticClassifier[AnyScatter, Discriminants],
):
    """Gaussian classes that share one covariance, and the directions that best separate them.

    Args:
        n_components: how many directions `transform` keeps; by default all, which is at most one
            fewer than the classes.
        priors: a probability for each class, in sorted order; by default their shares of the rows.
            They move the boundaries, and leave the scatter and the directions alone.
        shrinkage: how far to move the covariance towards its diagonal, from 0 to 1, or "auto".
        rule: "linear", or "gaussian" to project first and then give each class its own covariance.
    """

    _fixed_parameter = "rule"

    def __init__(
        self,
        *,
        n_components: int | None = None,
        priors: Any = None,
        shrinkage: float | Literal["auto"] | None = None,
        rule: Literal["linear", "gaussian"] = "linear",
    ) -> None:
        self.n_components = n_components
        self.priors = priors
        self.shrinkage = shrinkage
        self.rule = rule

    def transform(self, X: Any) -> Doubles:
        """Project rows on the directions that best separate the classes.

        Args:
            X: rows with the columns that were learnt.

        Returns:
            (n_rows, n_components), in which each class has a variance of about 1.
        """
        model = self._model
        return self._apply(lambda rows: project(rows, model.centre, model.directions), X)

    def decision_function(self, X: Any) -> Doubles:
        """Score rows: their log-probabilities, apart from a constant for each row.

        Args:
            X: rows with the columns that were learnt.

        Returns:
            (n_rows, n_classes). For two classes, (n_rows,): the log-odds of the second.
        """
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    @property
    def means_(self) -> Doubles:
        return self._model.means

    @property
    def xbar_(self) -> Doubles:
        """The mean of all rows, which `transform` takes to zero."""
        return self._model.centre

    @property
    def priors_(self) -> Doubles:
        return self._model.priors

    @property
    def covariance_(self) -> Doubles:
        """The pooled covariance, after shrinkage."""
        amount, pooled = self.shrinkage_, self._statistics.covariance()
        return (1 - amount) * pooled + amount * np.diag(pooled.diagonal())

    @property
    def shrinkage_(self) -> float:
        return self._model.shrinkage

    @property
    def scalings_(self) -> Doubles:
        """(n_columns, n_components): the directions."""
        return self._model.directions

    @property
    def explained_variance_ratio_(self) -> Doubles:
        """Each direction's share of the variance between the classes."""
        return self._model.separations

    @property
    def coef_(self) -> Doubles:
        """With `intercept_`, the linear rule's `decision_function`."""
        return _as_decisions(self._model.weights.T)

    @property
    def intercept_(self) -> Doubles:
        model = self._model
        return _as_decisions(model.offsets - model.centre @ model.weights)

    @property
    def _n_features_out(self) -> int:
        return int(self.scalings_.shape[1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_parameters(self) -> None:
        check_choice("rule", self.rule, ("linear", "gaussian"))
        if self.n_components is not None:
            check_number("n_components", self.n_components, whole=True)
        amount = self.shrinkage
        is_share = isinstance(amount, int | float | np.number) and 0 <= float(amount) <= 1
        if isinstance(amount, bool) or not (is_share or amount in (None, "auto")):
            raise UsageError(
                f"{argument('shrinkage')} must be from 0 to 1, or 'auto'; got {amount!r}."
            )

    def _check_size(self, n_classes: int, n_columns: int, n_rows: int = 0) -> None:
        check_scatter_size(n_rows, n_columns, n_classes if self.rule == "gaussian" else 1)

    def _summarise(self, X: Matrix, labels: Labels) -> AnyScatter:
        return scatter_of(X, labels, by_class=self.rule == "gaussian")

    def _solve(self) -> Discriminants:
        moments = self._statistics.moments
        n_classes, n_columns = moments.means.shape
        if (self.n_components or 0) > (most := min(n_classes - 1, n_columns)):
            raise UsageError(
                f"n_components is {self.n_components}, and {n_classes} classes in {n_columns} "
                f"columns have at most {most}."
            )
        priors = shares = moments.totals / moments.totals.sum()
        if self.priors is not None:
            priors = check_priors("priors", self.priors, self.classes_)
        log_priors = np.where(shares > 0, log(priors), -np.inf)

        whitening, shrinkage = whiten(self._statistics, self.shrinkage)
        centre = moments.centre()
        means = np.where(shares[:, None] > 0, moments.means, centre)
        whitened = (means - centre) @ whitening
        axes, separations = _principal_axes(whitened, shares)
        directions = whitening @ axes[:, : self.n_components]
        return Discriminants(
            centre=centre,
            magnitudes=moments.magnitudes(),
            range=moments.range(),
            means=means,
            weights=whitening @ whitened.T,
            offsets=log_priors - np.square(whitened).sum(axis=1) / 2,
            priors=priors,
            log_priors=log_priors,
            shrinkage=shrinkage,
            directions=directions,
            separations=separations[: self.n_components],
            covariances=_class_covariances(self._statistics, directions, shrinkage),
        )


def _principal_axes(means: Doubles, shares: Doubles) -> tuple[Doubles, Doubles]:
    """The axes along which the whitened means differ, and each one's share of their variance."""
    places, lengths, axes = linalg.svd(np.sqrt(shares)[:, None] * means, full_matrices=False)
    rank = min(
        np.sum(lengths > _LEAST_LENGTH * lengths.max(initial=1)), np.count_nonzero(shares) - 1
    )
    # An axis has no sign of its own, so put the first class that is off its centre below zero.
    first = (np.abs(places[:, :rank]) > 1e-6).argmax(axis=0)
    signs = -np.sign(places[first, np.arange(rank)])
    return axes[:rank].T * signs, ratio(lengths[:rank] ** 2, np.square(lengths).sum())


def _class_covariances(
    scatter: AnyScatter, directions: Doubles, shrinkage: float
) -> Doubles | None:
    if not scatter.by_class:
        return None
    own = ratio(scatter.projected(directions), scatter.moments.totals[:, None, None])
    diagonal = directions.T * scatter.moments.within() @ directions
    has_spread = np.reshape(scatter.moments.squares.any(axis=1), (-1, 1, 1))
    return np.asarray(((1 - shrinkage) * own + shrinkage * diagonal) * has_spread)


def _as_decisions(values: Doubles) -> Doubles:
    return values[1:] - values[:1] if len(values) == 2 else values
