import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.labelled import BANKS

import polyseme
from polyseme.analysis import similar

TEXTS = [*BANKS[0], "", *BANKS[1], BANKS[0][0]]
QUERY = "They camped by a river."


@pytest.fixture
def search(command, tiny):
    pd.DataFrame({"key": [f"k{n}" for n in range(len(TEXTS))], "body": TEXTS}).to_csv(
        "in.csv", index=False
    )

    def run(*arguments):
        return command("similar", *arguments, "--column", "body", "-m", tiny)

    return run


@pytest.fixture
def store(command, tiny, search):
    def run(name, *flags):
        outcome = command("embed", "in.csv", "--column", "body", "-m", tiny, "-o", name, *flags)
        assert outcome.status == 0, outcome.stderr

    return run


def matches(outcome):
    assert outcome.status == 0, outcome.stderr
    return json.loads(outcome.stdout)["matches"]


def cosines(elmo, **options):
    query, *vectors = elmo.encode([QUERY, *filter(None, TEXTS)], **options).astype(float)
    return np.sort(vectors @ query / np.linalg.norm(vectors, axis=1) / np.linalg.norm(query))[::-1]


def test_matches_are_the_best_cosines_in_any_size_of_block(elmo, monkeypatch):
    whole = similar(QUERY, TEXTS, model=elmo, top=100).matches
    np.testing.assert_allclose(whole.score, cosines(elmo), atol=2e-6)  # and the empty text is none
    assert [TEXTS[int(row)] for row in whole.id] == whole.text.tolist()
    monkeypatch.setattr("polyseme.analysis.similarity._BLOCK_ROWS", 4)
    assert similar(QUERY, TEXTS, model=elmo, top=6).matches.id.tolist() == whole.id[:6].tolist()


def test_equal_texts_keep_their_order_and_their_ids(search):
    found = matches(search(TEXTS[0], "in.csv", "--id", "key", "--top", 2, "--json"))
    assert [(one["id"], one["line"]) for one in found] == [("k0", 2), ("k25", 27)]
    assert f"1.000  2     0   {TEXTS[0]}" in search(TEXTS[0], "in.csv").stdout


@pytest.mark.parametrize(
    ("name", "content"), [("q.txt", "{}\n\n{}\n"), ("q.csv", "n,body\n1,{}\n2,{}\n")]
)
def test_each_query_gets_its_own_matches(search, name, content):
    Path(name).write_text(content.format(TEXTS[3], TEXTS[20]))
    found = matches(search("--queries", name, "in.csv", "--top", 2, "--json"))
    assert [one["rank"] for one in found] == [1, 2, 1, 2]
    assert [one["text"] for one in found[::2]] == [TEXTS[3], TEXTS[20]]
    assert search("--queries", name, "in.csv").stdout.count("Nearest to: ") == 2


def test_a_data_frame_and_several_files_can_be_searched(elmo):
    table = pd.DataFrame({"id": [7, 8], "Message": ["No.", QUERY]})
    assert similar(QUERY, table, column="Message", model=elmo).matches.id.tolist() == ["8", "7"]
    Path("a.txt").write_text("No.\n")
    Path("b.txt").write_text(f"{QUERY}\n")
    found = similar(QUERY, ["a.txt", "b.txt"], model=elmo).matches
    assert (found.file.tolist(), found.line.tolist()) == (["b.txt", "a.txt"], [1, 1])


@pytest.mark.parametrize("name", ["v.npy", "v.h5", "v.parquet", "v.jsonl"])
def test_stored_vectors_are_searched_with_their_own_layers(search, store, elmo, name):
    store(name, "--pool", "max", "--layers", "0,2")
    found = matches(search(QUERY, "in.csv", "--vectors", name, "--json"))
    expected = cosines(elmo, pool="max", layers=[0, 2])[:10]
    np.testing.assert_allclose([one["score"] for one in found], expected, atol=2e-6)


def test_stored_vectors_name_their_model(command, tiny):
    Path("in.txt").write_text("A cat sat.\nRates rose.\n")
    command("embed", "in.txt", "--pool", "mean", "-m", "mini", "--pretokenized", "-o", "v.npy")
    assert similar("A cat sat.", "in.txt", vectors="v.npy").matches.score[0] == pytest.approx(1)
    outcome = command("similar", "A cat.", "in.txt", "--vectors", "v.npy", "-m", tiny)
    outcome.assert_error("v.npy was made by another biLM, mini", "--model")


@pytest.mark.parametrize("most_hashed", [100, 5])
def test_vectors_of_other_texts_are_refused(search, store, monkeypatch, most_hashed):
    monkeypatch.setattr("polyseme.analysis.stored_vectors._MOST_HASHED", most_hashed)
    store("v.npy", "--pool", "mean")
    arguments = QUERY, "in.csv", "--vectors", "v.npy"
    assert search(*arguments).status == 0
    search(*arguments, "--pretokenized").assert_error("another --tokenizer (words)")
    table = pd.read_csv("in.csv")
    table[::-1].to_csv("in.csv", index=False)
    search(*arguments).assert_error("other texts than in.csv", "another order")
    table[1:].to_csv("in.csv", index=False)
    search(*arguments).assert_error("26 vectors", "25 texts")


@pytest.mark.parametrize("spanning", ["One line.", "Two\nlines."])
def test_a_large_corpus_gives_the_same_matches_unparsed(search, store, monkeypatch, spanning):
    table = pd.DataFrame({"id": range(100, 127), "body": [*TEXTS[:4], spanning, *TEXTS[4:]]})
    table.to_csv("in.csv", index=False)
    store("v.npy", "--pool", "mean")
    expected = matches(search(TEXTS[20], "in.csv", "--top", 3, "--json"))
    monkeypatch.setattr("polyseme.analysis.stored_vectors._MOST_HASHED", 5)
    monkeypatch.setattr("polyseme.analysis.stored_vectors.SAMPLE_ROWS", 3)
    found = matches(search(TEXTS[20], "in.csv", "--top", 3, "--vectors", "v.npy", "--json"))
    assert found == expected


def test_vectors_with_no_record_get_a_warning_and_a_check_of_their_shape(elmo):
    np.save("v.npy", vectors := elmo.encode(TEXTS))
    with pytest.warns(polyseme.PolysemeWarning, match="doesn't say which model"):
        found = similar(TEXTS[5], TEXTS, model=elmo, vectors="v.npy")
    assert found.matches.id[0] == "5"
    for wrong, phrase in (vectors[:, 1:], "the model gives"), (vectors * np.nan, "NaN"):
        np.save("v.npy", wrong)
        with (
            pytest.warns(polyseme.PolysemeWarning),
            pytest.raises(polyseme.DataError, match=phrase),
        ):
            similar(QUERY, TEXTS, model=elmo, vectors="v.npy")


def test_mistakes(search, store):
    search("in.csv").assert_error("Give a text and a file")
    search(" ", "in.csv").assert_error("Query 1 is empty")
    search(QUERY, "in.csv", "--top", 0).assert_error("--top")
    store("v.h5")
    search(QUERY, "in.csv", "--vectors", "v.h5").assert_error("each token", "--pool mean")
    Path("in.csv").write_text("key,body\n1,\n")
    search(QUERY, "in.csv").assert_error("in.csv has no texts")
