"""The rows that each kind of table gives: surveys, workbooks, Parquet and the rest."""

import datetime
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from polyseme import DataError, PolysemeWarning, UsageError
from polyseme.data.options import ReadOptions
from polyseme.data.tables import Hints, chunks, open_table
from polyseme.data.tables.typed import ABSENT
from polyseme.errors.warnings import collected_warnings


def read(source, content=None, *, named=(), **options):
    """The columns, the rows, and the warnings as one string."""
    if content is not None:
        Path(source).write_bytes(content.encode())
    hints = Hints(named, keeps_empty_rows=True)
    with collected_warnings() as said, open_table(source, ReadOptions(**options), hints) as table:
        rows = list(table)
    return table.columns, rows, " ".join(said.values())


def cells(rows):
    return [row.cells for row in rows]


def read_chunks(content, name="in.csv", *, decimal=None, **how):
    Path(name).write_text(content, "utf-8")
    with open_table(name, ReadOptions(), Hints(["x"])) as table:
        return list(chunks.read_chunks(table, decimal=decimal, **how))


ANSWERS = [[str(7001 + n), "Yes" if n % 2 else "No", str(n % 4), "ab"[n % 2]] for n in range(12)]
SURVEY = "".join(",".join(row) + "\n" for row in ANSWERS)
HEADER = "Respondent,Garden,Hours,Home\n"


@pytest.mark.parametrize(
    "subheaders",
    [
        ",Response,Open-Ended Response,Response\n",
        "Who are you?,Do you garden?,For how many hours?,Where do you live?\n",
        'Id,Do you?,How long?,Where?\n"{""ImportId"":""_recordId""}",b,c,d\n',
        ",,h,\n",
        "#meta+id,#garden,#duration,#home\n",
    ],
    ids=["surveymonkey", "questions", "qualtrics", "units", "hxl"],
)
@pytest.mark.parametrize("title", ["", "Gardens of the parish\n\n"])
def test_further_header_rows_are_skipped_and_named(subheaders, title):
    columns, rows, said = read("in.csv", title + HEADER + subheaders + SURVEY, named=["Garden"])
    assert (columns[1], cells(rows)) == ("Garden", ANSWERS)
    assert f"in.csv:{2 + title.count(chr(10))}: skipping" in said
    assert "skip_rows=0" in said
    _, rows, _ = read("in.csv", named=["Garden"], skip_rows=0)
    assert len(rows) == len(ANSWERS) + subheaders.count("\n")


@pytest.mark.parametrize("first", ["7000,Maybe,1,c", "x,No,none,a", ",,,", ",Maybe,,", "?,?,?,c"])
def test_an_unusual_first_row_is_data(first):
    _, rows, said = read("in.csv", f"{HEADER}{first}\n{SURVEY}", named=["Garden"])
    assert (cells(rows), said) == ([first.split(","), *ANSWERS], "")


TICKS = [[str(n + 1), *(["Car", ""] if n % 2 else ["", "Bike"]), f"as {n}"] for n in range(12)]
OPINIONS = [["Yes" if n % 2 else "No", f"reason {n}"] for n in range(12)]


@pytest.mark.parametrize(
    ("header", "second", "data"),
    [
        ("Id,Which do you own?,,Why", ",Car,Bike,Open-Ended Response", TICKS),
        ("Id,Which do you own?,,Why", ",Car,Bike,", TICKS),
        ("Id,Rate it,,Why", ",1,2,Open-Ended Response", TICKS),
        ("Q1,Why", "Are you satisfied?,Tell us why", OPINIONS),
    ],
)
def test_a_second_header_over_tick_boxes_or_only_words(header, second, data):
    content = "\n".join([header, second, *map(",".join, data)])
    _, rows, said = read("in.csv", content, named=["Why"])
    assert cells(rows) == data
    assert "in.csv:2: skipping" in said


@pytest.mark.parametrize(
    "data",
    [
        [["0", "Car", "Bike", "both"], *TICKS],
        [["", "Car", "", "no id"], *TICKS],
        [["", "Response", "", ""], *([str(n), "Response", "", ""] for n in range(12))],
        [["Why?", "a", "b", "c"], *[["How?", "d", "b", "f"]] * 12],
    ],
)
def test_a_first_row_of_ticks_or_questions_is_data(data):
    content = "\n".join(["Id,A,B,Why", *map(",".join, data)])
    _, rows, said = read("in.csv", content, named=["Why"])
    assert (cells(rows), said) == (data, "")


def test_a_doubtful_second_header_is_kept_and_named():
    body = "".join(f"{n},text {n}\n" for n in range(9))
    _, rows, said = read("in.csv", f"id,text\nNumber,What was said\n{body}", named=["text"])
    assert len(rows) == 10
    assert "in.csv:2" in said
    assert "skip_rows=1" in said


@pytest.mark.parametrize("named", [["Garden"], []])
@pytest.mark.parametrize(
    ("above", "below", "n_rows"),
    [("", "0,No,0,a\n", 1), ("Title\n\n", "", 2), ("a note\n" * 30, "", 30), ("T\n", "0,,,\n", 2)],
)
def test_skipped_rows_may_be_above_the_header_or_below_it(named, above, below, n_rows):
    content = above + HEADER + below + SURVEY
    columns, rows, _ = read("in.csv", content, named=named, skip_rows=n_rows)
    assert (columns[0], cells(rows)) == ("Respondent", ANSWERS)


def test_skipped_rows_without_a_header():
    assert cells(read("in.csv", SURVEY, header=False, skip_rows=2)[1]) == ANSWERS[2:]
    with pytest.raises(UsageError, match="skip_rows"):
        ReadOptions(skip_rows=-1)


STRAY = [["1", "She left."], ["2", '"I came home.'], ["3", "Nobody."], ["4", 'So I left."']]


def test_stray_quotes_between_tabs_are_text():
    content = "".join("\t".join(row) + "\n" for row in [["id", "text"], *STRAY])
    assert cells(read("in.tsv", content)[1]) == STRAY


@pytest.mark.parametrize("step", [1, -1])
def test_stray_quotes_between_commas_are_named(step):
    rows = [row[::step] for row in [["id", "text"], *STRAY]]
    content = "".join(",".join(row) + "\n" for row in rows)
    with pytest.raises(DataError, match=r"in.csv:3: a quotation mark .* next 2.*quoting=False"):
        read("in.csv", content, named=["text"])
    assert cells(read("in.csv", named=["text"], quoting=False)[1]) == rows[1:]
    assert len(read("in.csv", named=["text"], quoting=True)[1]) == 2


def test_a_letter_in_one_cell_is_no_stray_quotation():
    content = 'id,text\n1,"Dear Ann,\nthanks, and bye"\n2,"Two\nlines"\n'
    assert len(read("in.csv", content, named=["text"])[1]) == 2
    assert "could be rows" in read("in.csv", named=["text"])[2]
    assert not read("in.csv", f'{content}3,"Yes, please"\n', named=["text"])[2]


def test_a_doubled_carriage_return_is_one_line_end():
    _, rows, _ = read("in.csv", "text\r\r\nHello there\r\r\nBye now\r\r\n", named=["text"])
    assert [row[:2] for row in rows] == [(2, ["Hello there"]), (3, ["Bye now"])]


def test_a_row_of_blank_cells_keeps_its_place():
    _, rows, _ = read("in.csv", "a,b,c\n5,7,x\n,,\n\n,\n8,8,y\n", named=["a"])
    assert cells(rows) == [["5", "7", "x"], [""] * 3, [""] * 3, ["8", "8", "y"]]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_point_that_may_group_thousands_is_asked_about(delimiter):
    content = "x,y\n310,a\n1.200,b\n2.345,b\n".replace(",", delimiter)
    with pytest.raises(DataError, match=r"in.csv:3: 1.200 could be 1.2 or 1200.*decimal=','"):
        read_chunks(content)[0].values(0)
    for how in {"decimal": ","}, {"had_commas": [0]}:
        assert read_chunks(content, **how)[0].values(0).numbers.tolist() == [310, 1200, 2345]
    assert read_chunks(content, decimal=".")[0].values(0).numbers.tolist() == [310, 1.2, 2.345]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x;y\n1.200;2,5\n", [1200]),
        ("x;y\n1.200;0.5\n", [1.2]),
        ("x;y\n1.200;a\n1.250.000;b\n", [1200, 1250000]),
        ("x,y\n1.200,a\n310.000,b\n", [1.2, 310]),
        ("x,y\n1.125,a\n3,b\n", [1.125, 3]),
        ('x,y\n"1,23,456",a\n', [123456]),
    ],
)
def test_other_cells_show_the_decimal_mark(content, expected):
    assert read_chunks(content)[0].values(0).numbers.tolist() == expected


def test_the_size_of_chunks_changes_no_number():
    numbers = [*map(str, range(130)), '"2,5"', '"1,250"']
    content = "x,text\n" + "".join(f"{number},{'word ' * 400}\n" for number in numbers)
    for is_slow in False, True:
        found = read_chunks(content, is_slow=is_slow)
        assert (len(found) > 1) == is_slow
        assert [x for chunk in found for x in chunk.values(0).numbers][-2:] == [2.5, 1.25]


def test_na_may_be_a_category():
    (chunk,) = read_chunks("x,y\nNA,a\n,b\nEU,c\n")
    assert chunk.values(0).texts.tolist() == [None, None, "EU"]
    assert chunk.values(0, missing=[""]).texts.tolist() == ["NA", None, "EU"]


def test_percentages_on_another_scale_are_named():
    def check(column, had_them):
        (chunk,) = read_chunks("x\n" + column.replace(" ", "\n"))
        chunk.check_percentages(0, chunk.values(0), had_them)

    check("20% 0.2 0", None)
    check("20 15", False)
    for column, had_them in ("20% 20", None), ("0.5 20", True):
        with pytest.raises(DataError, match=r"in.csv:3: 20 has no % sign"):
            check(column, had_them)
    with pytest.warns(PolysemeWarning, match=r"in.csv:2: 20% is read as 0.2"):
        check("20%", False)


def write_book(*rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for area in merged:
        book.active.merge_cells(area)
    book.save("in.xlsx")


def test_merged_cells_hold_their_value_in_every_row():
    write_book(
        [],
        [None, "Fruit of the year"],
        [None, "width", "height", "colour"],
        [None, 5.8, 7, "yellow"],
        [None, None, None, "green"],
        [None, 6, None, "red"],
        merged=["B2:D2", "B4:B5", "C4:C5", "B6:C6"],
    )
    columns, rows, _ = read("in.xlsx")
    assert columns == ["width", "height", "colour"]
    assert cells(rows) == [["5.8", "7", "yellow"], ["5.8", "7", "green"], ["6", "6", "red"]]


def test_errors_and_uncalculated_formulas_are_counted_by_column():
    write_book(["width", "height"], [5.8, 7], ["#DIV/0!", 2], ["#DIV/0!", "#REF!"], ["=2*3", "=1"])
    with (
        pytest.warns(PolysemeWarning) as said,
        open_table("in.xlsx", ReadOptions(), Hints(["width"], keeps_empty_rows=True)) as table,
    ):
        rows = list(table)
    assert cells(rows) == [["5.8", "7"], ["", "2"], ["", ""], ["", ""]]
    assert rows[2].values == ["#DIV/0!", "#REF!"]
    width, height = (str(warning.message) for warning in said)
    assert "in.xlsx:3: column 'width' has 3 cells with no value (2 #DIV/0!, 1 uncalc" in width
    assert "in.xlsx:4: column 'height' has 2 cells with no value (1 #REF!, 1 uncalc" in height


def test_the_zero_that_stands_for_an_uncalculated_formula_is_no_value():
    """XlsxWriter stores it, and asks the spreadsheet to calculate the workbook, as this does."""
    book = openpyxl.Workbook()
    book.active.sheet_state, book.active["A1"] = "hidden", "notes"
    book.active = sheet = book.create_sheet("data")
    for cell in "x", 0, "=2*3", "=2*4":
        sheet.append([cell])
    book.save("blank.xlsx")
    values = iter([b"<v>0</v>", b"<v>8</v>"])
    with zipfile.ZipFile("blank.xlsx") as blank, zipfile.ZipFile("in.xlsx", "w") as filled:
        for part in blank.namelist():
            xml = re.sub(rb"<v ?/>|<v></v>", lambda _: next(values), blank.read(part))
            filled.writestr(part, xml)
    _, rows, said = read("in.xlsx", named=["x"])
    assert cells(rows) == [["0"], [""], ["8"]]
    assert "1 uncalculated formula" in said


TYPED = {"n": [7, 8], "ok": [True, False], "x": [0.5, None], "name": ["007", "true"]}


@pytest.mark.parametrize("name", ["in.jsonl", "in.parquet", "in.xlsx", None])
def test_typed_cells_are_kept_as_they_came(name):
    frame = pd.DataFrame(TYPED)
    frame.to_json("in.jsonl", orient="records", lines=True)
    frame.to_parquet("in.parquet")
    frame.to_excel("in.xlsx", index=False)
    with open_table(name or frame, ReadOptions(), Hints(["n"])) as table:
        (chunk,) = chunks.read_chunks(table, decimal=None, keeps_values=True)
    assert json.dumps(chunk.given) == '[[7, true, 0.5, "007"], [8, false, null, "true"]]'
    assert chunk.columns == [("7", "8"), ("True", "False"), ("0.5", ""), ("007", "true")]
    assert chunk.select([1]).given == chunk.given[1:]


def test_a_frames_own_kinds_of_values():
    frame = pd.DataFrame(
        {
            "x": np.array([0.1, np.nan], "f4"),
            "n": pd.array([1, None], "Int64"),
            "day": [datetime.datetime(2020, 1, 2), None],
            "tokens": [np.array(["a", "b"], object), None],
        }
    )
    assert cells(read(frame)[1]) == [["0.1", "1", "2020-01-02", "a b"], [""] * 4]
    with pytest.raises(UsageError, match="`sheet` applies to files"):
        read(frame, sheet="one")


def test_a_field_that_first_occurs_late_is_a_column():
    columns, rows, _ = read("in.jsonl", '{"a": 1}\n' * 2500 + '{"a": 2, "b": 3}\n')
    assert (columns, rows[-1].values) == (["a", "b"], [2, 3])
    assert rows[0].values[1] is ABSENT


def test_parquet_has_no_index_column_and_its_bytes_are_text():
    part = pd.DataFrame({"text": ["café".encode(), b"tea"]})
    pd.concat([part, part]).to_parquet("in.parquet")
    columns, rows, _ = read("in.parquet")
    assert (columns, cells(rows)) == (["text"], [["café"], ["tea"]] * 2)


def test_a_folder_of_parquet_parts_is_one_table():
    Path("parts").mkdir()
    Path("parts/_SUCCESS").touch()
    for number in range(12):
        later = {"late": ["x"]} if number == 11 else {}
        pq.write_table(pa.table({**later, "n": [number]}), f"parts/part.{number}.parquet")
    columns, rows, said = read("parts")
    assert (columns, said) == (["n", "late"], "")
    assert cells(rows) == [[str(number), "x" * (number == 11)] for number in range(12)]


def test_a_partitions_folder_gives_its_column():
    frame = pd.DataFrame({"n": [1, 2], "kind": ["a b", "c/d"]})
    frame.to_parquet("set.parquet", partition_cols=["kind"])
    columns, rows, _ = read("set.parquet")
    assert (columns, cells(rows)) == (["n", "kind"], [["1", "a b"], ["2", "c/d"]])


def test_fasttext_labels():
    content = "__label__good fine, truly\n\nawful\t__label__bad\n__label__b __label__a both\nnew\n"
    columns, rows, said = read("in.txt", content)
    assert columns == ["label", "text"]
    assert cells(rows) == [["good", "fine, truly"], ["bad", "awful"], ["a b", "both"], ["", "new"]]
    assert "in.txt:4: this line has several labels" in said


def test_fasta_is_a_table_of_ids_and_sequences():
    columns, rows, _ = read("in.fasta", ">p1 first\nMKV\nLA\n>p2\nAG\n")
    assert (columns, cells(rows)) == (["id", "sequence"], [["p1", "MKVLA"], ["p2", "AG"]])


def test_two_header_rows_are_found_where_no_column_is_named():
    data = "".join(f"{7000 + n},{'Yes' if n % 3 else 'No'}\n" for n in range(12))
    columns, rows, _ = read("in.csv", f"Respondent,Do you garden?\n,Response\n{data}")
    assert (columns, len(rows)) == (["Respondent", "Do you garden?"], 12)


def test_the_sheet_with_the_named_column_is_read():
    book = openpyxl.Workbook()
    book.active["A1"] = "Exported on Monday"
    for row in ["id", "Message"], [1, "Hello"]:
        (book["data"] if "data" in book else book.create_sheet("data")).append(row)
    book.save("in.xlsx")
    _, rows, said = read("in.xlsx", named=["message"])
    assert cells(rows) == [["1", "Hello"]]
    assert "the sheet 'data'" in said


def test_a_blank_line_in_a_table_without_a_header_is_no_repeat_of_one():
    _, rows, said = read("in.csv", "1,a\n\n2,b\n\n", header=False)
    assert (cells(rows), said) == ([["1", "a"], ["2", "b"]], "")
