"""The linear classifiers that probe one layer."""

import warnings
from typing import ClassVar, Literal, Protocol

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from polyseme.arrays import Floats
from polyseme.classify import LinearDiscriminantAnalysis

ProbeMethod = Literal["logistic", "lda"]

_BLOCK_ROWS = 8192
_FLOOR = 0.2  # added to the variance of each direction, so that faint ones aren't blown up


class Probe(Protocol):
    name: ClassVar[str]

    def learn(self, vectors: Floats, tags: list[str]) -> None: ...

    def solve(self) -> None:
        """Call this once, after the last batch."""

    def predict(self, vectors: Floats) -> list[str]: ...


class LogisticProbe:
    """On whitened vectors: layers of any scale are treated alike, and it takes few steps."""

    name: ClassVar[str] = "logistic regression"

    def __init__(self) -> None:
        self._batches: list[Floats] = []
        self._tags: list[str] = []
        model = LogisticRegression(solver="lbfgs", max_iter=40)
        # scikit-learn 1.10 renamed the penalty, and inverted it.
        penalty = {"alpha": 10.0} if "alpha" in model.get_params() else {"C": 0.1}
        self._model = model.set_params(**penalty)

    def learn(self, vectors: Floats, tags: list[str]) -> None:
        self._batches.append(vectors.copy())  # a view would keep the other layers too
        self._tags += tags

    def solve(self) -> None:
        X = np.concatenate(self._batches)
        self._batches.clear()
        self._mean = X.mean(axis=0, dtype=np.float64).astype(np.float32)
        X -= self._mean
        blocks = np.array_split(X, len(X) // _BLOCK_ROWS + 1)
        covariance = sum((block.T @ block).astype(np.float64) for block in blocks) / len(X)
        self._whitening = _whitening(np.asarray(covariance))
        for block in blocks:
            block[:] = block @ self._whitening
        self._classes, codes = np.unique(np.array(self._tags, dtype=object), return_inverse=True)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the scores settle much sooner
            warnings.filterwarnings("ignore", "The number of unique classes")
            self._model.fit(X, codes)

    def predict(self, vectors: Floats) -> list[str]:
        return list(self._classes[self._model.predict((vectors - self._mean) @ self._whitening)])


def _whitening(covariance: NDArray[np.float64]) -> Floats:
    spread = np.sqrt(covariance.diagonal())
    spread = np.where(spread > 1e-6 * spread.max(), spread, 1)
    variances, axes = np.linalg.eigh(covariance / np.outer(spread, spread))
    return np.asarray(axes / np.outer(spread, np.sqrt(variances + _FLOOR)), dtype=np.float32)


class LdaProbe:
    name: ClassVar[str] = "LDA"

    def __init__(self) -> None:
        self._model = LinearDiscriminantAnalysis(shrinkage="auto")

    def learn(self, vectors: Floats, tags: list[str]) -> None:
        self._model.partial_fit(vectors, np.array(tags, dtype=object))

    def solve(self) -> None:
        """The estimator does that when it is first asked."""

    def predict(self, vectors: Floats) -> list[str]:
        return list(self._model.classes_[self._model.solve().scores(vectors).argmax(axis=1)])


METHODS: dict[str, type[Probe]] = {"logistic": LogisticProbe, "lda": LdaProbe}
