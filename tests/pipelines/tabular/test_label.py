"""`polyseme classify label`: the sheet that it writes, its marks and its report."""

import datetime as dt
import json
import re
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support.tables import notes, plants

import polyseme
from polyseme.data.tables import chunks
from polyseme.pipelines import fit_classifier, label, load_classifier
from polyseme.pipelines.tabular.review import familiarity

ADDED = ["prediction", "confidence", "review", "nearest_example"]
READERS = {
    ".csv": pd.read_csv,
    ".tsv": lambda path: pd.read_csv(path, sep="\t"),
    ".xlsx": lambda path: pd.read_excel(path, engine="openpyxl"),
    ".parquet": pd.read_parquet,
    ".jsonl": lambda path: pd.read_json(path, lines=True, precise_float=True),
}


def sheet(n_rows=60, n_labelled=30):
    table = notes(n_rows)
    return table.assign(kind=table.kind.where(table.index < n_labelled))


def with_texts(table, *texts):
    return pd.concat([table, pd.DataFrame({"text": texts})], ignore_index=True)


def by_words(table, **options):
    return label(table, "kind", features="words", **options)


@pytest.fixture
def run(command):
    def label_file(path, output, *flags):
        words = "--target", "kind", "--features", "words"
        return command("classify", "label", path, *words, "-o", output, *flags)

    return label_file


@pytest.mark.parametrize("suffix", READERS)
def test_the_output_is_the_sheet_with_four_more_columns(run, suffix):
    table = sheet().assign(number=range(500, 560))
    table.to_csv("in.csv", index=False)
    outcome = run("in.csv", f"out{suffix}", "--next", 3, "--json")
    found, expected = READERS[suffix](f"out{suffix}"), by_words(table, n_next=3)
    assert list(found) == [*table, *ADDED]
    assert found.fillna("").astype(str).equals(expected.fillna("").astype(str))
    assert (found.prediction == notes().kind).mean() > 0.9
    assert set(found.kind[30:].fillna("")) == {""}
    assert set(found.nearest_example) <= set(table.text[:30])
    assert json.loads(outcome.stdout) == expected.attrs
    assert expected.attrs["review"]["label next"] == 3


def test_a_second_round_replaces_the_columns_and_learns_only_from_labels(run):
    sheet().assign(review="mine").to_csv("in.csv", index=False)
    run("in.csv", "first.csv", "--next", 5)
    first = pd.read_csv("first.csv")
    first.kind = first.kind.mask(first.review_2 == "label next", notes().kind)
    first.to_csv("first.csv", index=False)
    found = json.loads(run("first.csv", "second.csv", "--json", "--save", "saved").stdout)
    assert (found["n_labelled"], found["n_predicted"]) == (35, 25)
    assert load_classifier("saved").used_columns == ["text"]
    second = pd.read_csv("second.csv")
    assert list(second) == list(first)
    assert second[["kind", "review"]].equals(first[["kind", "review"]])


def test_a_table_with_no_header_gets_one_for_the_next_round(command):
    sheet().to_csv("in.csv", index=False, header=False)
    run = "classify", "label", "--target", 0, "--features", "words", "-o"
    for _ in range(2):
        assert command(*run, "first.csv", "in.csv", "--no-header").status == 0
    assert command(*run, "second.csv", "first.csv").status == 0
    assert Path("second.csv").read_text() == Path("first.csv").read_text()


def test_labels_typed_into_an_output_are_never_replaced(run):
    sheet().to_csv("in.csv", index=False)
    assert [run("in.csv", "out.csv").status for _ in range(2)] == [0, 0]
    edited = (
        pd.read_csv("out.csv").assign(kind=notes().kind).to_csv(index=False, lineterminator="\n")
    )
    Path("out.csv").write_bytes(edited.encode())
    run("in.csv", "out.csv").assert_error("out.csv:32", "'complaint'", "--overwrite")
    run("out.csv", "out.csv").assert_error("replace an input")
    assert Path("out.csv").read_text() == edited


def test_a_workbook_keeps_its_types_and_its_text_stays_text(run):
    odd = ["=1+1", "#REF!", "007", "bell\x07", "_x0041_", "12345678901234567890"]
    table = sheet(12, 8).assign(odd=odd * 2, day=dt.date(2024, 3, 1), size=2.5)
    table.kind = table.kind.map({"complaint": 1, "praise": 2}).astype("Int64")
    table.to_parquet("in.parquet")
    assert run("in.parquet", "first.xlsx", "--only", "text").status == 0
    assert run("first.xlsx", "second.jsonl", "--only", "text").status == 0
    assert pd.read_json("second.jsonl", lines=True, dtype=False).odd.tolist() == odd * 2
    found = openpyxl.load_workbook("first.xlsx").active
    assert {cell.data_type for cell in found["C"]} == {"s"}
    assert [cell.value for cell in found[2][3:6]] == [dt.datetime(2024, 3, 1), 2.5, 1]
    assert (found.freeze_panes, found.auto_filter.ref) == ("A2", "A1:I13")
    assert found.column_dimensions["B"].width > 25 > found.column_dimensions["A"].width


def test_a_cell_that_a_workbook_cant_hold_is_refused(run):
    with_texts(sheet(), "long " * 7000).to_csv("in.csv", index=False)
    run("in.csv", "out.xlsx").assert_error("Row 62", ".csv")
    assert not Path("out.xlsx").exists()


def test_a_dataframe_keeps_its_index_and_its_empty_rows():
    table = with_texts(sheet(), None, "so lovely").set_axis(range(124, 0, -2))
    before = table.copy()
    found = by_words(table)
    assert found[list(table)].equals(before)
    assert table.equals(before)
    assert found.iloc[-2].isna().all()
    assert found.prediction.iloc[-1] == "praise"


def test_the_size_of_the_chunks_changes_nothing(monkeypatch):
    expected = by_words(sheet(), n_next=2)
    monkeypatch.setattr(chunks, "_MOST_ROWS", 7)
    assert by_words(sheet(), n_next=2).equals(expected)


def test_the_rows_to_label_next_are_uncertain_and_unlike_each_other():
    torn = [f"the parcel broken lovely {word}" for word in ("came", "on", "was", "what", "we")]
    table = with_texts(notes(), *torn * 2, "our shop had ordered it", "broken broken broken")
    found = by_words(table, n_next=2)
    picked = found.text[found.review == "label next"].tolist()
    assert sum(text in torn for text in picked) == 1
    assert "our shop had ordered it" in picked


def test_a_small_sheets_surest_rows_are_not_to_be_labelled():
    found = by_words(sheet(), n_next=8)[30:]
    assert (found.confidence[found.review == "label next"] <= found.confidence.median()).all()


def test_no_marked_row_is_counted_as_accepted(run):
    sheet(240, 120).to_csv("in.csv", index=False)
    summary = json.loads(run("in.csv", "out.csv", "--next", 60, "--json").stdout)
    level, found = summary["acceptable"][0], pd.read_csv("out.csv")[120:]
    is_sure = found.confidence >= level["least_confidence"]
    assert 0 < level["n_rows"] == (is_sure & found.review.isna()).sum() < is_sure.sum()


def test_predict_renames_the_confidence_of_an_earlier_round(run, command):
    sheet().to_csv("in.csv", index=False)
    run("in.csv", "out.csv", "--save", "saved")
    command("classify", "predict", "saved", "out.csv", "-o", "again.csv")
    header = ["input_prediction", "input_confidence", "review", "nearest_example", "prediction"]
    assert list(pd.read_csv("again.csv"))[-5:] == header
    fitted = command("classify", "fit", "again.csv", "--target", "kind", "-o", "second")
    assert re.search("input_confidence +left out", fitted.stdout + fitted.stderr)


def test_a_wrong_label_is_marked_and_left_as_it_is():
    table = notes(200)
    table.text += table.text.str.extract(r"( \w+)$")[0] * 2
    table.loc[[4, 9], "kind"] = "praise", "complaint"
    found = by_words(table)
    assert found.index[found.review == "check label"].tolist() == [4, 9]
    assert found.kind.equals(table.kind)
    assert found.prediction[[4, 9]].tolist() == ["complaint", "praise"]


@pytest.mark.parametrize("features", ["words", "both"])
def test_a_text_unlike_the_labelled_ones_is_unfamiliar(features):
    table = with_texts(sheet(), "Quarterly dividends rose by 4%.")
    found = label(table, "kind", features=features, n_next=0)
    assert found.review.iloc[-1] == "unfamiliar"
    assert (found.review == "unfamiliar").sum() <= 8


def test_a_text_is_less_familiar_where_unlabelled_ones_are_much_nearer():
    alone, in_a_cluster = [1, 0.5, 0.5, 0.5, 0.5, 0.5, 0.1], [1, 0.9, 0.9, 0.9, 0.9, 0.9, 0.5]
    found = familiarity(np.full(2, 0.8), np.full(2, 0.5), np.array([alone, in_a_cluster]))
    assert_allclose(found, [0.4, 0.4 * (0.5 / 0.9) ** 2])


def test_a_table_without_text_is_labelled_too():
    table = plants(150)
    found = label(table.assign(kind=table.kind[:60]), "kind", n_next=4)
    expected = fit_classifier(table[:60], "kind").predict(table[60:])
    assert found.prediction[60:].tolist() == expected.tolist()
    assert found.nearest_example.isna().all()
    assert found.confidence[found.review == "label next"].mean() < found.confidence.mean()


def test_a_column_that_is_filled_in_with_the_label_is_no_feature():
    table = sheet().assign(team=lambda t: t.kind.map({"complaint": "a", "praise": "b"}))
    by_words(table, save="saved")
    assert load_classifier("saved").used_columns == ["text"]


@pytest.mark.parametrize(
    ("labels", "message"), [([], "no rows with a label"), (["a", "a"], "only one class")]
)
def test_too_few_labels(labels, message):
    with pytest.raises(polyseme.DataError, match=message):
        by_words(notes().assign(kind=pd.Series(labels, dtype=object)))


def test_one_label_a_class_is_enough_to_start(tiny):
    found = label(sheet(n_labelled=2), "kind", model=tiny)
    assert found.prediction.notna().all()
    assert found.attrs["review"]["label next"] == 20


def test_the_report_has_the_counts_a_trend_and_examples():
    days = pd.date_range("2024-01-01", periods=60, freq="5D").strftime("%d/%m/%Y")
    found = by_words(sheet().assign(day=days), report="report.html")
    page = Path("report.html").read_text("utf-8").partition("<body>")[2]
    assert page.index("quotes texts") < page.index("Rows of each label")
    assert re.search(r"<td>praise</td>\s*<td>30</td>\s*<td>50.0%</td>", page)
    assert "Rows in each month" in page
    assert len(set(re.findall(r'<li dir="auto">(.*?)</li>', page)) & set(found.text)) == 6


def test_dates_that_could_be_read_two_ways_give_no_trend():
    with pytest.warns(polyseme.PolysemeWarning, match="day or its month first"):
        by_words(sheet().assign(day=["01/02/2024", "03/04/2024"] * 30), report="report.html")
    assert "Rows in each" not in Path("report.html").read_text("utf-8")


def test_the_saved_classifier_is_fits(tiny):
    label(sheet(), "kind", model=tiny, save="saved")
    expected = fit_classifier(sheet(), "kind", model=tiny).predict_proba(notes())
    assert_allclose(load_classifier("saved").predict_proba(notes()), expected)


def test_predict_leaves_doubtful_rows_blank(fit, command):
    fit(plants())
    flags = "--proba", "--min-probability", 0.8, "-o", "out.xlsx"
    assert command("classify", "predict", "saved", "train.csv", *flags).status == 0
    found = READERS[".xlsx"]("out.xlsx")
    is_doubtful = found.filter(like="probability_").max(axis=1) < 0.8
    assert 0 < is_doubtful.sum() < 45
    assert found.prediction.isna().equals(is_doubtful)
    in_python = load_classifier("saved").predict(plants(), min_probability=0.8)
    assert np.array_equal(pd.isna(in_python), is_doubtful)
