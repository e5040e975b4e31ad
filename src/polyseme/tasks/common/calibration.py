"""Making a model's probabilities agree with how often it is right on dev.

Labels get temperature scaling (Guo et al. 2017). Entities, tags and answers get Platt's (1999).
Neither changes a prediction.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyseme.arrays import Doubles

_PLACES = 4  # to which probabilities are rounded
_SUREST = 1 - 1e-9


@dataclass(frozen=True)
class LogitScaling:
    """A rising linear map of logits. Model files store these fields' names."""

    slope: float = 1.0
    intercept: float = 0.0

    def __post_init__(self) -> None:
        if not (0 < self.slope < np.inf and np.isfinite(self.intercept)):
            raise ValueError(f"{self} isn't a rising line")

    def softmax(self, logits: NDArray[Any]) -> list[float]:
        return _rounded(np.exp(_log_softmax(self.slope * logits.astype(np.float64))))

    def adjust(self, probabilities: Sequence[float]) -> list[float]:
        logits = self.slope * _logits(probabilities) + self.intercept
        return _rounded(np.exp(-np.logaddexp(0, -logits)))


def fit_temperature(
    logits: NDArray[Any], truths: NDArray[np.intp], weights: Doubles
) -> LogitScaling:
    """From (n, n_labels) logits, and each row's true label and weight."""
    (n_rows, n_labels), wide = logits.shape, logits.astype(np.float64)
    doubt = _doubt(n_rows)
    targets = np.full(logits.shape, doubt / (n_labels - 1))
    targets[np.arange(n_rows), truths] = 1 - doubt
    targets *= weights[:, None] / weights.mean()
    return _fit(lambda slope, _: -(targets * _log_softmax(slope * wide)).sum())


def fit_platt(outcomes: Iterable[tuple[float, bool]]) -> LogitScaling:
    """From each prediction's probability, and whether it was right."""
    probabilities, is_right = np.array(list(outcomes), dtype=np.float64).reshape(-1, 2).T
    logits, targets = _logits(probabilities), np.abs(is_right - _doubt(len(is_right)))

    def loss(slope: float, intercept: float) -> Any:
        mapped = slope * logits + intercept
        return (np.logaddexp(0, mapped) - targets * mapped).sum()

    return _fit(loss)


def _doubt(n_outcomes: int) -> float:
    """Laplace's rule, so that a dev set with no mistake doesn't make a model certain."""
    return 1 / (n_outcomes + 2)


def _fit(loss: Callable[[float, float], Any]) -> LogitScaling:
    """A standard normal prior keeps a fit to a few outcomes near the model's own probabilities."""
    from scipy.optimize import minimize  # here, since predicting doesn't need SciPy

    def objective(point: Doubles) -> float:
        return float(loss(np.exp(point[0]), point[1]) + point @ point / 2)

    log_slope, intercept = minimize(objective, np.zeros(2), bounds=[(-10, 10)] * 2).x
    return LogitScaling(float(np.exp(log_slope)), float(intercept))


def _logits(probabilities: Sequence[float] | Doubles) -> Doubles:
    kept = np.asarray(probabilities, dtype=np.float64).clip(1 - _SUREST, _SUREST)
    return np.asarray(np.log(kept / (1 - kept)))


def _log_softmax(logits: Doubles) -> Doubles:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


def _rounded(probabilities: Doubles) -> list[float]:
    return [round(value, _PLACES) for value in probabilities.tolist()]
