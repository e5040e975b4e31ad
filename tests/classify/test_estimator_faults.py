"""Input on which the usual implementations go wrong, with the right answer for each."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import naive_bayes
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris
from sklearn.model_selection import StratifiedKFold, cross_val_score
from support.estimators import (
    COUNTERS,
    DISCRIMINANTS,
    ESTIMATORS,
    LDA,
    NUMERIC,
    blobs,
    outputs,
    suited,
)

from polyseme import PolysemeWarning, UsageError
from polyseme.classify import (
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    FisherDiscriminant,
    GaussianNB,
    MixedNB,
    MultinomialNB,
)

IRIS, SPECIES = load_iris(return_X_y=True)
DIGITS, NUMERALS = load_digits(return_X_y=True)
GAUSSIANS = [*DISCRIMINANTS, GaussianNB(), MixedNB()]


def over(estimators):
    return pytest.mark.parametrize("estimator", estimators, ids=repr)


def fitted(estimator, X, y, **more):
    return clone(estimator).fit(X, y, **more)


def beliefs(estimator, X, y):
    return fitted(estimator, X, y).predict_proba(X)


@over(GAUSSIANS)
@pytest.mark.parametrize(("factor", "shift"), [(1e6, 0), (1e-30, 0), (-1, 1e6)])
def test_units_change_nothing(estimator, factor, shift):
    scaled = IRIS * [1, factor, 1, 1] + [0, shift, 0, 0]
    assert_allclose(
        beliefs(estimator, scaled, SPECIES), beliefs(estimator, IRIS, SPECIES), atol=1e-8
    )


@over([*DISCRIMINANTS, GaussianNB(), MixedNB(distributions={-1: "gaussian"}), MixedNB()])
@pytest.mark.parametrize("constant", [0, 0.1, 1e9 + 0.7])
def test_a_constant_column_changes_nothing_whatever_it_holds_later(estimator, constant):
    model = fitted(estimator, np.c_[IRIS, np.full(150, constant)], SPECIES)
    for later in constant, 55:
        found = model.predict_proba(np.c_[IRIS, np.full(150, later)])
        assert_allclose(found, beliefs(estimator, IRIS, SPECIES), atol=1e-10)


@over([LDA(), LDA(rule="gaussian")])
@pytest.mark.parametrize(("dtype", "atol"), [(np.float64, 1e-10), (np.float32, 1e-4)])
def test_a_duplicate_or_a_sum_of_columns_changes_nothing(estimator, dtype, atol):
    X = (IRIS + 10).astype(dtype)
    wider = np.c_[X, X[:, 0], X[:, 1] + 3 * X[:, 2]]  # in float32, the sum is rounded
    assert_allclose(beliefs(estimator, wider, SPECIES), beliefs(estimator, X, SPECIES), atol=atol)


@over([*GAUSSIANS, CategoricalNB()])
def test_constant_input_gives_the_prior(estimator):
    model = fitted(estimator, np.full((8, 3), 0.1), list("aaaaaabb"))
    assert_allclose(model.predict_proba([[0.1] * 3, [7] * 3]), [[0.75, 0.25]] * 2)


@over(GAUSSIANS)
def test_a_column_that_separates_the_classes_is_used(estimator):
    assert fitted(estimator, [[0], [1], [1]], [0, 1, 1]).predict([[0], [1]]).tolist() == [0, 1]
    y = np.arange(90) % 3
    X = np.c_[np.random.default_rng(0).normal(size=(90, 3)), y]
    assert_array_equal(fitted(estimator, X[:60], y[:60]).predict(X[60:]), y[60:])


def test_lda_uses_a_separating_combination_and_still_weighs_the_rest():
    X = np.c_[IRIS, IRIS[:, 0] + (SPECIES == 0)]
    found = beliefs(LDA(), X, SPECIES)
    assert_array_equal(found[:, 0], SPECIES == 0)
    assert_allclose(found[50:], beliefs(LDA(), IRIS, SPECIES)[50:], atol=1e-6)


@over([*GAUSSIANS, FisherDiscriminant()])
def test_a_million_float32_rows_far_from_zero(estimator):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 1_000_000)
    X = (1000 + 2 * y[:, None] + rng.normal(size=(len(y), 2))).astype(np.float32)
    assert fitted(estimator, X, y).score(X, y) == pytest.approx(0.9214, abs=0.001)  # Phi(sqrt 2)


@over([e for e in ESTIMATORS if not isinstance(e, FisherDiscriminant)])
def test_digits_a_row_at_a_time(estimator):
    X, y = DIGITS[:150, :24], NUMERALS[:150]
    model = clone(estimator)
    for row in range(len(y)):
        model.partial_fit(X[row : row + 1], y[row : row + 1])
    assert_allclose(model.predict_proba(X), beliefs(estimator, X, y), atol=1e-8)


@over(ESTIMATORS)
@pytest.mark.parametrize("is_listed", [False, True])
def test_a_class_first_met_later_is_added(estimator, is_listed):
    X, y = suited(estimator, *blobs())
    y = np.where(y == min(y), "a longer name", y)
    late = y == min(y)
    model = clone(estimator).partial_fit(X[~late], y[~late], np.unique(y) if is_listed else None)
    assert min(y) not in model.predict(X)
    assert (min(y) in model.classes_) == is_listed
    model.partial_fit(X[late], y[late])
    assert_allclose(outputs(model, X), outputs(fitted(estimator, X, y), X), atol=1e-9)


@over([CategoricalNB(), MixedNB()])
def test_strings_and_fractions_are_categories_and_new_ones_are_left_out(estimator):
    model = fitted(estimator, [["red", 0.2], ["red", 0.2], ["blue", 0.9]], [0, 0, 1])
    # Class 0 has 2/3 * 3/4 for red or 0.2, and class 1 has 1/3 * 1/3.
    rows = [["red", 0.5], ["green", 0.2], [None, 0.2], ["green", np.nan]]
    assert_allclose(model.predict_proba(rows)[:, 0], [9 / 11, 9 / 11, 9 / 11, 2 / 3])
    assert model.predict([["green", 0.9]]) == [1]


@over([GaussianNB(), BernoulliNB(binarize=1), CategoricalNB(), MixedNB()])
def test_naive_bayes_skips_a_missing_cell(estimator):
    X, y = suited(estimator, *blobs())
    holed = pd.DataFrame(X).astype("Float64")
    holed.iloc[:30, 0] = pd.NA
    model = fitted(estimator, holed, y)

    def likelihoods(model, X):
        return model.predict_joint_log_proba(X) - model.class_log_prior_

    rest = likelihoods(fitted(estimator, X[:, 1:], y), X[:, 1:])
    rest[30:] += likelihoods(fitted(estimator, X[30:, :1], y[30:]), X[30:, :1])
    assert_allclose(likelihoods(model, holed), rest, atol=1e-9)


@over([MultinomialNB(), ComplementNB()])
def test_a_missing_count_adds_nothing(estimator):
    X, y = blobs()
    holed = np.where(X < 1, np.nan, X)
    assert_array_equal(beliefs(estimator, holed, y), beliefs(estimator, np.nan_to_num(holed), y))


@over([*NUMERIC, MixedNB()])
@pytest.mark.parametrize(("value", "fault"), [(np.inf, "an infinite"), (np.nan, "a missing")])
def test_a_cell_that_cant_be_used_is_named_by_its_column(estimator, value, fault):
    X, y = suited(estimator, *blobs())
    good = pd.DataFrame(X, columns=list("abcd"))
    bad = good.assign(b=np.where(np.arange(len(y)) == 7, value, good.b))
    if np.isnan(value) and estimator.__sklearn_tags__().input_tags.allow_nan:
        assert np.isfinite(beliefs(estimator, bad, y)).all()
        return
    with pytest.raises(UsageError, match=f"Column 'b' has {fault} value"):
        fitted(estimator, bad, y)
    with pytest.raises(UsageError, match=f"Column 'b' has {fault} value"):
        fitted(estimator, good, y).predict(bad)


@over([*COUNTERS, CategoricalNB(), MixedNB()])
def test_no_smoothing_is_the_limit_of_less_and_less(estimator):
    exact, near = (
        fitted(clone(estimator).set_params(alpha=a), DIGITS, NUMERALS) for a in (0, 1e-200)
    )
    assert_allclose(exact.predict_proba(DIGITS), near.predict_proba(DIGITS), atol=1e-6)
    assert_allclose(exact.predict_proba(DIGITS + 1).sum(axis=1), 1)


def test_a_row_impossible_in_every_class_goes_by_its_fewest_zeros():
    model = MultinomialNB(alpha=0).fit([[2, 0, 0], [0, 1, 0], [0, 1, 0]], [0, 1, 1])
    rows = [[1, 0, 0], [0, 0, 1], [2, 1, 0]]
    assert_allclose(model.predict_proba(rows), [[1, 0], [1 / 3, 2 / 3], [1, 0]])
    assert np.isneginf(model.predict_joint_log_proba(rows)[1:]).all()


@over(ESTIMATORS)
def test_a_weight_is_a_number_of_rows(estimator):
    X, y = suited(estimator, *blobs())
    weights = np.arange(len(y)) % 4
    repeated = fitted(estimator, X.repeat(weights, axis=0), y.repeat(weights))
    far, odd = np.where(weights[:, None], X, 1e300), np.where(weights, y, "z")
    weighted = fitted(estimator, far, odd, sample_weight=weights)
    assert_array_equal(weighted.classes_, repeated.classes_)
    assert_allclose(outputs(weighted, X), outputs(repeated, X), atol=1e-9)


@over([*DISCRIMINANTS, GaussianNB(), MixedNB(distributions=["gaussian"] * 2)])
def test_classes_of_one_row_go_by_the_nearest_mean(estimator):
    corners = np.array([[0, 0], [4, 0], [0, 4], [4, 4]])
    rows = np.random.default_rng(0).uniform(-1, 5, (200, 2))
    nearest = np.linalg.norm(rows[:, None] - corners, axis=2).argmin(axis=1)
    assert_array_equal(fitted(estimator, corners, range(4)).predict(rows), nearest)


@over(GAUSSIANS)
def test_a_class_of_one_row_claims_its_neighbourhood(estimator):
    model = fitted(estimator, IRIS[:101] + 3 * (SPECIES[:101, None] == 2), SPECIES[:101])
    assert model.predict([IRIS[100] + 2.9]) == [2]


def test_a_log_probability_is_exact_where_the_probability_rounds_to_zero():
    model = LDA().fit(IRIS[:100], SPECIES[:100])
    assert model.predict_log_proba(IRIS[100:101])[0, 0] == pytest.approx(-117.4, abs=0.05)


@over([*GAUSSIANS, MultinomialNB()])
@pytest.mark.filterwarnings("ignore:Column 2 has values over")
def test_log_probabilities_stay_finite_far_from_the_data(estimator):
    found = fitted(estimator, IRIS, SPECIES).predict_log_proba(IRIS[:1] * [1, 1, 1000, 1000])
    assert -np.inf < found.min() < -1000


@pytest.mark.parametrize("estimator", [GaussianNB(priors=[1 / 3] * 3), LDA(priors=[1 / 3] * 3)])
def test_a_class_with_no_rows_yet_is_never_predicted(estimator):
    model = clone(estimator).partial_fit(IRIS[:100], SPECIES[:100], classes=[0, 1, 2])
    assert set(model.predict(IRIS)) == {0, 1}


@pytest.mark.parametrize("estimator", [GaussianNB(), MultinomialNB(), BernoulliNB()])
def test_pandas_missing_value_is_missing_in_arrays_and_lists_too(estimator):
    expected = clone(estimator).fit(np.where(IRIS > 7, np.nan, IRIS), SPECIES).predict_proba(IRIS)
    boxed = np.where(IRIS > 7, pd.NA, IRIS.astype(object))
    for X in boxed, boxed.tolist():
        assert_array_equal(clone(estimator).fit(X, SPECIES).predict_proba(IRIS), expected)


def test_a_refused_first_batch_leaves_no_trace():
    model = GaussianNB()
    with pytest.raises(UsageError, match="150 rows"):
        model.partial_fit(IRIS, SPECIES[:5])
    assert vars(model) == vars(GaussianNB())


def test_priors_by_name_in_another_order_are_refused():
    X, y = [[0.0], [1.0], [2.0], [4.0]], ["a", "a", "b", "b"]
    priors = pd.Series({"b": 0.9, "a": 0.1})
    with pytest.raises(UsageError, match="sort_index"):
        LDA(priors=priors).fit(X, y)
    assert_allclose(LDA(priors=priors.sort_index()).fit(X, y).priors_, [0.1, 0.9])


def test_new_parameters_act_on_the_rows_already_learnt():
    X, y = load_iris(return_X_y=True)
    changed = LDA().fit(X, y).set_params(shrinkage=0.9)
    assert_allclose(changed.predict_proba(X), LDA(shrinkage=0.9).fit(X, y).predict_proba(X))


def test_times_keep_their_zone():
    times = pd.DataFrame({"at": pd.date_range("2020-01-01", periods=3, tz="Asia/Tokyo")})
    fitted = CategoricalNB().fit(times, [0, 1, 2])
    assert_array_equal(fitted.predict(times.astype(object)), [0, 1, 2])


@pytest.mark.parametrize(
    ("estimator", "change"),
    [
        (BernoulliNB(), {"binarize": 3.0}),
        (LDA(), {"rule": "gaussian"}),
        (LDA(rule="gaussian"), {"rule": "linear"}),
        (MixedNB(), {"distributions": {0: "categorical"}}),
    ],
    ids=repr,
)
def test_a_parameter_that_the_rows_were_learnt_with_needs_a_new_fit(estimator, change):
    model = fitted(estimator, IRIS, SPECIES).set_params(**change)
    refitted = clone(model).fit(IRIS, SPECIES)
    for use in (
        lambda: model.predict(IRIS),
        lambda: model.partial_fit(IRIS, SPECIES),
        lambda: refitted.merge(model),
        lambda: model.save("model"),
    ):
        with pytest.raises(UsageError, match=f"learnt with {min(change)}=.* Call fit again"):
            use()
    model.set_params(**estimator.get_params())
    assert_array_equal(model.predict_proba(IRIS), beliefs(estimator, IRIS, SPECIES))
    model.set_params(**change).fit(IRIS, SPECIES)
    assert_array_equal(model.predict_proba(IRIS), refitted.predict_proba(IRIS))


@over([*GAUSSIANS, LDA(shrinkage=0.1), FisherDiscriminant()])
@pytest.mark.parametrize("level", [0, 1])
def test_a_nearly_constant_column_that_has_moved_is_named(estimator, level):
    table = pd.DataFrame(IRIS, columns=list("abcd"))
    table["gain"] = level + 1e-7 * np.random.default_rng(0).normal(size=150)
    model = fitted(estimator, table[50:], SPECIES[50:])
    assert model.score(table[50:], SPECIES[50:]) > 0.9
    with pytest.warns(PolysemeWarning, match="Column 'gain' has values over 1,000 standard"):
        model.predict(table.assign(gain=level + 0.001))


def test_a_pixel_that_one_class_never_uses_does_not_rule_it_out():
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    ours, theirs = (
        cross_val_score(model, DIGITS, NUMERALS, cv=folds).mean()
        for model in (GaussianNB(), naive_bayes.GaussianNB())
    )
    assert ours > theirs > 0.85


@over(ESTIMATORS)
def test_an_arrow_table_gives_the_model_of_a_frame(estimator):
    X, y = suited(estimator, *blobs())
    frame = pd.DataFrame(X, columns=list("abcd"), index=np.arange(len(y)) ** 2)
    if isinstance(estimator, CategoricalNB | MixedNB):
        frame["e"] = np.where(X[:, 0] > 1, "high", None)
    table = pa.Table.from_pandas(frame)
    model = fitted(estimator, table, pa.chunked_array([y]))
    assert model.feature_names_in_.tolist() == list(frame)
    assert_array_equal(outputs(model, table), outputs(fitted(estimator, frame, y), frame))
