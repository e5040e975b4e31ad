"""From scores to probabilities that match how often the predictions are right.

Naive Bayes, and LDA on few rows, are far too sure of themselves. This is temperature scaling (Guo
et al. 2017) with two more parameters. It is fitted to out-of-fold scores, and keeps the order of a
row's classes.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from polyseme.arrays import Doubles
from polyseme.classify.arrays import Array, log
from polyseme.classify.stored import stored_as

_LEAST_ROWS = 10  # with fewer, the folds say nothing, and the textbook's probabilities stay
_PENALTY = 10.0  # draws the two exponents towards plain temperature scaling
_MOST_SCORES = 400_000


def most_calibration_rows(n_classes: int) -> int:
    return int(np.clip(_MOST_SCORES // n_classes, 500, 20_000))


@stored_as("Calibration")
@dataclass(frozen=True)
class Calibration:
    """A class whose score is `gap` below the best gets the logit `-a gap^b spread^c`.

    `spread` is the row's mean gap. It takes out the scale of the scores, which grows with a text's
    length and differs between the folds' models and the final one.
    """

    ceiling: float  # no probability is higher
    log_scale: float = 0.0  # log a
    gap_power: float = 1.0  # b
    spread_power: float = 0.0  # c

    @classmethod
    def fit(cls, scores: Doubles, is_right: Array, n_rows: int) -> "Calibration":
        """Maximise the likelihood that the best class's probability gives to `is_right`.

        Args:
            scores: (n, n_classes), out of fold.
            is_right: (n,), whether the best class was the true one.
            n_rows: how many distinct rows were scored, of which these may be a sample.
        """
        # No mistake so far isn't no mistake, so the targets are softened as in Platt (1999). His
        # full `doubt` made classifiers of 20 rows too modest, by up to 7 points.
        doubt = 1 / (n_rows + 2)
        log_gaps, log_spreads = _log_gaps(scores)
        if len(scores) < _LEAST_ROWS or not np.isfinite(log_gaps).any():
            return cls(1 - doubt / 2)
        targets = np.where(is_right, 1 - doubt / 4, doubt / 4)
        typical = float(np.median(log_gaps[np.isfinite(log_gaps)]))

        def candidate(parameters: Doubles) -> "Calibration":
            level, log_power, spread_power = parameters.tolist()
            power = float(np.exp(log_power))
            return cls(1 - doubt / 2, level - (power + spread_power) * typical, power, spread_power)

        def loss(parameters: Doubles) -> float:
            logits = candidate(parameters)._logits(log_gaps, log_spreads)
            odds = np.maximum(np.exp(logits).sum(axis=1) - 1, 1e-12)  # against the best class
            total = np.sum(np.log1p(odds) - (1 - targets) * np.log(odds))
            return float(total + _PENALTY * np.square(parameters[1:]).sum()) / len(odds)

        bounds = (-6, 6), (-1.5, 0.5), (-1, 0.5)
        return candidate(optimize.minimize(loss, [0, 0, 0], bounds=bounds, tol=1e-6).x)

    def log_probabilities(self, scores: Doubles, is_empty: Array | None = None) -> Doubles:
        """The scores of a row that `is_empty` are the priors, which stay as they are."""
        logs: Doubles = special.log_softmax(self._logits(*_log_gaps(scores)), axis=1)
        # Above the ceiling, mix in the uniform distribution until the best class is on it.
        best, uniform = np.exp(logs.max(axis=1, keepdims=True)), 1 / scores.shape[1]
        share = np.maximum(best - self.ceiling, 0) / (np.maximum(best, self.ceiling) - uniform)
        logs = np.logaddexp(np.log1p(-share) + logs, log(share * uniform))
        if is_empty is not None:
            logs[is_empty] = special.log_softmax(scores[is_empty], axis=1)
        return np.asarray(logs)

    def _logits(self, log_gaps: Doubles, log_spreads: Doubles) -> Doubles:
        exponents = self.gap_power * log_gaps + (self.log_scale + self.spread_power * log_spreads)
        with np.errstate(over="ignore"):
            return np.asarray(-np.exp(exponents))


def _log_gaps(scores: Doubles) -> tuple[Doubles, Doubles]:
    """How far each class is below the best, and each row's mean of the finite gaps, as logs."""
    gaps = scores.max(axis=1, keepdims=True) - scores
    spreads = gaps.mean(axis=1, keepdims=True, where=np.isfinite(gaps))
    return log(gaps), np.log(np.where(spreads > 0, spreads, 1))
