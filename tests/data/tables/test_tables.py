"""Tables as people save them, and the mistakes in them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support.tables import plants

from polyseme.data.tables.numbers import readings
from polyseme.pipelines import load_classifier

TABLE = plants()
TABLE.loc[[3, 40], "length"] = np.nan
TABLE.loc[5, "colour"] = None
CLEAN = TABLE.to_csv(index=False)


def workbook(path, **where):
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame().to_excel(book, sheet_name="blank")
        TABLE.to_excel(book, sheet_name="plants", index=False, **where)
        book.sheets["plants"]["B1"] = "kind" if where else "width"
        TABLE[:2].to_excel(book, sheet_name="later")


def grouped(mark, separator):
    swap = str.maketrans(".,", mark + separator)
    show = lambda value: "" if value != value else f"{value:,}".translate(swap)  # noqa: E731
    return TABLE.assign(length=TABLE.length.map(show), width=TABLE.width.map(show))


SAVED = {
    "semicolons.csv": TABLE.to_csv(index=False, sep=";", decimal=","),
    "quoted-commas.csv": TABLE.to_csv(index=False, decimal=","),
    "thousands.csv": grouped(".", ",").to_csv(index=False),
    "german.csv": grouped(",", ".").to_csv(index=False, sep=";"),
    "french.tsv": grouped(",", "\u202f").to_csv(index=False, sep="\t"),
    "title.csv": f"Plants of 2024, north field\n\n{CLEAN}",
    "title-like-a-column.csv": f"Kind,,,\n{CLEAN}",
    "empty-rows.csv": CLEAN.replace("reed\n", "reed\n\n,,,\n"),
    "question-marks.data": TABLE.to_csv(index=False, na_rep="?"),
    "na.txt": TABLE.to_csv(index=False, na_rep="NA", sep="\t"),
    "spaces.csv": CLEAN.replace(",", " , ").replace("\n", "\u00a0\n"),
    "trailing-commas.csv": CLEAN.replace("\n", ",\n"),
    "index.csv": TABLE.to_csv(),
    "joined.csv": TABLE[:50].to_csv(index=False) + TABLE[50:].to_csv(index=False),
    "windows.csv": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16.txt": TABLE.to_csv(index=False, sep="\t").encode("utf-16"),
    "lines.jsonl": TABLE.to_json(orient="records", lines=True),
    "packed.csv.gz": lambda path: TABLE.to_csv(path, index=False),
    "columns.parquet": lambda path: TABLE.astype({"length": "f4", "kind": "category"}).to_parquet(
        path
    ),
    "book.xlsx": workbook,
    "title.xlsx": lambda path: workbook(path, startrow=2, startcol=1),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_clean_result(fit, command, name):
    clean = fit(TABLE).stdout
    expected = load_classifier("saved").predict_proba(TABLE)
    scores = command("classify", "evaluate", "saved", "train.csv").stdout
    if callable(content := SAVED[name]):
        content(name)
    else:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    assert command("classify", "evaluate", "saved", name).stdout == scores
    assert fit(name).stdout == clean
    assert_allclose(load_classifier("saved").predict_proba(TABLE), expected, atol=1e-12)


def test_without_a_header_columns_go_by_their_order(fit, command):
    fit(TABLE)
    expected = load_classifier("saved").predict(TABLE).tolist()
    middle = TABLE[["length", "kind", "width", "colour"]]
    Path("bare.csv").write_text("| a comment\n" + middle.to_csv(index=False, header=False), "utf-8")
    assert command("classify", "fit", "bare.csv", "--target", 1, "-o", "bare").status == 0
    TABLE.drop(columns="kind").to_csv("new.csv", index=False, header=False)
    for saved, name in ("bare", "bare.csv"), ("bare", "new.csv"), ("saved", "new.csv"):
        lines = command("classify", "predict", saved, name).stdout.split()
        assert [line.rpartition(",")[2] for line in lines] == ["prediction", *expected]
    TABLE[["length", "width"]].to_csv("new.csv", index=False, header=False)
    command("classify", "predict", "bare", "new.csv").assert_error("2 columns", "had 4")


@pytest.mark.parametrize("name", ["labels.csv", "labels.xlsx", "labels.jsonl", "labels.parquet"])
def test_labels_stay_as_typed(fit, name):
    labels = ["007", "7", "7.0", "NA", "TRUE", "null"]
    table = pd.DataFrame({"kind": labels * 3, "x": list("abcdef") * 3})
    save = {".csv": table.to_csv, ".xlsx": table.to_excel, ".parquet": table.to_parquet}
    if name.endswith("jsonl"):
        table.to_json(name, orient="records", lines=True)
    else:
        save[Path(name).suffix](name, index=False)
    fit(name)
    assert load_classifier("saved").predict(table[:6]).tolist() == labels


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("1,5", {",": 1.5}),
        ("0,125", {",": 0.125}),
        ("1,234", {".": 1234, ",": 1.234}),
        ("1.234.567", {",": 1234567}),
        ("\u2212$1,200.50", {".": -1200.5}),
        ("12,5 %", {",": 0.125}),
        ("-.5e1", {".": -5}),
        ("－７．９", {".": -7.9}),
        *((cell, {}) for cell in ("1.2.2024", "1-2", "1_000", "inf", "1e999", "5more", ".", "--1")),
        ("10²", {}),
    ],
)
def test_numbers_as_people_write_them(cell, expected):
    assert readings(cell) == expected


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_any_number_is_read_back_with_either_mark(number):
    assert readings(repr(number))["."] == readings(repr(number).replace(".", ","))[","] == number


def test_an_ambiguous_number_asks_for_the_flag(fit):
    Path("t.csv").write_text(
        "kind;x\n" + "".join(f"{'ab'[n % 2]};{n % 2 + 1},{n}00\n" for n in range(10))
    )
    fit("t.csv", fails=True).assert_error("t.csv:2", "1,000 could be 1 or 1000", "--decimal")
    for mark, value in (",", 2.4), (".", 2400):
        fit("t.csv", "--decimal", mark, "--method", "lda")
        assert load_classifier("saved").predict(
            pd.DataFrame({"x": [value, value / 2]})
        ).tolist() == ["b", "a"]


def spoilt(row, column, value):
    table = plants().astype(object)
    table.loc[row, column] = value
    return table


@pytest.mark.parametrize(
    ("table", "flags", "phrases"),
    [
        (spoilt(9, "width", "12O0"), (), ("train.csv:11", "'width'", "'12O0'", "--categorical")),
        (spoilt(9, "width", "inf"), (), ("train.csv:11", "'inf'")),
        (spoilt(9, "width", "?"), ("--method", "lda"), ("train.csv:11", "'width'", "missing")),
        (spoilt(9, "width", -1), ("--method", "multinomial-nb"), ("train.csv:11", "counts")),
        (plants().assign(kind="fern"), (), ("only one class",)),
        (plants().assign(kind=lambda t: t.length), (), ("distinct values in 90 rows",)),
        (plants().rename(columns={"kind": "sort"}), (), ("no column 'kind'", "'sort'", "--target")),
        (plants()[:0], (), ("no rows",)),
        (plants()[["kind"]], (), ("no column to learn from",)),
        (plants(), ("--drop", "kind"), ("both --target and --drop",)),
        (plants(), ("--label-map", "tree=fern"), ("matches no label",)),
        (plants(), ("--method", "gaussian-nb"), ("'colour'", "mixed-nb")),
        (plants(), ("--method", "lda", "--alpha", 2), ("--alpha doesn't apply to lda",)),
        (plants(), ("--alpha", -1), ("alpha must be",)),
        (plants(), ("--method", "lda", "--shrinkage", "lots"), ("shrinkage must be",)),
        (plants(), ("--features", "elmo"), ("--text",)),
        (plants(), ("--model", "mini"), ("--features elmo",)),
        (plants(), ("--sheet", "one"), ("--sheet doesn't apply",)),
        (plants(), ("--format", "xlsx"), ("not a workbook",)),
        (plants(), ("--format", "parquet"), ("not a Parquet file",)),
    ],
)
def test_mistakes_in_fitting(fit, table, flags, phrases):
    fit(table, *flags, fails=True).assert_error(*phrases)
    assert not Path("saved").exists()


@pytest.mark.parametrize(
    ("content", "phrases"),
    [
        ("length,colour\n1,brown\n", ("no column 'width'",)),
        ("length,width,colour\n1,2,brown\nlong,2,brown\n", ("new.csv:3", "'length'", "'long'")),
        ("length,width,colour\n1,2,brown\n1,2\n", ("new.csv:3", "only 2 of")),
        ("length,width,width,colour\n1,2,3,brown\n", ("several columns called 'width'",)),
        ("", ("is empty",)),
    ],
)
def test_mistakes_in_predicting(fit, command, content, phrases):
    fit(plants())
    Path("new.csv").write_text(content)
    outcome = command("classify", "predict", "saved", "new.csv")
    outcome.assert_error(*phrases)
    assert not outcome.stdout


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(
    "title",
    ["Plants, 1936", "Plants,,,", "Plant survey,,,\nMade by,the parish,,", "Plants of 1936"],
)
def test_a_title_is_skipped_where_no_column_is_named(command, title, header):
    body = TABLE.to_csv(index=False, header=header)
    outcomes = []
    for content in body, f"{title}\n{body}":
        Path("in.csv").write_text(content, "utf-8")
        outcomes.append(command("classify", "fit", "in.csv", "--target", -1, "-o", "m", "--json"))
    assert outcomes[1].status == 0, outcomes[1].stderr
    assert outcomes[1].stdout == outcomes[0].stdout
    assert "skipping what is above" in outcomes[1].stderr


def test_a_classifier_remembers_its_decimal_commas(fit, command):
    table = pd.DataFrame({"x": [f"{n},137" for n in range(1, 61)], "kind": ["a"] * 30 + ["b"] * 30})
    fit(table, "--decimal", ",")
    assert "Accuracy 100.0%" in command("classify", "evaluate", "saved", "train.csv").stdout
    classifier = load_classifier("saved")
    for same in table, table.assign(x=table.x.str.replace(",", ".")):
        assert classifier.predict(same).tolist() == table.kind.tolist()
    Path("one.csv").write_text("x;kind\n1,137;a\n")
    assert "Accuracy 100.0%" in command("classify", "evaluate", "saved", "one.csv").stdout


def test_long_codes_stay_distinct_and_doubtful_spellings_are_named(fit):
    codes = ["90071992547409921", "90071992547409922"]
    table = pd.DataFrame({"code": codes * 10, "kind": ["a", "b"] * 10})
    fit(table)
    for same in table, table.astype({"code": "int64"}):
        assert load_classifier("saved").predict(same).tolist() == table.kind.tolist()
    table = table.assign(
        code=["007", "7", "8", "8.0"] * 5, colour=["grün", "gru\u0308n", "red", "Red"] * 5
    )
    said = fit(table).stderr
    assert "'007' and '7' are one number, and so one category" in said
    assert "'red' and 'Red' are different categories" in said
    assert "3 values" in said


def test_text_among_many_numbers_is_an_error_however_often_it_recurs(fit):
    table = pd.DataFrame({"x": [*range(100, 130), *["none"] * 60], "kind": ["a", "b"] * 45})
    fit(table, fails=True).assert_error("train.csv:32", "'none'", "--categorical")


def test_parquet_with_a_string_that_is_not_utf8(command):
    plants(6).to_parquet("in.parquet", compression=None)
    path = Path("in.parquet")
    path.write_bytes(path.read_bytes().replace(b"moss", b"mo\xffs"))
    outcome = command("classify", "fit", path, "--target", "kind", "-o", "saved")
    outcome.assert_error("in.parquet is truncated or damaged")


def test_a_wrong_target_in_a_fasttext_file_names_the_format(fit):
    Path("in.txt").write_text("__label__a one\n__label__b two\n")
    fit("in.txt", fails=True).assert_error("no column 'kind'", "'label', 'text'", "fastText")
