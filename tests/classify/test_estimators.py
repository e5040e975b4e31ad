"""The estimators' contract, their agreement with scikit-learn, and the textbook cases."""

import datetime
import json
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import covariance, datasets, discriminant_analysis, naive_bayes
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import check_estimator
from support import shared
from support.estimators import ESTIMATORS, NUMERIC, blobs, outputs, suited

from polyseme import ModelError, PolysemeError, PolysemeWarning, UsageError, classify
from polyseme.classify import (
    BernoulliNB,
    CategoricalNB,
    FisherDiscriminant,
    GaussianNB,
    LinearDiscriminantAnalysis,
    MixedNB,
    MultinomialNB,
)

LDA = LinearDiscriminantAnalysis
every = pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)


@every
def test_scikit_learn_accepts_the_estimator(estimator):
    with warnings.catch_warnings(action="ignore"):
        results = check_estimator(estimator, on_fail=None, on_skip=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert not failed
    assert len(results) > 50


@every
def test_it_works_in_a_pipeline_under_grid_search(estimator):
    X, y = suited(estimator, *blobs())
    name = next(iter({"alpha", "shrinkage", "var_smoothing"} & set(estimator.get_params())), None)
    pipeline = make_pipeline(MinMaxScaler((0, 2), clip=True), clone(estimator))
    grid = {f"{pipeline.steps[1][0]}__{name}": [0.01, 0.5]} if name else {}
    search = GridSearchCV(pipeline, grid, cv=3).fit(X, y)
    # Each setting must score what it scores when fitted by hand, and the best well above chance.
    for at, setting in enumerate(search.cv_results_["params"]):
        scores = []
        for train, test in StratifiedKFold(3).split(X, y):
            scale = MinMaxScaler((0, 2), clip=True).fit(X[train]).transform
            model = clone(estimator).set_params(**dict.fromkeys(grid and [name], *setting.values()))
            scores.append(model.fit(scale(X[train]), y[train]).score(scale(X[test]), y[test]))
        assert search.cv_results_["mean_test_score"][at] == pytest.approx(np.mean(scores))
    assert search.best_score_ > 0.8  # the largest class has half of the rows


@pytest.mark.parametrize(
    "load", [datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer]
)
def test_lda_agrees_with_scikit_learn(load):
    X, y = load(return_X_y=True)
    ours = LDA().fit(X, y)
    theirs = discriminant_analysis.LinearDiscriminantAnalysis(store_covariance=True).fit(X, y)
    for name in "means_", "covariance_", "explained_variance_ratio_", "coef_", "intercept_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-8, atol=1e-8)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-8)
    assert_allclose(np.abs(ours.transform(X)), np.abs(theirs.transform(X)), atol=1e-8)


def test_priors_move_the_boundary_and_leave_the_scatter():
    X, y = datasets.load_wine(return_X_y=True)
    priors = [0.7, 0.2, 0.1]
    ours = LDA(priors=priors).fit(X, y)
    theirs = discriminant_analysis.LinearDiscriminantAnalysis(priors=priors).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-8)
    assert_array_equal(ours.transform(X), LDA().fit(X, y).transform(X))


@pytest.mark.parametrize("shrinkage", [0.3, 1, "auto"])
def test_shrinkage_goes_towards_the_diagonal(shrinkage):
    X, y = datasets.load_wine(return_X_y=True)
    model = LDA(shrinkage=shrinkage).fit(X, y)
    residuals = X - model.means_[y]
    if shrinkage == "auto":
        shrinkage = covariance.oas(residuals / residuals.std(axis=0))[1]
    pooled = np.cov(residuals.T, bias=True)
    shrunk = (1 - shrinkage) * pooled + shrinkage * np.diag(np.diag(pooled))
    densities = [stats.multivariate_normal(mean, shrunk).pdf(X) for mean in model.means_]
    joint = np.transpose(densities) * model.priors_
    assert model.shrinkage_ == pytest.approx(shrinkage)
    assert_allclose(model.predict_proba(X), joint / joint.sum(axis=1, keepdims=True), atol=1e-8)


@pytest.mark.parametrize("n_components", [1, 2])
def test_the_gaussian_rule_is_a_quadratic_discriminant_of_the_projection(n_components):
    X, y = datasets.load_wine(return_X_y=True)
    ours = LDA(rule="gaussian", n_components=n_components).fit(X, y)
    points = ours.transform(X)
    theirs = discriminant_analysis.QuadraticDiscriminantAnalysis().fit(points, y)
    assert points.shape == (len(X), n_components)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(points), atol=1e-8)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("GaussianNB", {"var_smoothing": 0}),
        ("GaussianNB", {"var_smoothing": 0, "priors": [0.5, 0.25, 0.25]}),
        ("MultinomialNB", {"alpha": 0.3}),
        ("MultinomialNB", {"fit_prior": False}),
        ("BernoulliNB", {"binarize": 2}),
        ("BernoulliNB", {"class_prior": [0.5, 0.25, 0.25]}),
        ("ComplementNB", {}),
        ("ComplementNB", {"norm": True}),
        ("CategoricalNB", {"alpha": 2}),
    ],
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_naive_bayes_agrees_with_scikit_learn(name, parameters, is_weighted):
    X, y = blobs(n_rows=300)
    X = X.clip(0, 3).round()
    weights = np.random.default_rng(0).uniform(0.1, 3, len(y)) if is_weighted else None
    ours = getattr(classify, name)(**parameters).fit(X, y, sample_weight=weights)
    theirs = getattr(naive_bayes, name)(**parameters).fit(X, y, sample_weight=weights)
    assert_allclose(ours.predict_joint_log_proba(X), theirs.predict_joint_log_proba(X), atol=1e-8)
    assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-8)


def reference_case(name):
    case = json.loads(shared(f"reference/classifiers/{name}.json").read_text())
    return case["input"], case["expected"]


@pytest.mark.parametrize(
    "name",
    [
        *("balanced", "unbalanced", "single_row_class"),
        *("singular_collinear", "singular_wide", "singular_separating_column"),
    ],
)
def test_fisher_follows_the_reference(name):
    given, expected = reference_case(f"lda_{name}")
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = FisherDiscriminant().fit(given["X"], given["y"])
    assert len(caught) == (name in ("singular_wide", "singular_separating_column"))
    assert_allclose(model.direction_, expected["w"], atol=1e-9)
    assert_allclose(model.means_, expected["means"], atol=1e-9)
    assert_allclose(-model.decision_function(given["X_test"]), expected["score"], atol=1e-9)
    assert model.predict(given["X_test"]).tolist() == expected["labels"]


def test_fisher_by_hand():
    # The covariances are diag(1, 4) and diag(4, 4), and the means differ by (-10, -4).
    X = [[-1, -2], [1, 2], [-1, 2], [1, -2]] + [[8, 2], [12, 6], [8, 6], [12, 2]] * 5
    model = FisherDiscriminant().fit(X, ["a"] * 4 + ["b"] * 20)
    assert_allclose(model.direction_, [-2, -0.5])
    assert_allclose(model.projected_means_, [0, -22])
    assert model.criterion_ == pytest.approx(22)
    assert model.predict([[4.9, 2], [5, 2], [5.1, 2]]).tolist() == ["a", "a", "b"]
    assert not hasattr(model, "predict_proba")


def test_fisher_names_the_column_that_its_formula_discards():
    table = pd.DataFrame({"flag": [0, 0, 0, 1, 1, 1], "size": [1, 2, 4, 2, 3, 5]})
    with pytest.warns(PolysemeWarning, match="discards column 'flag'"):
        assert FisherDiscriminant().fit(table, table.flag).direction_[0] == 0


@pytest.mark.parametrize(
    "name", ["strings_alpha1", "strings_alpha2", "integers_alpha1", "integers_alpha2"]
)
@pytest.mark.parametrize("kind", [CategoricalNB, MixedNB])
def test_categorical_naive_bayes_follows_the_reference(name, kind):
    given, expected = reference_case(f"nb_{name}")
    model = kind(alpha=given["alpha"], prior_alpha=given["alpha"]).fit(given["X"], given["y"])
    rows = given["X_test"]
    assert_allclose(model.class_log_prior_, expected["log_prior"], atol=1e-9)
    assert_allclose(
        model.predict_joint_log_proba(rows), expected["joint_log_probability"], atol=1e-9
    )
    assert_allclose(model.predict_proba(rows), expected["probability"], atol=1e-9)
    assert model.predict(rows).tolist() == expected["labels"]
    if kind is CategoricalNB:
        assert [values.tolist() for values in model.categories_] == expected["categories"]
        for ours, theirs in zip(model.feature_log_prob_, expected["log_conditional"], strict=True):
            assert_allclose(ours, theirs, atol=1e-9)


def test_lda_gets_the_books_errors_on_the_vowels():
    train, test = (pd.read_csv(shared(f"data/vowel/vowel.{part}")) for part in ("train", "test"))
    model = LDA().fit(train.iloc[:, 2:], train.y)
    assert [(model.predict(t.iloc[:, 2:]) != t.y).sum() for t in (train, test)] == [167, 257]


def test_mixed_naive_bayes_multiplies_the_two_kinds():
    X, y = blobs()
    table = pd.DataFrame({"a": X[:, 0], "b": np.where(X[:, 1] > 2, "hi", "lo"), "c": X[:, 2] > 1})
    table["few"], table["many"] = np.arange(len(y)) % 10, np.arange(len(y)) % 11
    model = MixedNB().fit(table, y)
    assert [name[0] for name in model.distributions_] == list("gcccg")
    parts = (GaussianNB(), ["a", "many"]), (CategoricalNB(), ["b", "c", "few"])
    joint = sum(part.fit(table[c], y).predict_joint_log_proba(table[c]) for part, c in parts)
    assert_allclose(model.predict_joint_log_proba(table), joint - model.class_log_prior_)
    given = MixedNB(distributions={"few": "gaussian", -1: "categorical"}).fit(table, y)
    assert [name[0] for name in given.distributions_] == list("gccgc")


@every
@settings(max_examples=20)
@given(seed=st.integers(0, 2**32 - 1))
def test_any_split_in_any_order_gives_the_model_of_one_fit(estimator, seed):
    rng = np.random.default_rng(seed)
    X, y = suited(estimator, *blobs(seed=seed))
    if estimator.__sklearn_tags__().input_tags.allow_nan:
        X[rng.random(X.shape) < 0.1] = np.nan
    weights = rng.choice([0, 0.5, 1, 3], len(y))
    order = np.argsort(y) if rng.random() < 0.5 else rng.permutation(len(y))
    parts = np.split(order, np.unique(rng.integers(1, len(y), rng.integers(1, 15))))
    rng.shuffle(parts)

    streamed, shards = clone(estimator), []
    for rows in parts:
        streamed.partial_fit(X[rows], y[rows], sample_weight=weights[rows])
        shards.append(clone(estimator).partial_fit(X[rows], y[rows], sample_weight=weights[rows]))
    while len(shards) > 1:
        first, second = (shards.pop(rng.integers(len(shards))) for _ in range(2))
        before = pickle.dumps([first, second])
        shards.append(first.merge(second))
        assert pickle.dumps([first, second]) == before
    whole = clone(estimator).fit(X, y, sample_weight=weights)
    for model in streamed, shards[0]:
        assert_array_equal(model.classes_, whole.classes_)
        assert_allclose(outputs(model, X), outputs(whole, X), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("estimator", NUMERIC, ids=repr)
@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_array, pd.DataFrame])
def test_sparse_matrices_and_frames_give_the_model_of_an_array(estimator, container):
    X, y = suited(estimator, *blobs())
    X[X < 1.5] = 0
    X[:, 0] += 1000
    if estimator.__sklearn_tags__().input_tags.allow_nan:
        X[::7, :2] = np.nan
    weights = np.arange(len(y)) % 4 / 3
    expected = outputs(clone(estimator).fit(X, y, sample_weight=weights), X)
    found = outputs(clone(estimator).fit(container(X), y, sample_weight=weights), container(X))
    assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


@every
def test_a_saved_estimator_predicts_the_same_and_goes_on_learning(estimator):
    X, y = suited(estimator, *blobs())
    table = pd.DataFrame(X, columns=list("abcd"))
    model = clone(estimator).fit(table[:60], y[:60])
    model.save("model.safetensors")
    loaded = type(model).load("model.safetensors")
    assert loaded.get_params() == model.get_params()
    assert loaded.classes_.dtype == model.classes_.dtype
    assert_array_equal(outputs(loaded, table), outputs(model, table))
    for each in model, loaded:
        each.partial_fit(table[60:], y[60:])
    assert_array_equal(outputs(loaded, table), outputs(model, table))


def test_categories_of_many_types_survive_saving():
    values = [
        *("1", 1, 0.2, 0.9, 2**70, np.inf, b"1", ("a", (1, 2)), frozenset([3]), "\ud800"),
        *(datetime.date(2020, 1, 2), pd.Timestamp("2020-01-03", tz="UTC"), pd.Interval(0, 1)),
    ]
    rows, y = [[value] for value in values], np.arange(len(values))
    CategoricalNB().fit(rows, y).save("model")
    assert_array_equal(CategoricalNB.load("model").predict(rows), y)
    with pytest.raises(UsageError, match="Can't save a value of type object"):
        CategoricalNB().fit([[object()]], [0]).save("other")


def test_a_wrong_file_is_refused_by_name(tmp_path):
    GaussianNB().fit(*blobs()).save("model")
    with pytest.raises(ModelError, match="holds a GaussianNB, not a MixedNB"):
        MixedNB.load("model")
    whole = (tmp_path / "model").read_bytes()
    for damaged in whole[:-9], whole.replace(b"Moments", b"Momentz"):
        (tmp_path / "model").write_bytes(damaged)
        with pytest.raises(ModelError, match="damaged"):
            GaussianNB.load("model")


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda X, y: LDA().fit(X, y[1:]), "X has 120 rows, and y has 119"),
        (lambda X, y: LDA().fit(X, X[:, 0]), "continuous"),
        (lambda X, y: LDA().fit(X, [None, *y[1:]]), "missing label"),
        (lambda X, y: LDA().fit(X, [1, *y[1:]]), "mix text with other values"),
        (lambda X, y: LDA().fit(X, y).partial_fit(X[:1], [1]), "mix text with other values"),
        (lambda X, y: LDA().fit(X, y, sample_weight=-np.ones(120)), "can't be negative"),
        (lambda X, y: LDA(shrinkage=2).fit(X, y), "`shrinkage` must be from 0 to 1"),
        (lambda X, y: LDA(n_components=3).fit(X, y), "have at most 2"),
        (lambda X, y: LDA(priors=[0.5, 0.5]).fit(X, y), "each of 3 classes"),
        (lambda X, y: LDA().fit(pd.DataFrame({"hue": y}), y), "Column 'hue' isn't numeric"),
        (lambda X, y: LDA().fit(sparse.eye(120, 2 * 10**6), y), "too many .* naive Bayes"),
        (lambda X, y: LDA().fit(X, y).predict(X[:, 1:]), "3 features"),
        (lambda X, y: LDA().fit(X, y).merge(LDA().fit(X[:, 1:], y)), "columns differ"),
        (lambda X, y: LDA().merge(LDA(shrinkage=0.1)), "shrinkage differs"),
        (lambda X, y: LDA().merge(GaussianNB()), "with a GaussianNB"),
        (lambda X, y: FisherDiscriminant().fit(X, y), "two classes, and there are 3"),
        (lambda X, y: GaussianNB().fit(X * 1e200, y), "Column 0 .* too large"),
        (lambda X, y: MultinomialNB().fit(X - 9, y), "Column 0 has a value below zero"),
        (lambda X, y: MultinomialNB(alpha=-1).fit(X, y), "`alpha` must be"),
        (lambda X, y: BernoulliNB(binarize=None).fit(X, y), "other than 0 and 1"),
        (lambda X, y: MixedNB().fit([*X.tolist(), [1, "x", 1, 1]], [*y, "a"]), "Column 1 has 'x'"),
        (lambda X, y: MixedNB().fit(X, y).partial_fit([[1, "x", 1, 1]], ["a"]), "Column 1 has 'x'"),
        (lambda X, y: MixedNB(distributions={"z": "gaussian"}).fit(X, y), "'z', which X lacks"),
    ],
)
def test_a_mistake_is_our_error_and_a_value_error(act, message):
    with pytest.raises(ValueError, match=message) as caught:
        act(*blobs())
    assert isinstance(caught.value, PolysemeError)


@every
def test_a_refused_batch_loses_nothing(estimator):
    X, y = suited(estimator, *blobs())
    with pytest.raises(NotFittedError):
        clone(estimator).predict(X)
    model = clone(estimator).fit(X, y)
    before = outputs(model, X)
    for learn in model.fit, model.partial_fit:
        with pytest.raises(UsageError):
            learn(X, [None, *y[1:]])
    assert_array_equal(outputs(model, X), before)
