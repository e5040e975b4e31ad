import gzip
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import shared
from support.labelled import BANKS, as_columns, as_conllu, bank_senses, tagged, write_senses

import polyseme
from polyseme import DataError
from polyseme.analysis import probe_senses, probe_tags
from polyseme.data.annotations.tagged import TaggedFile
from polyseme.data.options import ReadOptions

TRAIN, TEST = tagged(60), tagged(20, seed=1)


@pytest.fixture(scope="module")
def mini():
    return polyseme.load("mini")


@pytest.fixture
def files():
    for name, sentences in ("train.conllu", TRAIN), ("test.conllu", TEST):
        Path(name).write_text(as_conllu(sentences))
    return "train.conllu", "test.conllu"


@pytest.mark.parametrize("method", ["logistic", "lda"])
def test_only_the_layers_with_context_tell_nouns_from_verbs(command, files, method):
    found = json.loads(
        command("probe", "tags", *files, "--method", method, "-m", "mini", "--json").stdout
    )
    assert found["layers"][1:] == found["ambiguous"][1:] == [1, 1]
    assert found["ambiguous"][0] < 0.7
    assert (found["n_train"], found["n_test"], found["n_ambiguous"]) == (360, 120, 40)
    assert found["unseen"] == [None] * 3


def test_the_baseline_worked_by_hand(elmo):
    Path("train").write_text("a X\na X\na Y\n\nb Y\nc Y\n")
    Path("test").write_text("a X\na Y\nb Y\n\nd Y\ne X\ne X\n")
    found = probe_tags("train", "test", model=elmo)
    assert vars(found.baseline) == {"all": 3 / 6, "unseen": 1 / 3, "ambiguous": 1 / 2}
    assert "Most frequent tag  50.0    33.3       50.0" in str(found)
    assert "<td>Most frequent tag</td><td>50.0</td>" in found._repr_html_()


def test_random_weights_are_another_model_of_the_same_shape(mini, files):
    sentence = [["They", "play"]]
    (trained,), (first,), (again,), (other,) = (
        model.embed(sentence) for model in (mini, *(mini.untrained(seed=n) for n in (0, 0, 1)))
    )
    assert first.shape == trained.shape
    np.testing.assert_array_equal(first, again)
    assert min(np.abs(first - trained).mean(), np.abs(first - other).mean()) > 0.01
    found = probe_tags(*files, model=mini, random_weights=True)
    assert found.scores == probe_tags(*files, model=mini).scores
    assert [score.all for score in found.random_weights] == probe_tags(
        *files, model=mini.untrained()
    ).layers


def test_a_sample_comes_from_all_of_the_file_and_is_named(elmo):
    Path("train").write_text("a X\n\n" * 500 + "b Y\n\n" * 500)
    Path("test").write_text("a X\n\nb Y\n")
    found = probe_tags("train", "test", model=elmo, max_tokens=100)
    assert found.layers == [1, 1, 1]
    assert "from a sample of 100 of 1,000 tokens" in str(found)


def test_small_batches_give_the_result_of_one(elmo, files, monkeypatch):
    whole = probe_tags(*files, model=elmo, method="lda").scores
    monkeypatch.setattr("polyseme.analysis.probes.tags._BATCH_BYTES", 50_000)
    assert probe_tags(*files, model=elmo, method="lda").scores == whole


ODD = [[("#", "SYM"), ("#tag", "X"), ("8\u00a01/2", "NUM")], [("1", "NUM")], *TEST[:2]]
LAYOUTS = {
    "conllu": ("# text = x\n1-2\tab\t_\t_\t_\t_\t_\t_\t_\t_\n" + as_conllu(ODD), {}),
    "2003": ("-DOCSTART- -X- -X- O\n\n" + as_columns(ODD, "{word} {tag} I-NP O"), {}),
    "last": (as_columns(ODD, "{word} _ _ {tag}"), {"target": -1}),
    "wnut": (as_columns(ODD, "{word}\t{tag}", end="\t\n"), {}),
    "padded": (as_columns(ODD, "  {word:12}{tag}  ", end="  \n\n"), {}),
    "2012": (
        "#begin document (a); part 0\n"
        + as_columns(ODD, "a\t0\t{at}\t{word}\t{tag}\t")
        + "#end document\n",
        {},
    ),
    "remarks": (as_columns(ODD, end="\n# sent_id = 7\n"), {}),
    "lemmas": (as_columns(ODD, "{at}7\t{word}\t{word}\t_\t{tag}"), {}),
    "tag first": (as_columns(ODD, "{tag} {word}"), {"target": 0, "text": 1}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.filterwarnings("ignore:Reading in as")
def test_every_layout_gives_the_same_sentences(layout, encoding):
    text, options = LAYOUTS[layout]
    Path("in").write_bytes(gzip.compress(text.replace("\n", "\r\n").encode(encoding)))
    found = TaggedFile("in", ReadOptions.of(options))
    assert [list(zip(words, tags, strict=True)) for words, tags, _ in found] == ODD


@pytest.mark.parametrize(
    ("text", "flags", "phrases"),
    [
        ("a X\nb\nc Y\n", [], ["bad:2", "1 column where"]),
        ("a X\nb Y\n\nc\n", [], ["bad:4", "1 column where"]),
        ("a\nb\n", [], ["bad:1", "a word and a tag"]),
        ("a X O\nb Y O\n\nX O\nY O\n", [], ["bad:4", "2 columns"]),
        (as_conllu(TEST).replace("DET", "", 1), [], ["bad:4", "UPOS is empty"]),
        ("a X\nb Y\n", ["--warm-up", "warm", "--report", "warm"], ["would replace an input"]),
        ("a X O\nb Y O\n\nNew York Y O\nc X O\n", [], ["bad:4", "4 columns"]),
        ("a X O\nb Y O\n\nc O\n", ["--target", -1], ["bad:4", "2 columns"]),
        ("a\tX\n\tY\nb\tY\n", [], ["bad:2"]),
        ("a\nb\n", ["--target", -1], ["bad:1", "different columns"]),
        ("a X\n", ["--target", 5], ["bad:1", "column 5"]),
        ("a X\n", ["--target", "upos"], ["no names", "index"]),
        (as_conllu(TEST).replace("\tDET", "", 1), [], ["bad:4", "nine more columns"]),
        ("\n", [], ["bad has no sentences"]),
        ("a X\nb X\n", [], ["only the tag 'X'", "--target"]),
        ("".join(f"a {n}x\n" for n in range(1001)), [], ["too many", "--target"]),
        ("a X\nb Y\n", ["--report", "notes.txt"], ["End the name in .html"]),
        ("a X\nb Y\n", ["--method", "svm"], ["logistic, lda"]),
        ("a X\nb Y\n", ["--report", "bad"], ["would replace an input"]),
    ],
    ids=range(19),
)
def test_a_mistake_is_named(command, tiny, text, flags, phrases):
    Path("bad").write_text(text)
    command("probe", "tags", "bad", "bad", "--model", tiny, *flags).assert_error(*phrases)


def test_tags_that_training_lacks_count_as_wrong(command, tiny):
    Path("train").write_text("a X\n\nb Y\n")
    Path("test").write_text("a X\n\nb Z\n")
    outcome = command("probe", "tags", "train", "test", "--model", tiny, "--json")
    assert json.loads(outcome.stdout)["layers"] == [0.5] * 3
    assert "'Z'" in outcome.stderr
    Path("test").write_text("b Z\n")
    command("probe", "tags", "train", "test", "-m", tiny).assert_error("never saw", "same columns")


@pytest.fixture
def senses():
    """WordNet's first bank is the river's, and training's commonest is money's."""
    Path("index.sense").write_text(
        "bank%1:14:00:: 1 2 20\nbank%1:17:01:: 2 1 25\nbank%2:40:00:: 3 1 0\n"
        "ice_cream%1:13:00:: 4 1 1\n"
    )
    texts = {
        "one.d000": [(text, "bank", "bank%1:17:01::") for text in BANKS[0][9:]],
        "two.d000": [
            (BANKS[1][-1], "bank", "other bank%1:14:00::"),
            ("We ate ice cream.", "ice cream", "ice_cream%1:13:00::"),
        ],
    }
    return write_senses("train", {"d000": bank_senses()}), write_senses("test", texts)


def test_the_nearest_sense_is_right_where_there_is_context(command, senses):
    outcome = command(
        "probe", "senses", *senses, "--sense-index", "index.sense", "-m", "mini", "--json"
    )
    found = json.loads(outcome.stdout)
    assert found["layers"][1:] == [1, 1]
    assert found["layers"][0] < 1
    assert (found["first_sense"], found["most_frequent_sense"]) == (4 / 5, 2 / 5)
    assert {name: part["first_sense"] for name, part in found["sets"].items()} == {
        "one": 1,
        "two": 1 / 2,
    }


def test_without_the_index_an_unseen_lemma_costs_recall_alone(mini, senses):
    with pytest.warns(polyseme.PolysemeWarning, match="`sense_index`"):
        found = probe_senses(*senses, model=mini)
    assert found.layers[2] == pytest.approx(2 * 0.8 / 1.8)
    assert found.first_sense == {}
    assert "<th>two</th>" in found._repr_html_()


def test_compressed_sense_files_are_found_beside_each_other(elmo, senses):
    expected = probe_senses(*senses, model=elmo, sense_index="index.sense").summary()
    for path in map(Path, ("train.data.xml", "train.gold.key.txt", "test.gold.key.txt")):
        Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    found = probe_senses("train.data.xml.gz", senses[1], model=elmo, sense_index="index.sense")
    assert found.summary() == expected
    Path("test.gold.key.txt.gz").unlink()
    with pytest.raises(DataError, match=r"belong in test\.gold\.key\.txt"):
        probe_senses("train.data.xml.gz", senses[1], model=elmo)


@pytest.mark.parametrize(
    ("name", "old", "new", "phrases"),
    [
        ("test.data.xml", "camped</wf>", "camped", ["test.data.xml:15", "isn't XML"]),
        ("test.data.xml", "camped", "R&D", ["test.data.xml:6", "isn't XML"]),
        ("test.data.xml", ' pos="NOUN"', "", ["test.data.xml:10", "no pos"]),
        ("test.data.xml", "</corpus>", "", ["test.data.xml:", "isn't XML"]),
        ("test.gold.key.txt", "s0 ", "s7 ", ["test.data.xml:10", "one.d000.s0", "gold.key"]),
        ("test.data.xml", "s1", "s0", ["test.data.xml:22", "earlier instance"]),
        ("test.gold.key.txt", "s1 ", "s1", ["test.gold.key.txt:2"]),
        ("index.sense", " 2 1 25", "", ["index.sense:2"]),
    ],
)
def test_a_malformed_line_of_senses_is_named(command, tiny, senses, name, old, new, phrases):
    Path(name).write_text(Path(name).read_text().replace(old, new, 1))
    flags = "--sense-index", "index.sense", "--model", tiny
    command("probe", "senses", *senses, *flags).assert_error(*phrases)


@pytest.mark.slow
def test_the_analyses_need_no_pytorch(tiny, files, senses):
    script = f"""
import sys
from polyseme.analysis import collect_uses
collect_uses(["a"], ["a b"], model={str(tiny)!r})
assert not {{"sklearn", "scipy", "pandas", "plotly"}} & set(sys.modules)
from polyseme.analysis import *
probe_tags(*{files}, model={str(tiny)!r}, random_weights=True).save_report("tags.html")
probe_senses(*{senses}, model={str(tiny)!r}).save_report("senses.html")
explore("bank", {BANKS[0]}, model={str(tiny)!r}).save_report("bank.html")
assert "torch" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len(list(Path().glob("*.html"))) == 3


@pytest.mark.slow
def test_mini_on_ewt(mini):
    files = [
        shared(f"data/ud_english_ewt/en_ewt-ud-{name}.conllu.gz") for name in ("train", "test")
    ]
    found = probe_tags(*files, model=mini)
    assert max(found.layers) >= 0.93
    assert round(found.baseline.all, 3) == 0.862


@pytest.mark.slow
def test_mini_on_the_five_sense_sets(mini):
    files = (shared(f"data/wsd/{name}/{name}.data.xml.gz") for name in ("semcor", "ALL"))
    found = probe_senses(*files, model=mini, sense_index=shared("data/wsd/wordnet/index.sense.gz"))
    assert [round(100 * score, 1) for score in found.first_sense.values()] == [
        *(66.8, 66.2, 55.2, 63.0, 67.8, 65.2, 65.9)  # as published
    ]
    assert max(found.layers) >= 0.625
