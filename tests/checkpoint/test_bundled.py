"""The bundled models: that they are there, and what they have learnt."""

import hashlib
import json
import lzma
import re
import runpy
import subprocess
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from support import BACK_ENDS, ISAS, LEAST_COSINE, mean_cosines, posix_only, shared
from support.senses import SENSES

import polyseme
from polyseme.checkpoint import open_checkpoint
from polyseme.checkpoint.catalogue import CATALOGUE
from polyseme.checkpoint.fingerprint import fingerprint
from polyseme.defaults import DEFAULT_MODEL
from polyseme.nn import Elmo

TEXTS = [text for senses in SENSES.values() for texts in senses for text in texts]
LOWER_PRECISIONS = [pair for pair in BACK_ENDS if pair[1] != "float32" and pair[0] in ISAS]


@pytest.fixture(scope="module", params=["base", "mini"])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def elmo(name):
    return polyseme.load(name)


@pytest.fixture(scope="module")
def base():
    return polyseme.load("base")


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def test_bundled_weights_never_change(name):
    content = CATALOGUE[name].bundled.read_bytes()
    assert f"sha256:{hashlib.sha256(content).hexdigest()}" == CATALOGUE[name].weights_checksum
    assert CATALOGUE[name].megabytes == pytest.approx(len(content) / 1e6, abs=1)
    with open_checkpoint(name) as checkpoint:
        assert fingerprint(checkpoint) == CATALOGUE[name].fingerprint


def test_the_default_is_the_same_everywhere(command):
    named = polyseme.load(DEFAULT_MODEL)
    expected = named.encode(TEXTS[:1])[0]
    np.testing.assert_array_equal(polyseme.load().encode(TEXTS[:1])[0], expected)
    module = Elmo()
    mixed = module(module.prepare(TEXTS[:1])).mixes[0][0].mean(dim=0)
    assert mixed.tolist() == pytest.approx(named.encode(TEXTS[:1], layers="average")[0], abs=1e-5)

    Path("in.txt").write_text(TEXTS[0])
    assert command("embed", "in.txt", "--pool", "mean").records[0]["vectors"] == pytest.approx(
        expected
    )
    found = json.loads(command("perplexity", "in.txt", "--json").stdout)
    assert found["perplexity"] == pytest.approx(named.perplexity(TEXTS[:1]).perplexity)
    assert "capital" in command("suggest", "Paris is the ___ of France .").stdout
    assert json.loads(command("info", "--json").stdout)["model"] == DEFAULT_MODEL


@posix_only
def test_the_default_loads_with_no_network_and_writes_nothing(monkeypatch, tmp_path):
    (home := tmp_path / "home").mkdir(mode=0o555)
    monkeypatch.setenv("HOME", str(home))
    for name in ("POLYSEME_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    script = """
import sys
network = ("socket.connect", "socket.getaddrinfo")
sys.addaudithook(lambda event, _: event in network and sys.exit(event))
import polyseme
print(polyseme.load().embed(["It works."])[0].shape[:2])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("(3, 3)\n", "")
    assert not list(home.iterdir())  # for root, whom the mode doesn't stop


@pytest.mark.parametrize("word", SENSES)
def test_uses_in_one_sense_are_closer_than_uses_in_two(elmo, word):
    sentences = [
        [token.text for token in elmo.tokenize(t)] for texts in SENSES[word] for t in texts
    ]
    embedded = zip(sentences, elmo.embed(sentences), strict=True)
    uses = unit(np.stack([layers[:, words.index(word)] for words, layers in embedded], axis=1))
    spelling, *contextual = uses @ uses.swapaxes(1, 2)
    np.testing.assert_allclose(spelling, 1, atol=1e-5)
    sense = np.repeat([0, 1], 3)
    is_same = sense[:, None] == sense
    for cosines in contextual:
        assert cosines[is_same & ~np.eye(6, dtype=bool)].mean() > cosines[~is_same].mean()


KINDS = {
    "adverb": "slowly quickly carefully gently rarely",
    "past": "walked painted opened carried destroyed",
    "gerund": "walking painting opening carrying destroying",
    "year": "1848 1914 1969 1987 2005",
    "decimal": "3.5 12.7 0.25 48.1 6.02",
    "town": "Nashville Pittsburgh Springfield Birmingham Charleston",
    "profession": "biologist chemist economist physicist journalist",
    "institution": "government parliament administration ministry committee",
    "praise": "beautiful wonderful lovely elegant delightful",
}


@pytest.mark.parametrize(
    ("word", "kind"),
    [
        ("glorpishly", "adverb"),
        ("snarfled", "past"),
        ("snarfling", "gerund"),
        ("1073", "year"),
        ("73.91", "decimal"),
        ("Zorbleville", "town"),
        ("xenobotanist", "profession"),
        ("goverment", "institution"),
        ("beautifull", "praise"),
        ("quikly", "adverb"),
    ],
)
def test_a_misspelt_or_unseen_word_lands_near_its_kind(elmo, word, kind):
    (vector,), *kinds = map(unit, elmo.embed([[word], *map(str.split, KINDS.values())], layers=0))
    # By the nearest centroid: a mean of cosines would favour whichever kind is least spread out.
    centroids = unit(np.stack([members.mean(axis=0) for members in kinds]))
    assert list(KINDS)[np.argmax(centroids @ vector)] == kind


def test_the_layers_scales_are_within_a_factor_of_three(elmo):
    scales = np.sqrt(np.square(np.concatenate(elmo.embed(TEXTS), axis=1)).mean(axis=(1, 2)))
    assert scales.max() < 3 * scales.min()


@pytest.mark.parametrize(("isa", "precision"), LOWER_PRECISIONS)
def test_lower_precisions_stay_close(name, elmo, monkeypatch, isa, precision):
    monkeypatch.setenv("POLYSEME_ISA", isa)
    found = polyseme.load(name, precision=precision).embed(TEXTS)
    assert mean_cosines(found, elmo.embed(TEXTS)).min() >= LEAST_COSINE[precision]


def test_it_needs_no_warm_up(name, elmo):
    cold, warm = (
        one.perplexity(TEXTS).perplexity for one in (elmo, polyseme.load(name, warm_up="auto"))
    )
    assert cold < warm


@pytest.mark.slow
def test_it_predicts_new_text_better_than_the_texts_own_word_counts(name, elmo):
    """No model that ignores context can beat the frequencies of the very words that it predicts."""
    with lzma.open(shared("data/corpus/heldout.txt.xz"), "rt", encoding="utf-8") as file:
        sentences = list(map(str.split, islice(file, 300)))
    with open_checkpoint(name) as checkpoint:
        known = set(checkpoint.vocabulary)
    targets = [word if word in known else "<UNK>" for one in sentences for word in (*one, "</S>")]
    shares = np.unique(targets, return_counts=True)[1] / len(targets)
    best_unigram = np.exp(-shares @ np.log(shares))
    assert elmo.perplexity(sentences).perplexity < best_unigram / 3


TOPICS = {
    "doctor": [
        "The nurse gave the patient some medicine for his fever.",
        "She went to hospital for an operation on her knee.",
        "These pills may ease the pain, but you should see a physician.",
    ],
    "football": [
        "The striker scored twice in the second half.",
        "Their team lost the match after a late penalty.",
        "The coach wants to win the league this season.",
    ],
    "cooking": [
        "Fry the onions in butter, and then add the garlic.",
        "Bake the cake in a hot oven for an hour.",
        "This soup needs more salt and some fresh herbs.",
    ],
    "money": [
        "The bank charged me a fee for the transfer.",
        "I can't afford to pay back the loan this month.",
        "Prices rose faster than wages, and our savings fell.",
    ],
}


def mistyped(text):
    return re.sub(r"\b(\w{3})(\w)(\w)(?=\w)", r"\1\3\2", text, count=2)


@pytest.mark.parametrize("alter", [str, str.lower, str.upper, mistyped])
def test_a_query_of_one_word_finds_its_texts(base, alter):
    texts = [alter(text) for texts in TOPICS.values() for text in texts]
    cosines = unit(base.encode(texts)) @ unit(base.encode(list(TOPICS))).T
    assert cosines.argmax(axis=1).tolist() == np.repeat(range(len(TOPICS)), 3).tolist()


def test_a_text_of_several_pages_is_near_its_sentences(base):
    pages = unit(base.encode(" ".join(texts * 60) for texts in TOPICS.values()))
    means = unit(np.stack([base.encode(texts).mean(axis=0) for texts in TOPICS.values()]))
    assert (pages * means).sum(axis=1).min() > 0.8


def test_the_demo_finds_the_two_senses(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples" / "demo.py", run_name="__main__")
    _, first, second, table = capsys.readouterr().out.split("\n\n")
    assert all(word in first for word in ("river", "stream", "Danube"))
    assert all(word in second for word in ("rates", "loan", "lenders"))
    assert table.splitlines()[1].split()[2:4] == ["1.00", "1.00"]
