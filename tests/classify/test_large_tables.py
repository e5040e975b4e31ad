"""Tables with more columns than rows, or with many classes: the same results in less memory."""

import tracemalloc
from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file
from scipy import sparse
from sklearn import naive_bayes
from sklearn.base import clone
from support.estimators import LDA, outputs

from polyseme import UsageError, classify

WIDE = [
    *(LDA(shrinkage=amount) for amount in (None, 0.01, "auto", 1)),
    LDA(shrinkage=0.2, rule="gaussian"),
    classify.FisherDiscriminant(),
]
pytestmark = pytest.mark.filterwarnings("ignore:Fisher's formula discards")


def wide(n_rows=24, width=90, n_classes=3, seed=0):
    """Correlated columns in different units, one of which is constant."""
    rng = np.random.default_rng(seed)
    y = np.arange(n_rows) % n_classes
    X = (
        rng.normal(size=(n_rows, width))
        + rng.normal(size=(n_rows, 1))
        + np.eye(n_classes, width)[y]
    )
    X[:, -1] = 7
    return X * np.geomspace(0.1, 10, width), y


def peak_megabytes(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("estimator", WIDE, ids=repr)
@pytest.mark.parametrize("has_flat_column", [False, True])
@pytest.mark.parametrize("n_parts", [1, 4, 24])
def test_few_rows_give_the_model_of_the_scatter_matrix(estimator, has_flat_column, n_parts):
    X, y = wide(n_classes=3 if isinstance(estimator, LDA) else 2)
    new, weights = wide(seed=1)[0], 1 + np.arange(len(y)) % 3
    X[5], y[5] = X[2], y[2]
    if has_flat_column:
        X[:, 4] = y == 1
    # Each row five times, at a fifth of its weight, is the same table with more rows than columns.
    tall = clone(estimator).fit(X.repeat(5, axis=0), y.repeat(5), weights.repeat(5) / 5)
    parts = [
        clone(estimator).partial_fit(X[rows], y[rows], sample_weight=weights[rows])
        for rows in np.array_split(np.arange(len(y)), n_parts)
    ]
    merged = reduce(type(estimator).merge, parts)
    merged.save("model")
    expected = outputs(tall, new)
    for model in merged, type(merged).load("model"):
        # A direction with no spread gets a variance of 1e-8, which makes some outputs that large.
        assert_allclose(outputs(model, new), expected, rtol=1e-6, atol=1e-9 * abs(expected).max())


@pytest.mark.parametrize("estimator", WIDE[2:], ids=repr)
def test_the_rows_may_come_to_outnumber_the_columns(estimator):
    X, y = wide(n_rows=60, width=20, n_classes=2)
    few, some, many = (
        clone(estimator).fit(X[rows], y[rows]) for rows in np.split(np.arange(60), [8, 22])
    )
    expected = outputs(clone(estimator).fit(X, y), X)
    for model in few.merge(some).merge(many), few.merge(many).merge(some):
        assert_allclose(outputs(model, X), expected, atol=1e-9)


def test_few_rows_take_little_memory_however_many_the_columns():
    X, y = wide(n_rows=30, width=20_000)  # whose scatter matrix would take 3,200 MB
    model, peak = peak_megabytes(lambda: LDA(shrinkage="auto").fit(X, y))
    assert peak < 50
    assert_array_equal(model.predict(X), y)


def test_a_saved_model_does_not_depend_on_the_order_of_its_rows():
    """So it holds no more of them than their scatter matrix does."""
    X, y = wide()
    saved = []
    for step in 1, -1:
        LDA(shrinkage=0.5).fit(X[::step], y[::step]).save("model")
        saved.append(np.abs(max(load_file("model").values(), key=np.size)))
    assert saved[0].shape == (24 - 3, 90)
    assert_allclose(*saved, atol=1e-9)


def documents(n_rows, n_classes, n_words):
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % n_classes
    words = (7 * y[:, None] + rng.integers(0, 12, (n_rows, 9))) % n_words
    return sparse.csr_array((np.ones(words.size), (np.arange(n_rows).repeat(9), words.ravel()))), y


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("MultinomialNB", {"alpha": 0.3}),
        ("BernoulliNB", {}),
        ("ComplementNB", {}),
        ("ComplementNB", {"norm": True}),
    ],
)
def test_many_classes_of_words_agree_with_scikit_learn(name, parameters):
    X, y = documents(1200, 400, 2800)
    model = getattr(classify, name)(**parameters)
    few, rest = clone(model).fit(X[:50], y[:50]), clone(model).fit(X[50:], y[50:])
    few.merge(rest).save("model")
    assert max(tensor.size for tensor in load_file("model").values()) <= X.nnz
    ours, theirs = model.load("model"), getattr(naive_bayes, name)(**parameters).fit(X, y)
    for rows in X, X[:3].toarray(), 0 * X[:2]:
        found = ours.predict_joint_log_proba(rows)
        assert_allclose(found, theirs.predict_joint_log_proba(rows), atol=1e-9)
    assert_allclose(ours.feature_log_prob_, theirs.feature_log_prob_)
    assert_array_equal(ours.feature_count_, theirs.feature_count_)


@pytest.mark.parametrize("kind", [classify.MultinomialNB, classify.BernoulliNB])
def test_many_classes_with_missing_cells_and_no_smoothing(kind):
    X, y = documents(1200, 400, 2800)
    X.data[::11] = np.nan
    ours, plain = kind(alpha=0).fit(X, y), kind(alpha=0).fit(X.toarray(), y)
    assert_allclose(ours.predict_proba(X[:90]), plain.predict_proba(X[:90]), atol=1e-12)
    assert_allclose(ours.solve().evidence(X[[7]]), plain.solve().evidence(X[[7]]))
    assert ours.solve().indicators(3) == plain.solve().indicators(3)
    with pytest.raises(UsageError, match="Column 2700 has an infinite value"):
        ours.predict(np.where(np.arange(2800) == 2700, np.inf, 0)[None])


def test_many_classes_of_words_take_little_memory():
    X, y = documents(9000, 3000, 21_000)  # a dense table of counts would take 504 MB
    found, peak = peak_megabytes(lambda: classify.MultinomialNB().fit(X, y).predict(X[:100]))
    assert peak < 60
    assert_array_equal(found, y[:100])
