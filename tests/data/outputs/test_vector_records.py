"""The record in each output of `embed`, and the checks that it allows."""

from pathlib import Path

import numpy as np
import pytest
from support.foreign import fingerprint_of

import polyseme
from polyseme.data.outputs.reading import read_record
from polyseme.data.vectors import VectorFile

TEXTS = ["A cat sat.", "", "Café au lait", "A cat sat.", "Dogs bark"]
TABLE = "text,kind\n" + "".join(f"{text},x\n" for text in TEXTS)


@pytest.fixture
def vectors(embed):
    def make(*flags, name="in.csv", content=TABLE, output="v.npy"):
        pool = () if "--pool" in flags else ("--pool", "mean")
        outcome = embed(name, content, *pool, *flags, "-o", output)
        assert outcome.status == 0, outcome.stderr
        return VectorFile(output)

    return make


def check_order(file, **columns):
    order, cells = file.row_order("t.csv", list(columns)), list(columns.values())
    for rows in slice(2), slice(2, None):
        order.add(lambda at, rows=rows: cells[at][rows])
    order.check()


@pytest.mark.parametrize("suffix", [".h5", ".jsonl", ".npz", ".npy", ".parquet", ".shards"])
def test_every_output_records_its_model_and_its_rows(vectors, tiny, suffix):
    file = vectors("--layers", "0,2", output=f"v{suffix}")
    assert file.settings == {
        "model": "tiny",
        "fingerprint": fingerprint_of(tiny),
        "layers": [0, 2],
        "pool": "mean",
        "tokenizer": "words",
        "warm_up": None,
    }
    check_order(file, text=TEXTS)
    with pytest.raises(polyseme.DataError, match="in another order"):
        check_order(file, text=sorted(TEXTS))


def test_a_pipe_and_the_uses_of_words_have_the_record_too(embed, tiny):
    Path("piped.jsonl").write_text(embed("in.txt", "a b\nc").stdout)
    Path("words.txt").write_text("a")
    for _ in range(2):  # the second replaces the first
        assert embed("in.txt", "a b", "--targets", "words.txt", "-o", "uses.npz").status == 0
    for name in "piped.jsonl", "uses.npz":
        settings = read_record(name).settings
        assert (settings["fingerprint"], settings["layers"]) == (fingerprint_of(tiny), "all")


def test_other_settings_are_refused(vectors, seeded, tiny_copy):
    trained = vectors("--layers", "concat").settings
    vectors("--layers", "all", "--model", tiny_copy, "--precision", "int8").check_settings(trained)
    for flags, phrase in [
        (["--layers", "top"], "`layers` top, and the vectors in training with concat"),
        (["--layers", "concat", "--pool", "max"], "`pool` max"),
        (["--layers", "concat", "--tokenizer", "chars"], "`tokenizer` chars"),
        (["--layers", "concat", "--warm-up", "auto"], "`warm_up` auto"),
        (["--layers", "concat", "--model", seeded("tanh")], "biLM tanh .* by tiny"),
    ]:
        with pytest.raises(polyseme.DataError, match=phrase):
            vectors(*flags).check_settings(trained)


def test_vectors_from_elsewhere_are_taken_with_a_warning(vectors):
    trained = vectors().settings
    np.save("mine.npy", np.load("v.npy"))
    with pytest.warns(polyseme.PolysemeWarning, match="doesn't say which model"):
        VectorFile("mine.npy").check_settings(trained)


def test_the_texts_are_found_in_any_column_and_in_any_case(vectors):
    file = vectors(name="in.txt", content="\n".join(TEXTS))
    check_order(file, kind=["x"] * 5, message=[f" {text.upper()}" for text in TEXTS])
    with pytest.raises(polyseme.DataError, match="in another order"):
        check_order(file, kind=["x"] * 5, message=TEXTS[::-1])
    with pytest.warns(polyseme.PolysemeWarning, match="unchecked"):
        check_order(file, kind=["x"] * 5)


def test_another_table_of_the_same_length_is_refused(vectors):
    with pytest.raises(polyseme.DataError, match="made from other texts"):
        check_order(vectors(), text=[*TEXTS[:4], "Cows moo"])
