"""The estimators under test, and data that suits each."""

import numpy as np

from polyseme import classify

LDA = classify.LinearDiscriminantAnalysis
DISCRIMINANTS = [LDA(), LDA(shrinkage="auto"), LDA(rule="gaussian")]
COUNTERS = [classify.MultinomialNB(), classify.BernoulliNB(binarize=1), classify.ComplementNB()]
NUMERIC = [*DISCRIMINANTS, classify.FisherDiscriminant(), classify.GaussianNB(), *COUNTERS]
ESTIMATORS = [*NUMERIC, classify.CategoricalNB(), classify.MixedNB()]


def blobs(n_rows=120, seed=0):
    """Three classes of unequal size in four columns, none negative."""
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.arange(n_rows) % 6 % 4 % 3)
    X = np.abs(rng.normal(size=(n_rows, 4)) + 3 * np.eye(3, 4)[codes])
    return X, np.array(["a", "b", "c"])[codes]


def suited(estimator, X, y):
    if isinstance(estimator, classify.FisherDiscriminant):
        return X, np.where(y == y[0], y, np.unique(y[y != y[0]])[0])
    if isinstance(estimator, classify.CategoricalNB):
        return X.round(), y
    if isinstance(estimator, classify.MixedNB):  # with about ten values in one column
        return np.column_stack([X[:, :2], X[:, 2].round(), (3 * X[:, 3]).round()]), y
    return X, y


def outputs(model, X):
    """All the numbers that a model gives for some rows."""
    methods = "predict_log_proba", "decision_function", "transform"
    return np.column_stack([getattr(model, name)(X) for name in methods if hasattr(model, name)])
