"""`polyseme classify`: fitting, predicting, evaluating and explaining."""

import csv
import io
import json
import os
import pickle
import shutil
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from support import run_process, shared
from support.tables import notes, plants

import polyseme
from polyseme import classify as estimators
from polyseme.data.tables import chunks
from polyseme.embedder import ModelSpec
from polyseme.pipelines import ElmoVectorizer, load_classifier
from polyseme.pipelines.tabular import features
from polyseme.pipelines.tabular.options import METHODS
from polyseme.pipelines.tabular.words import terms_of

LDA = estimators.LinearDiscriminantAnalysis
SIZES = ["length", "width"]


def table_of(outcome):
    assert outcome.status == 0, outcome.stderr
    return pd.read_csv(io.StringIO(outcome.stdout), dtype={"prediction": str})


def uncalibrated(path="saved"):
    """The saved classifier with its estimators' own probabilities, to compare with theirs."""
    classifier = load_classifier(path)
    classifier._fitted = replace(classifier._fitted, calibration=None)
    return classifier


@pytest.mark.parametrize(
    ("method", "estimator"),
    [
        ("auto", LDA(shrinkage="auto")),
        ("lda", LDA()),
        ("lda-gaussian", LDA(rule="gaussian")),
        ("gaussian-nb", estimators.GaussianNB()),
        ("multinomial-nb", estimators.MultinomialNB()),
        ("bernoulli-nb", estimators.BernoulliNB()),
        ("complement-nb", estimators.ComplementNB()),
        ("categorical-nb", estimators.CategoricalNB()),
        ("mixed-nb", estimators.MixedNB()),
    ],
)
def test_the_command_python_and_the_estimator_agree(fit, command, monkeypatch, method, estimator):
    monkeypatch.setattr(chunks, "_MOST_ROWS", 7)
    table = plants()[["kind", *SIZES]].sort_values("kind")
    fit(table, "--method", method)
    expected = estimator.fit(table[SIZES], table.kind).predict_proba(table[SIZES])
    table[SIZES[::-1]].assign(extra="x").to_csv("new.csv", index=False)
    found = table_of(command("classify", "predict", "saved", "new.csv", "--proba"))
    assert list(found.columns[:4]) == ["width", "length", "extra", "prediction"]
    assert_allclose(uncalibrated().predict_proba(table), expected, atol=1e-9)
    assert_array_equal(found.prediction, estimator.predict(table[SIZES]))
    saved = load_classifier("saved")
    assert_array_equal(saved.predict(table), found.prediction)
    for data in table, table[SIZES].to_numpy(), table.to_dict("records"), "new.csv":
        with (
            pytest.warns(match="order of training")
            if isinstance(data, np.ndarray)
            else nullcontext()
        ):
            assert_allclose(saved.predict_proba(data), found.iloc[:, 4:], atol=1e-9)


def test_fit_says_how_it_read_each_column(fit):
    table = plants().assign(
        plant_id=lambda t: t.index * 7919 % 1009,
        number=lambda t: t.index + 1,
        code=lambda t: [f"P-{n * 31}" for n in t.index],
        doors=lambda t: np.resize(["2", "3", "5more"], len(t)),
        grams=lambda t: t.index * 7919 % 1009,
        note=notes(90).text,
        blank="",
    )
    outcome = fit(table, "--json")
    assert json.loads(outcome.stdout)["columns"] == {
        **{"kind": "target", "colour": "category", "doors": "category", "note": "text"},
        **dict.fromkeys(("length", "width", "grams"), "number"),
        **dict.fromkeys(("plant_id", "number", "code", "blank"), "left out"),
    }
    assert outcome.stderr.count("looks like an id") == 3
    assert "mixed-nb (picked for words beside other columns)" in outcome.stderr
    flags = "--numeric", "number", "--categorical", "grams", "--drop", "note,0", "--json"
    columns = json.loads(fit(table, *flags).stdout)["columns"]
    assert [columns[name] for name in ("number", "grams", "note", "length")] == [
        *("number", "category", "left out", "left out")
    ]


def test_cross_validation_never_sees_the_rows_that_it_scores(fit):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"kind": np.repeat(["a", "b"], 150)})
    table["text"] = [" ".join(f"w{n}" for n in rng.integers(0, 3000, 8)) for _ in table.kind]
    found = json.loads(fit(table, "--json").stdout)
    assert (load_classifier("saved").predict(table.text) == table.kind).mean() > 0.95
    assert found["accuracy"] == pytest.approx(0.5, abs=0.1)
    assert (found["baseline"], found["n_rows"]) == (0.5, 300)


def test_a_large_file_is_scored_on_a_sample_and_learnt_whole(fit, monkeypatch):
    monkeypatch.setattr(chunks, "_MOST_ROWS", 100)
    monkeypatch.setattr(features, "MOST_SAMPLED_ROWS", 200)
    table = plants(3000)[["kind", *SIZES]]
    assert "on a sample of 200 rows" in fit(table, "--method", "lda").stdout
    expected = LDA().fit(table[SIZES], table.kind).predict_proba(table[SIZES])
    assert_allclose(uncalibrated().predict_proba(table), expected, atol=1e-9)


@pytest.mark.parametrize("method", ["multinomial-nb", "bernoulli-nb", "gaussian-nb", "lda"])
def test_words_counted_in_pieces_are_those_of_one_pass(fit, monkeypatch, method):
    monkeypatch.setattr(chunks, "_MOST_ROWS", 4)
    table = notes()
    table.loc[:3, "text"] = ""
    fit(table, "--method", method, "--text", "text")
    estimator = getattr(estimators, METHODS[method].estimator)()
    estimator = LDA(shrinkage="auto") if method == "lda" else estimator
    expected = make_pipeline(CountVectorizer(analyzer=terms_of), estimator).fit(
        table.text, table.kind
    )
    texts = [*table.text, "entirely new words", ""]
    assert_allclose(uncalibrated().predict_proba(texts), expected.predict_proba(texts), atol=1e-6)


def test_words_and_columns_multiply(fit):
    table = plants().assign(text=notes(90).text)
    table["kind"] = np.where(table.kind == "fern", "moss", table.kind)
    table["colour"] = np.where(table.kind == "moss", table.colour, "grün")
    fit(table, "--numeric", "width", "--categorical", "colour")
    counts = CountVectorizer(analyzer=terms_of).fit_transform(table.text)
    parts = (estimators.MultinomialNB(), counts), (estimators.MixedNB(), table[[*SIZES, "colour"]])
    joint = np.exp(sum(e.fit(X, table.kind).predict_joint_log_proba(X) for e, X in parts))
    joint /= [2 / 3, 1 / 3]  # the priors count once
    assert_allclose(uncalibrated().predict_proba(table), joint / joint.sum(axis=1)[:, None])


def test_terms():
    assert list(terms_of("WIN £5, Straße! हिन्दी")) == ["win", "£", "5", "strasse", "!", "हिन्दी"]
    assert list(terms_of("房间很wifi大")) == ["房", "间", "很", "房间", "间很", "wifi", "大"]


def test_fisher_takes_two_classes_and_gets_probabilities_from_its_folds(fit, command):
    fit(plants(), "--method", "fisher", fails=True).assert_error("two classes, and there are 3")
    table = plants()[["kind", *SIZES]]
    fit(table, "--method", "fisher", "--label-map", "moss=fern", "--report", "report.html")
    labels = table.kind.replace("moss", "fern")
    expected = estimators.FisherDiscriminant().fit(table[SIZES], labels).predict(table[SIZES])
    assert_array_equal(
        table_of(command("classify", "predict", "saved", "train.csv")).prediction, expected
    )
    found = json.loads(command("classify", "evaluate", "saved", "train.csv", "--json").stdout)
    assert found["accuracy"] == (expected == labels).mean()
    sureness = load_classifier("saved").predict_proba(table).max(axis=1)
    assert sureness.mean() == pytest.approx(found["accuracy"], abs=0.05)


def test_evaluate_scores_each_class_and_says_what_it_made_of_new_labels(fit, command):
    fit(pd.DataFrame({"kind": ["<=5", "<=5", ">5"], "x": list("aab")}))
    Path("test.csv").write_text("x,kind\na,<=5.\nb,<=5.\nb,>5.\nb,big\n")
    outcome = command("classify", "evaluate", "saved", "test.csv", "--json")
    found = json.loads(outcome.stdout)
    assert (found["accuracy"], found["baseline"]) == (0.5, 0.5)
    assert found["classes"]["<=5"] == {"precision": 1, "recall": 0.5, "f1": 2 / 3, "n_rows": 2}
    assert "'<=5.' as '<=5'" in outcome.stderr
    assert "new labels, and count as wrong ('big')" in outcome.stderr
    mapped = command("classify", "evaluate", "saved", "test.csv", "--label-map", "big=>5")
    assert "Accuracy 75.0% on 4 rows" in mapped.stdout
    Path("test.csv").write_text("x,kind\na,0\nb,1\n")
    command("classify", "evaluate", "saved", "test.csv").assert_error("never saw", "--label-map")


@pytest.mark.parametrize("method", [name for name in METHODS if name != "fisher"])
def test_a_rows_reasons_add_up_to_its_log_odds(fit, command, method):
    table = plants().assign(text=notes(90).text)
    dropped = {"gaussian-nb": ["colour"], "categorical-nb": ["text"]}.get(method, [])
    fit(table.drop(columns=dropped), "--method", method, "--report", "report.html")
    why = json.loads(
        command(
            "classify", "explain", "saved", "train.csv", "--row", 5, "--top", 99, "--json"
        ).stdout
    )
    saved = load_classifier("saved")
    logs = dict(zip(saved.classes_, saved.predict_log_proba(table[4:5])[0], strict=True))
    assert why["where"] == "train.csv:6"
    assert why["margin"] == pytest.approx(logs[why["prediction"]] - logs[why["runner_up"]])
    # The classes are of one size, so nothing is left for the prior.
    features = [
        r for r in why["reasons"] if method == "lda-gaussian" or "sizes" not in r["feature"]
    ]
    assert sum(reason["weight"] for reason in features) == pytest.approx(why["margin"])
    assert (
        f"length is {table.length[4]}" in {r["feature"] for r in features}
        or method == "bernoulli-nb"
    )


@pytest.mark.parametrize("method", ["auto", "lda"])
def test_the_telling_features_are_the_ones_planted(fit, command, method):
    fit(plants(300), "--method", method)
    found = json.loads(command("classify", "explain", "saved", "--top", 2, "--json").stdout)
    assert found["reed"][0]["feature"] == "length is high"
    assert "colour is brown" in [reason["feature"] for reason in found["moss"]]
    fit(notes(300), "--method", method)
    assert command("classify", "explain", "saved").stdout.split("\n")[1].endswith('"broken"')


def test_elmo_features_are_the_vectorisers(fit, command, tiny_copy, seeded):
    table = notes()
    assert "lda, shrinkage auto" in fit(table, "--features", "elmo", "--model", tiny_copy).stderr
    expected = make_pipeline(ElmoVectorizer(tiny_copy), LDA(shrinkage="auto")).fit(
        table.text, table.kind
    )
    found = table_of(command("classify", "predict", "saved", "train.csv", "--proba"))
    textbook = uncalibrated().predict_proba(table)
    assert_allclose(textbook, expected.predict_proba(table.text), atol=1e-6)
    saved = pickle.loads(pickle.dumps(load_classifier("saved")))
    assert_allclose(saved.predict_proba(list(table.text)), found.iloc[:, 3:], atol=1e-12)
    why = json.loads(command("classify", "explain", "saved", "train.csv", "--json").stdout)
    assert {f'"{word}"' for word in table.text[0].split()} == {r["feature"] for r in why["reasons"]}

    polyseme.convert(tiny_copy, "moved.safetensors")
    shutil.rmtree(tiny_copy)
    predict = "classify", "predict", "saved", "train.csv", "--proba"
    command(*predict).assert_error("isn't there now", "--model")
    assert table_of(command(*predict, "--model", "moved.safetensors")).equals(found)
    command(*predict, "--model", seeded("tanh")).assert_error("is not the biLM")
    command(*predict, "--model", "moved.safetensors", "--tokenizer", "chars").assert_error(
        "--tokenizer"
    )


def test_the_bundled_model_keeps_its_fingerprint_through_convert():
    with pytest.warns(polyseme.PolysemeWarning, match="softmax"):
        converted = polyseme.convert("mini", "mini", to="hdf5")
    found = {ModelSpec(model=model).pinned().fingerprint for model in ("mini", converted)}
    assert found == {"cfe79d50def8b2f3dc16f3a37b5e77dff4fb23bb8762f580b44ad62390e53907"}


@pytest.mark.parametrize("suffix", [".h5", ".npy", ".npz", ".jsonl", ".parquet"])
def test_vectors_are_joined_by_id(fit, command, tiny, elmo, suffix):
    table = notes().assign(key=lambda t: [f"{n:03}" for n in t.index])
    table[2:][::-1].to_csv("texts.csv", index=False)
    vectors = "--vectors", f"v{suffix}"
    command("embed", "texts.csv", "--id", "key", "--pool", "mean", "-m", tiny, "-o", vectors[1])
    outcome = fit(table[:-1], *vectors, "--id", "key")
    assert "2 of the rows in train.csv have no vector" in outcome.stderr
    assert "'000', '001'" in outcome.stderr
    assert "are not in train.csv: '059'" in outcome.stderr
    X = elmo.encode(table.text[2:-1])
    expected = LDA(shrinkage="auto").fit(X, table.kind[2:-1]).predict_proba(X)
    found = table_of(command("classify", "predict", "saved", "train.csv", *vectors, "--proba"))
    assert found.prediction[:2].isna().all()
    assert_allclose(found.iloc[2:, 4:], load_classifier("saved").predict_proba(X), atol=1e-6)
    saved = uncalibrated()
    assert_allclose(saved.predict_proba(X), expected, atol=1e-6)
    assert_allclose(saved.predict_proba(table[2:], vectors=vectors[1])[:-1], expected, atol=1e-6)
    command("classify", "predict", "saved", "train.csv").assert_error("--vectors")


def test_vectors_that_dont_fit(fit, command, tiny):
    table = notes()
    table.to_csv("texts.csv", index=False)
    command("embed", "texts.csv", "-m", tiny, "-o", "tokens.h5")
    command("embed", "texts.csv", "-m", tiny, "--pool", "mean", "-o", "rows.h5")
    fit(table, "--vectors", "rows.h5")  # in order, since neither has ids
    fit(table, "--vectors", "tokens.h5", fails=True).assert_error("--pool mean")
    fit(table[1:], "--vectors", "rows.h5", fails=True).assert_error("59 rows", "60 vectors", "--id")
    fit(table, "--vectors", "rows.h5", "--id", "text", fails=True).assert_error(
        "No id in train.csv"
    )
    fit(table, "--vectors", "absent.npz", fails=True).assert_error("absent.npz")

    with pytest.raises(polyseme.DataError, match=r"30 rows .* 60 vectors"):
        load_classifier("saved").predict(table[30:], vectors="rows.h5")
    table[30:].to_csv("half.csv", index=False)
    flags = "--vectors", "rows.h5", "--row", 1
    command("classify", "explain", "saved", "half.csv", *flags).assert_error("30 rows")

    numbered = table.assign(id=range(1, 61))
    fit(numbered, "--vectors", "rows.h5", fails=True).assert_error("only row numbers", "--drop")
    fit(numbered, "--vectors", "rows.h5", "--drop", "id")


def test_the_vectoriser_survives_cloning_pickling_and_a_search(tiny, elmo):
    table = notes()
    vectoriser = ElmoVectorizer(tiny).fit(table.text)
    expected = elmo.encode(table.text, layers="concat")
    for copy in vectoriser, clone(vectoriser), pickle.loads(pickle.dumps(vectoriser)):
        assert_array_equal(copy.transform(table[["text"]]), expected)
    assert not vectoriser.transform([None, np.nan]).any()
    assert len(vectoriser.get_feature_names_out()) == expected.shape[1]
    with pytest.raises(polyseme.UsageError, match="one string"):
        vectoriser.transform("a text")
    grid = {"elmovectorizer__layers": ["top", [0, 1]], "elmovectorizer__pool": ["mean", "max"]}
    search = GridSearchCV(make_pipeline(vectoriser, LDA(shrinkage="auto")), grid, cv=2)
    assert search.fit(table.text, table.kind).best_score_ > 0.7


def test_cells_that_look_like_formulas_stay_text(fit, command):
    fit(pd.DataFrame({"kind": ["=a", "=a", "+1"], "@x": ["-b", "-b", "-2.5"]}))
    Path("new.csv").write_text('@x,note\n-b," =1+1"\n-2.5,"a\rb"\n', newline="")
    assert command("classify", "predict", "saved", "new.csv", "-o", "out.csv").status == 0
    with open("out.csv", newline="") as file:
        assert list(csv.reader(file)) == [
            ["'@x", "note", "prediction"],
            ["'-b", "' =1+1", "'=a"],
            ["-2.5", "a\nb", "+1"],
        ]


@pytest.mark.slow
def test_pipes_work_and_need_no_pytorch():
    rows = notes().to_csv(index=False).encode()
    assert (
        run_process("classify", "fit", "-", "--target", "kind", "-o", "m", stdin=rows).status == 0
    )
    lines = b"broken, broken, and late\n\nthanks, it is lovely\n"
    found = run_process(
        "classify",
        "predict",
        "m",
        "-",
        stdin=lines,
        env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"},
    )
    assert table_of(found).prediction[[0, 2]].tolist() == ["complaint", "praise"]
    assert " torch" not in found.stderr


def test_with_many_classes_the_report_lists_the_commonest_confusions(fit):
    kinds = np.arange(200) % 20
    fit(pd.DataFrame({"kind": kinds, "x": np.maximum(kinds, 1)}), "--report", "report.html")
    page = Path("report.html").read_text("utf-8")
    assert "Confusion matrix" not in page
    assert "<td>1 → 0</td>" in page or "<td>0 → 1</td>" in page


def test_nothing_is_overwritten_by_mistake(fit, command):
    fit(plants())
    before = Path("saved").read_bytes()
    fit(plants().assign(kind="one"), fails=True).assert_error("only one class")
    command("classify", "fit", "train.csv", "--target", "kind", "-o", "train.csv").assert_error(
        "replace an input"
    )
    fit(plants(), "--report", "saved", fails=True).assert_error("replace another output")
    command("classify", "predict", "saved", "train.csv", "-o", "out.docx").assert_error(".csv")
    command("classify", "predict", "train.csv", "saved").assert_error("train.csv", "damaged")
    assert Path("saved").read_bytes() == before


@pytest.mark.parametrize(
    ("name", "target", "least"),
    [
        ("mushroom/agaricus-lepiota.data.gz", 0, 0.95),
        ("votes/house-votes-84.data", 0, 0.89),
        ("car/car.data", -1, 0.84),
        ("heart/processed.cleveland.data", -1, 0.55),
        ("pima/pima-indians-diabetes.csv", -1, 0.76),
        ("sms_spam/SMSSpamCollection.gz", 0, 0.98),
        pytest.param(
            "chnsenticorp/ChnSentiCorp_htl_all.csv.gz", "label", 0.85, marks=pytest.mark.slow
        ),
    ],
)
@pytest.mark.slow
def test_public_tables_as_they_lie(command, name, target, least):
    outcome = command(
        "classify", "fit", shared(f"data/{name}"), "--target", target, "-o", "m", "--json"
    )
    assert json.loads(outcome.stdout)["accuracy"] >= least


@pytest.mark.slow
def test_public_tables_with_test_files(command):
    for train, test, flags, expected in (
        ("vowel/vowel.train", "vowel/vowel.test", ("y", "--method", "lda"), 1 - 257 / 462),
        ("adult/adult.data.gz", "adult/adult.test.gz", (-1,), 0.83),
    ):
        command("classify", "fit", shared(f"data/{train}"), "-o", "m", "--target", *flags)
        found = json.loads(
            command("classify", "evaluate", "m", shared(f"data/{test}"), "--json").stdout
        )
        assert found["accuracy"] == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize("table", [notes(8), pd.concat([notes(40)] * 6)])
def test_sentences_are_text_even_when_they_are_few_or_recur(fit, table):
    fit(table)
    assert load_classifier("saved").predict(["so broken", "so lovely"]).tolist() == [
        *("complaint", "praise")
    ]


def test_short_answers_are_text_and_names_are_not(fit):
    table = notes().assign(name=[f"Ann Lee{n}" for n in range(60)])
    table.text = [" ".join(text.split()[-(2 if n % 5 else 5) :]) for n, text in table.text.items()]
    columns = json.loads(fit(table, "--json").stdout)["columns"]
    assert (columns["text"], columns["name"]) == ("text", "left out")


def test_a_measurement_is_kept_when_the_rows_are_sorted_by_it(fit):
    rising = np.sort(np.random.default_rng(0).choice(300, 60, replace=False))
    table = pd.DataFrame({"no": rising, "weight": rising, "kind": rising > 150})
    columns = json.loads(fit(table, "--json").stdout)["columns"]
    assert (columns["no"], columns["weight"]) == ("left out", "number")


def test_texts_with_a_comma_each_are_not_taken_for_labels_and_texts(command):
    notes().to_csv("bare.csv", index=False, header=False)
    command("classify", "fit", "bare.csv", "--target", 0, "--no-header", "-o", "bare")
    assert command("classify", "predict", "bare", "bare.csv").status == 0
    for name in "new.csv", "new.txt":
        Path(name).write_text("it came broken, thanks\nit was lovely, thanks\n")
    command("classify", "predict", "bare", "new.csv").assert_error("new.csv:1", ".txt")
    lines = command("classify", "predict", "bare", "new.txt").stdout.splitlines()
    assert [line.rpartition(",")[2] for line in lines[1:]] == ["complaint", "praise"]


def test_explain_sees_a_class_that_differs_only_in_its_spread(fit, command):
    noise, kinds = np.random.default_rng(0).normal(size=(2, 2000)), np.arange(2000) % 2
    table = {"weak": noise[0] + 0.3 * kinds, "spread": noise[1] * (1 + 19 * kinds), "kind": kinds}
    fit(pd.DataFrame(table), "--method", "gaussian-nb")
    told = command("classify", "explain", "saved", "--top", 1).stdout
    assert told.index("spread has a narrow range") < told.index("spread has a wide range")
    assert "weak" not in told


def test_the_vectorizer_can_give_a_dataframe(tiny):
    found = ElmoVectorizer(tiny).set_output(transform="pandas").fit_transform(["a b"])
    np.testing.assert_array_equal(found, ElmoVectorizer(tiny).transform(["a b"]))
    assert found.columns[0] == "elmo0"
