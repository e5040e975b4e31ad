"""What the naive Bayes models share: a prior, and likelihoods that multiply."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from polyseme.arrays import Doubles
from polyseme.classify.arrays import log, ratio
from polyseme.classify.base import Indicator, ProbabilisticClassifier, S
from polyseme.classify.inputs import check_priors
from polyseme.errors import UsageError
from polyseme.errors.arguments import argument, check_number


class Product(NamedTuple):
    """Likelihoods, (n_rows, n_classes), with their factors of zero counted apart."""

    logs: Doubles  # of the other factors
    n_zeros: Doubles | None = None


class Likelihood(ABC):
    """P(row | class). The methods other than `product` are those of a `Model`."""

    @abstractmethod
    def product(self, X: Any) -> Product: ...

    @abstractmethod
    def evidence(self, row: Any) -> Doubles: ...

    @abstractmethod
    def indicators(self, code: int) -> Sequence[Indicator]: ...

    def outlying_columns(self, X: Any) -> list[int]:
        return []


L = TypeVar("L", bound=Likelihood)


def multiply(first: Product, second: Product) -> Product:
    zeros = [part.n_zeros for part in (first, second) if part.n_zeros is not None]
    return Product(first.logs + second.logs, np.sum(zeros, axis=0) if zeros else None)


def class_scores(product: Product, log_priors: Doubles) -> Doubles:
    """The scores. Where a row is impossible in every class, the fewest zeros decide."""
    scores, n_zeros = product
    scores += log_priors
    if n_zeros is not None:
        n_zeros = np.where(log_priors > -np.inf, n_zeros, np.inf)
        scores[n_zeros > n_zeros.min(axis=1, keepdims=True)] = -np.inf
    return scores


def split_zeros(logs: Doubles) -> tuple[Doubles, Doubles | None]:
    """Log-probabilities that can be multiplied by a count of zero, and where the zeros were."""
    if not (is_zero := np.isinf(logs)).any():
        return logs, None
    return np.where(is_zero, 0, logs), is_zero.astype(np.float64)


def log_shares(counts: Doubles, alpha: float | Doubles) -> Doubles:
    """Laplace's estimate along the last axis. With nothing to go on, all are alike."""
    smoothed = counts + alpha
    return log(ratio(smoothed, smoothed.sum(axis=-1, keepdims=True), 1 / max(counts.shape[-1], 1)))


def divergence_terms(own: Doubles, total: Doubles) -> Doubles:
    """What each outcome adds to the divergence of one class's counts from all the others'."""
    inside, outside = log_shares(np.stack([own, total - own]), 0.5)
    return np.asarray(np.exp(inside) * (inside - outside))


@dataclass(frozen=True)
class BayesModel(Generic[L]):
    likelihood: L
    log_priors: Doubles

    def scores(self, X: Any) -> Doubles:
        return class_scores(self.likelihood.product(X), self.log_priors)

    def evidence(self, row: Any) -> Doubles:
        return self.likelihood.evidence(row)

    def indicators(self, code: int) -> Sequence[Indicator]:
        return self.likelihood.indicators(code)

    def outlying_columns(self, X: Any) -> list[int]:
        return self.likelihood.outlying_columns(X)


def joint_scores(models: Sequence[BayesModel[Any]], inputs: Sequence[Any]) -> Doubles:
    """The scores of models that have learnt different columns of the same rows."""
    parts = (model.likelihood.product(X) for model, X in zip(models, inputs, strict=True))
    return class_scores(reduce(multiply, parts), models[0].log_priors)


class NaiveBayes(ProbabilisticClassifier[S, BayesModel[L]]):
    def predict_joint_log_proba(self, X: Any) -> Doubles:
        """log P(class) + log P(row | class), before it is normalised.

        Args:
            X: rows with the columns that were learnt.

        Returns:
            (n_rows, n_classes), in the order of `classes_`.
        """
        model = self._model
        logs, n_zeros = self._apply(model.likelihood.product, X)
        if n_zeros is not None:
            logs[n_zeros > 0] = -np.inf
        return logs + model.log_priors

    @property
    def class_log_prior_(self) -> Doubles:
        return self._model.log_priors

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @abstractmethod
    def _likelihood(self) -> L: ...

    @abstractmethod
    def _log_priors(self) -> Doubles: ...

    def _solve(self) -> BayesModel[L]:
        return BayesModel(self._likelihood(), self._log_priors())


class SmoothedNB(NaiveBayes[S, L]):
    def __init__(
        self,
        *,
        alpha: float = 1.0,
        prior_alpha: float = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
    ) -> None:
        self.alpha = alpha
        self.prior_alpha = prior_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior

    def _check_parameters(self) -> None:
        check_number(argument("alpha"), self.alpha, least=0)
        check_number(argument("prior_alpha"), self.prior_alpha, least=0)
        if self.prior_alpha and (self.class_prior is not None or not self.fit_prior):
            raise UsageError("prior_alpha smooths a fitted prior, and this one is fixed.")

    def _log_priors(self) -> Doubles:
        if self.class_prior is not None:
            return log(check_priors("class_prior", self.class_prior, self.classes_))
        return log_shares(self.class_count_ * bool(self.fit_prior), self.prior_alpha)
