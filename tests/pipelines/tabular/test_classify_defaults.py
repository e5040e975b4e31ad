"""With its defaults, a classifier gives true figures, and loses and leaks nothing."""

import csv
import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from support import COMMAND, posix_only
from support.tables import notes, plants

import polyseme
from polyseme import PolysemeWarning
from polyseme.data.tables import chunks
from polyseme.pipelines import fit_classifier, load_classifier
from polyseme.pipelines.tabular import words
from polyseme.pipelines.tabular.calibration import Calibration

PRIVATE_NOTES = pd.DataFrame(
    [
        ("Maria Keller tested positive for hepatitis, call 0171 5550123", "yes"),
        ("Parking permit renewed for another year", "no"),
        ("Tom Brandt owes money, call 0171 5550123 or tom@example.org", "yes"),
        ("Lunch menu at https://intra.example.org/menu changes on Friday", "no"),
        ("Overdue again, see https://intra.example.org/menu or tom@example.org", "yes"),
        ("The lift is serviced on Friday", "no"),
    ],
    columns=["note", "kind"],
)
SECRETS = "maria|keller|hepatitis|brandt|overdue|5550123|example.org|intra|parking"


def random_texts(n_rows, seed=0):
    """Labels that have nothing to do with the words."""
    rng = np.random.default_rng(seed)
    texts = [" ".join(f"w{n}" for n in rng.integers(0, 300, 8)) for _ in range(n_rows)]
    return pd.DataFrame({"text": texts, "kind": rng.choice(["a", "b"], n_rows)})


def noisy_numbers(n_rows, seed):
    """Thirty copies of one weak signal, which naive Bayes counts thirty times."""
    rng = np.random.default_rng(seed)
    kinds = np.arange(n_rows) % 3
    signal = kinds + rng.normal(size=n_rows)
    copies = signal[:, None] + rng.normal(size=(n_rows, 30)) / 10
    return pd.DataFrame(copies).add_prefix("x").assign(kind=kinds.astype(str))


@pytest.mark.parametrize("method", ["gaussian-nb", "lda", "bernoulli-nb"])
def test_confidence_matches_accuracy_on_new_rows(method):
    classifier, new = (
        fit_classifier(noisy_numbers(600, 0), "kind", method=method),
        noisy_numbers(3000, 1),
    )
    found = classifier.predict_proba(new)
    assert found.max(axis=1).mean() == pytest.approx(classifier.evaluate(new).accuracy, abs=0.04)
    assert_array_equal(classifier.classes_[found.argmax(axis=1)], classifier.predict(new))
    assert_allclose(found.sum(axis=1), 1)


def test_calibration_recovers_a_known_temperature():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(5000, 4))
    truths = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    calibration = Calibration.fit(50 * logits, logits.argmax(axis=1) == truths, 5000)
    errors = np.exp(calibration.log_probabilities(50 * logits)) - softmax(logits, axis=1)
    assert np.abs(errors).mean() < 0.01


def test_folds_without_a_mistake_leave_room_for_one():
    table = pd.DataFrame({"x": [*range(10), *range(100, 110)], "kind": ["a"] * 10 + ["b"] * 10})
    classifier = fit_classifier(table, "kind")
    assert classifier.cross_validation.accuracy == 1
    found = classifier.predict_proba({"x": [3, -1e6]})[:, 0]
    assert (found > 0.9).all()
    assert (found < 0.98).all()


@pytest.mark.parametrize("features", ["words", "elmo"])
def test_an_empty_text_gets_the_priors(tiny, features):
    table = notes(60).drop(index=range(0, 40, 2))
    model = tiny if features == "elmo" else None
    classifier = fit_classifier(table, "kind", features=features, model=model)
    assert_allclose(classifier.predict_proba(["", " "]), [[0.25, 0.75]] * 2)
    assert classifier.predict([""]).tolist() == ["praise"]


def test_an_empty_text_leaves_the_decision_to_the_other_columns(tiny):
    table = plants().assign(text=notes(90).text)
    classifier = fit_classifier(table, "kind", features="elmo", model=tiny)
    new = {"length": [9, 4], "width": [None, 1200], "colour": ["grün", "brown"], "text": ["", ""]}
    assert (classifier.method, classifier.predict(new).tolist()) == ("lda", ["reed", "moss"])


def test_the_tutorials_fruit_gets_the_tutorials_probability():
    table = {
        "width": [7.0, 7.6, 8.2, 6.4, 8.8, 5.2, 6.2, 6.9],
        "height": [6.6, 7.4, 7.8, 6.2, 8.5, 6.4, 7.7, 8.1],
        "colour": ["red", "red", "green", "red", "green", "green", "yellow", "green"],
        "skin": ["smooth"] * 3 + ["rough", "smooth", "rough", "rough", "smooth"],
        "fruit": ["apple"] * 5 + ["pear"] * 3,
    }
    new = {"width": 6.7, "height": 7.2, "colour": "green", "skin": "rough"}
    found = fit_classifier(pd.DataFrame(table), "fruit").predict_proba(new)
    assert found[0, 1] == pytest.approx(0.73, abs=0.005)


@pytest.mark.parametrize("content", ["text", "numbers"])
def test_repeated_rows_dont_raise_the_score_of_random_labels(content):
    table = random_texts(100)
    if content == "numbers":
        numbers = np.random.default_rng(0).normal(size=(100, 200)).round(2)
        table = pd.DataFrame(numbers).add_prefix("x").assign(kind=table.kind)
    thrice = pd.concat([table] * 3)
    assert fit_classifier(thrice, "kind").cross_validation.accuracy < 0.65


def test_earlier_predictions_are_not_features(fit, command):
    fit(
        random_texts(100).assign(probability_of_rain=[0.1, 0.2] * 50),
        "--drop",
        "probability_of_rain",
    )
    command("classify", "predict", "saved", "train.csv", "--proba", "-o", "once.csv")
    command("classify", "predict", "saved", "once.csv", "--proba", "-o", "twice.csv")
    outcome = fit("twice.csv", "--json")
    assert json.loads(outcome.stdout)["used_columns"] == ["text"]
    assert json.loads(outcome.stdout)["accuracy"] < 0.65
    assert re.search("input_probability_b +left out +an earlier prediction", outcome.stderr)
    weather = plants().rename(columns={"length": "probability_of_rain"})
    assert "probability_of_rain" in fit_classifier(weather, "kind").used_columns


@pytest.mark.parametrize(("content", "n"), [("words", 20), ("elmo", 120), ("numbers", 120)])
def test_useless_columns_change_nothing(tiny, content, n):
    rng = np.random.default_rng(1)
    table = plants(n).drop(columns="colour") if content == "numbers" else notes(n)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 60, n), "D")
    padded = table.assign(
        channel=rng.choice(["web", "app", "mail"], n),
        day=days.strftime("%Y-%m-%d"),
        written=days.strftime("%A, %d %B %Y"),
        ticket=[f"T-{at}" for at in rng.permutation(n)],
    )
    flags = {"features": "elmo", "model": tiny} if content == "elmo" else {"features": "words"}
    plain, found = (fit_classifier(data, "kind", **flags) for data in (table, padded))
    assert found.method == plain.method
    assert_allclose(found.predict_proba(table), plain.predict_proba(table))


def test_rows_with_no_label_are_left_out_and_counted(fit, command):
    table = plants()
    table.loc[::4, "kind"] = ""
    table.loc[1, "kind"] = "?"
    outcome = fit(table, "--json")
    assert "Leaving out 24 rows with no label" in outcome.stderr
    expected = fit_classifier(table[table.kind.str.len() > 1], "kind")
    assert_allclose(load_classifier("saved").predict_proba(table), expected.predict_proba(table))
    found = json.loads(command("classify", "evaluate", "saved", "train.csv", "--json").stdout)
    assert (found["n_rows"], found["n_unlabelled"]) == (66, 24)


@pytest.mark.parametrize("n_repeats", [1, 10])
def test_numbers_stay_numbers_however_few_training_had(n_repeats):
    rooms = np.repeat(np.arange(1, 9), 2 * n_repeats)
    table = pd.DataFrame({"rooms": rooms, "y": np.where(rooms > 5, "dear", "cheap")})
    classifier = fit_classifier(table.assign(town=np.resize(["A", "B"], len(rooms))), "y")
    new = {"rooms": [8, 9, 7.5, 0.5], "town": ["A"] * 4}
    assert classifier.predict(new).tolist() == ["dear", "dear", "dear", "cheap"]


@pytest.mark.parametrize("method", ["auto", "lda"])
def test_unseen_categories_are_counted_by_column(method):
    table = plants()
    classifier = fit_classifier(table, "kind", method=method)
    with pytest.warns(PolysemeWarning, match=r"'colour' has 90 cells .*'GRÜN', 'BROWN'"):
        classifier.evaluate(table.assign(colour=table.colour.str.upper()))


def test_a_bare_number_among_percentages_is_named():
    humidity = [f"{n}%" for n in range(10, 90, 4)]
    table = pd.DataFrame({"humidity": humidity, "y": ["dry"] * 10 + ["damp"] * 10})
    with pytest.raises(polyseme.DataError, match="20 has no % sign"):
        fit_classifier(table, "y").predict({"humidity": ["20", "15"]})


@pytest.mark.parametrize("method", ["auto", "lda"])
@pytest.mark.parametrize("tick", ["Yes", "1"])
def test_a_blank_tick_box_is_the_other_answer(fit, method, tick):
    Path("ticks.csv").write_text("bicycle,car,kind\n" + f",{tick},drives\n{tick},,cycles\n" * 10)
    assert json.loads(fit("ticks.csv", "--method", method, "--json").stdout)["accuracy"] == 1


def test_na_is_a_category_in_a_column_that_is_said_to_hold_them(fit):
    Path("regions.csv").write_text("region,kind\n" + "EU,a\nAPAC,a\nNA,b\n?,a\n" * 5)
    fit("regions.csv", "--categorical", "region")
    assert load_classifier("saved").predict("regions.csv")[:4].tolist() == list("aaba")


def test_dots_between_thousands(fit):
    prices = [*range(300, 900, 50), *(f"{n}.{n}00" for n in range(1, 10))]
    rows = [f"{price};{'small' if isinstance(price, int) else 'large'}" for price in prices]
    Path("prices.csv").write_text("price;kind\n" + "\n".join(rows))
    fit("prices.csv", fails=True).assert_error("1.100", "--decimal")
    fit("prices.csv", "--decimal", ",")
    Path("new.csv").write_text("price;note\n400;a\n5000;b\n5.500;c\n")
    assert load_classifier("saved").predict("new.csv").tolist() == ["small", "large", "large"]


@pytest.mark.parametrize("method", ["mixed-nb", "lda"])
def test_an_empty_row_keeps_its_place(fit, command, method):
    fit(plants(), "--method", method)
    Path("new.csv").write_text("length,width,colour\n9,1200,grün\n,,\n4,1200,brown\n", "utf-8")
    lines = command("classify", "predict", "saved", "new.csv").stdout.splitlines()
    assert lines[1:] == ["9,1200,grün,reed", ",,,fern", "4,1200,brown,moss"]


def test_cells_come_out_as_they_went_in(fit, command):
    fit(notes())
    rows = [{"text": "first\r=1+1", "n": 7, "ok": True}, {"text": "Who;=1+1;", "tags": [1, None]}]
    Path("new.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    for name in "out.csv", "out.jsonl":
        assert command("classify", "predict", "saved", "new.jsonl", "-o", name).status == 0
    found = list(map(json.loads, Path("out.jsonl").read_text().splitlines()))
    assert [row | {"prediction": "complaint"} for row in rows] == found
    with open("out.csv", newline="") as file:
        assert [row[0] for row in csv.reader(file)] == ["text", "first\r=1+1", "Who;=1+1;"]
    assert '"Who;=1+1;"' in Path("out.csv").read_text()


def test_only_an_earlier_output_is_replaced(fit, command):
    fit(notes())
    predict = "classify", "predict", "saved", "train.csv", "-o", "out.csv"
    assert [command(*predict).status, command(*predict, "--proba").status] == [0, 0]
    edited = Path("out.csv").read_bytes().replace(b"\n", b"\r\n")  # as a spreadsheet saves it
    Path("out.csv").write_bytes(edited)
    command(*predict).assert_error("--overwrite")
    fit("train.csv", "--report", "out.csv", fails=True).assert_error(".html")
    Path("mine").write_text("mine")
    with pytest.raises(polyseme.OutputError, match="overwrite=True"):
        fit_classifier("train.csv", "kind", output="mine")
    assert (Path("out.csv").read_bytes(), Path("mine").read_text()) == (edited, "mine")
    assert command(*predict, "--overwrite").status == 0


def test_a_classifier_never_replaces_a_workbook(fit):
    plants().to_excel("other.xlsx")
    before = Path("other.xlsx").read_bytes()
    fit(plants(), "-o", "other.xlsx", fails=True).assert_error(".safetensors")
    assert Path("other.xlsx").read_bytes() == before


@posix_only
@pytest.mark.slow
def test_with_stderr_closed_only_the_table_is_printed(fit):
    fit(plants())
    Path("new.csv").write_text("length,width,colour\n9,1200,purple\n")
    line = ["sh", "-c", '"$@" 2>&-', "sh", *COMMAND, "classify", "predict", "saved", "new.csv"]
    printed = subprocess.run(line, capture_output=True, text=True, check=True).stdout
    assert printed == "length,width,colour,prediction\n9,1200,purple,reed\n"


def test_a_workbooks_errors_are_named_and_its_merged_cells_are_filled(fit, command):
    fit(plants())
    book = openpyxl.Workbook()
    for row in ["length", "width", "colour"], [9, "#DIV/0!", "grün"], [None, "=1+1", "grün"]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save("new.xlsx")
    outcome = command("classify", "predict", "saved", "new.xlsx")
    assert outcome.stdout.split()[1:] == ["9,#DIV/0!,grün,reed", "9,,grün,reed"]
    assert re.search("'width' has 2 cells .*#DIV/0!.*uncalculated", outcome.stderr)


def test_a_surveys_second_header_is_no_row(fit):
    rows = "".join(f"{20 + n},{'Yes' if n < 15 else 'No'}\n" for n in range(30))
    Path("survey.csv").write_text(f"Age,kind\nOpen-Ended Response,Response\n{rows}")
    for flags in [], ["--skip-rows", 1]:
        found = json.loads(fit("survey.csv", "--numeric", "Age", "--json", *flags).stdout)
        assert (found["n_rows"], list(found["classes"])) == (30, ["No", "Yes"])


def test_pandas_index_is_no_feature_and_fasttext_is_a_table(fit):
    pd.concat([plants(30), plants(30)]).to_parquet("joined.parquet")
    assert list(json.loads(fit("joined.parquet", "--json").stdout)["columns"]) == list(plants())
    Path("lines.txt").write_text("".join(f"__label__{k} {t}\n" for k, t in notes(16).values))
    assert json.loads(fit("lines.txt", "--target", "label", "--json").stdout)["n_rows"] == 16


def test_fitting_and_predicting_read_one_number_in_chunks_of_any_size(tiny, monkeypatch):
    monkeypatch.setattr(chunks, "_MOST_CHARACTERS", 800)  # a few rows, where texts are embedded
    table = notes(42).assign(size=[*map(str, range(0, 120, 3)), "2,5", "1,250"])
    table.to_csv("train.csv", index=False)
    flags = {"features": "elmo", "model": tiny, "numeric": "size"}
    expected = fit_classifier(table.assign(size=[*range(0, 120, 3), 2.5, 1.25]), "kind", **flags)
    found = fit_classifier("train.csv", "kind", **flags).predict_proba("train.csv")
    assert_allclose(found, expected.predict_proba("train.csv"), atol=1e-4)


def test_a_table_that_changes_during_the_fit():
    notes().to_csv("train.csv", index=False)

    def append(message):
        with open("train.csv", "a") as file:
            file.write("question,where is it\n")

    with pytest.raises(polyseme.DataError, match="changed while it was being read"):
        fit_classifier("train.csv", "kind", on_message=append)


@pytest.mark.parametrize("n_copies", [1, 3])  # which make the notes a category
def test_a_saved_classifier_and_its_report_spell_out_nothing_private(n_copies):
    table = pd.concat([PRIVATE_NOTES] * n_copies)
    fit_classifier(table, "kind", output="saved", report="report.html")
    page = Path("report.html").read_text("utf-8")
    page = re.sub(r"(?s)/\*\*\s*\* plotly\.js.*?</script>", "", page)
    for content in Path("saved").read_bytes().decode("latin-1"), page:
        assert not re.findall(SECRETS, content, re.IGNORECASE)
    classifier = load_classifier("saved")
    assert_array_equal(classifier.predict(table), table.kind)
    assert "hepatitis" in " ".join(reason.feature for reason in classifier.explain(table).reasons)


def test_the_stored_words_dont_depend_on_their_order_and_large_tables_drop_rare_ones(monkeypatch):
    table = random_texts(100)
    backwards = table.assign(text=[" ".join(text.split()[::-1]) for text in table.text])
    fit_classifier(table, "kind", features="words", output="forwards")
    fit_classifier(backwards, "kind", features="words", output="backwards")
    assert Path("forwards").read_bytes() == Path("backwards").read_bytes()
    monkeypatch.setattr(words, "_MOST_HASHED_TEXTS", 3)
    terms = fit_classifier(PRIVATE_NOTES, "kind")._fitted.schema.vocabulary.terms
    assert terms == ["_email_", "_number_", "_url_", "call", "for", "friday", "on", "or"]


def test_a_partial_fit_spells_out_nothing_private():
    def stop(progress):
        if progress.task == "Fitting" and progress.done:
            raise KeyboardInterrupt

    table = PRIVATE_NOTES.assign(owner=["Maria", "tom@example.org"] + ["staff"] * 4)
    with pytest.raises(KeyboardInterrupt):
        fit_classifier(table, "kind", output="saved", resume=True, progress=stop)
    content = Path("saved.partial").read_bytes().decode("latin-1")
    assert "staff" in content
    assert not re.findall(SECRETS, content, re.IGNORECASE)
    assert fit_classifier(table, "kind", output="saved", resume=True).cross_validation.n_rows == 6


def test_neither_the_home_folder_nor_the_warm_up_is_saved(tiny_copy, monkeypatch):
    monkeypatch.setenv("HOME", home := str(Path(tiny_copy).resolve().parent))
    Path("warm.txt").write_text("Maria Keller has hepatitis\n")
    flags = {"features": "elmo", "model": tiny_copy, "warm_up": "warm.txt", "output": "saved"}
    expected = fit_classifier(notes(), "kind", **flags).predict_proba(notes())
    assert not re.findall(f"{SECRETS}|{home}", Path("saved").read_bytes().decode("latin-1"), re.I)
    assert_allclose(load_classifier("saved").predict_proba(notes()), expected)


def test_a_bilms_address_is_saved_without_secrets_and_not_fetched(fit, command, tiny, monkeypatch):
    weights, requests = Path(polyseme.convert(tiny, "m.safetensors")).read_bytes(), []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(200)
            self.send_header("Content-Length", str(len(weights)))
            self.end_headers()
            self.wfile.write(weights)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            url = f"http://name:secret@127.0.0.1:{server.server_port}/m.safetensors?token=hidden"
            fit(notes(12), "--features", "elmo", "--model", url)
            assert not re.search(b"secret|hidden", Path("saved").read_bytes())
            monkeypatch.setenv("POLYSEME_CACHE", str(Path("another").resolve()))
            requests.clear()
            command("classify", "predict", "saved", "train.csv").assert_error("--model")
            assert not requests
            assert command("classify", "predict", "saved", "train.csv", "--model", url).status == 0
        finally:
            server.shutdown()


def test_vectors_of_other_settings_or_in_another_order_are_refused(fit, command, tiny):
    notes().to_csv("train.csv", index=False)
    notes().sort_values("kind").to_csv("sorted.csv", index=False)
    for pool in "mean", "max":
        command("embed", "train.csv", "-m", tiny, "--pool", pool, "-o", f"{pool}.npy")
    fit("train.csv", "--vectors", "mean.npy")
    evaluate = "classify", "evaluate", "saved", "train.csv", "--vectors"
    assert command(*evaluate, "mean.npy").status == 0
    command(*evaluate, "max.npy").assert_error("--pool max")
    fit("sorted.csv", "--vectors", "mean.npy", fails=True).assert_error("another order")
    for action in "predict", "evaluate", "explain":
        outcome = command("classify", action, "saved", "sorted.csv", "--vectors", "mean.npy")
        assert (outcome.stdout, "another order" in outcome.stderr) == ("", True)


@pytest.mark.parametrize("flags", [[], ["--id-field", 1]])
def test_each_protein_of_a_fasta_file_gets_a_prediction(fit, command, tiny, flags):
    kinds = ["a", "k"] * 6
    sequences = [f"M{kind.upper() * (9 + n)}" for n, kind in enumerate(kinds)]
    Path("x.fasta").write_text("".join(f">sp|P{n}|X\n{s}\n" for n, s in enumerate(sequences)))
    embed = "embed", "x.fasta", "-m", tiny, "--tokenizer", "chars", "--pool", "mean"
    command(*embed, *flags, "-o", "x.h5")
    ids = [f"P{n}" if flags else f"sp|P{n}|X" for n in range(12)]
    fit(pd.DataFrame({"protein": ids, "kind": kinds}), "--vectors", "x.h5", "--id", "protein")
    lines = command("classify", "predict", "saved", "x.fasta", "--vectors", "x.h5").stdout.split()
    assert [line.rpartition(",")[2] for line in lines[1:]] == kinds


def test_a_table_may_have_more_columns_than_five_scatter_matrices_could():
    kinds = np.arange(20) % 2
    numbers = np.random.default_rng(0).normal(size=(20, 5300)) + kinds[:, None]
    classifier = fit_classifier(pd.DataFrame(numbers).add_prefix("x").assign(kind=kinds), "kind")
    assert (classifier.method, classifier.cross_validation.accuracy) == ("lda", 1)


def test_a_discriminant_that_would_not_fit_in_memory_is_refused(fit, monkeypatch):
    monkeypatch.setattr("polyseme.classify.scatter.MOST_BYTES", 1000)
    fit(notes(), "--method", "lda", fails=True).assert_error("columns are too many", "naive Bayes")


def test_the_python_forms_match_the_commands(fit, command):
    found = json.loads(fit(table := plants(), "--json").stdout)
    classifier = fit_classifier(table, "kind")
    assert classifier.cross_validation.summary().items() <= found.items()
    classifier.save("from-python")
    assert Path("from-python").read_bytes() == Path("saved").read_bytes()
    printed = command("classify", "evaluate", "saved", "train.csv").stdout
    assert printed == f"{classifier.report('report.html', table)!r}\n"
    assert (
        classifier.explain(table, row=3).reasons == classifier.explain("train.csv", row=3).reasons
    )
    with pytest.raises(polyseme.UsageError, match="`alpha` doesn't apply to lda"):
        fit_classifier(table, "kind", method="lda", alpha=2)
    with pytest.raises(polyseme.UsageError, match=r"for one text, write \['a text'\]"):
        classifier.predict("a text")
