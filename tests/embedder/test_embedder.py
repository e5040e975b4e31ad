"""`load`, `embed`, `stream`, `encode` and `tokenize`."""

import itertools
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import REFERENCE, SENTENCES, assert_close, posix_only, random_sentences, read_golden

import polyseme
from polyseme import Token, UsageError
from polyseme.embedder import batching
from polyseme.engine import Engine

LAYERS = {
    "all": lambda x: x,
    "top": lambda x: x[2],
    "average": lambda x: (x[0] + x[1] + x[2]) / 3,
    "sum": lambda x: x[0] + x[1] + x[2],
    "concat": lambda x: np.concatenate(x, axis=-1),
    0: lambda x: x[0],
    -2: lambda x: x[1],
    (2, 0): lambda x: x[[2, 0]],
    (1,): lambda x: x[1:2],
}


@pytest.fixture
def cramped(tiny, monkeypatch):
    """An embedder whose windows, groups and runs are a few tokens long."""
    limits = {"_RUN_STEPS": 4, "_FEWEST_ROWS": 3, "_WINDOW_TOKENS": 150}
    for name, value in limits.items():
        monkeypatch.setattr(batching, name, value)
    monkeypatch.setattr(Engine, "most_rows", 5)
    return polyseme.load(tiny, threads=1)


def test_sizes(elmo):
    assert (elmo.dim, elmo.n_layers) == (32, 2)


def test_a_string_is_tokenised_and_a_list_is_taken_as_it_is(elmo):
    text = "Don't go."
    tokens = elmo.tokenize(text)
    assert tokens == [Token("Do", 0, 2), Token("n't", 2, 5), Token("go", 6, 8), Token(".", 8, 9)]
    words = [token.text for token in tokens]
    from_text, *others = elmo.embed([text, words, tokens, np.array(words), iter(words)])
    assert_close(others, [from_text] * 4, 0)
    assert elmo.embed([[text]])[0].shape == (3, 1, 32)


@pytest.mark.parametrize("layers", LAYERS)
def test_layers_and_pools(cramped, elmo, layers):
    sentences = random_sentences(30)
    expected = [LAYERS[layers](vectors) for vectors in elmo.embed(sentences)]
    assert_close(cramped.embed(sentences, layers=layers), expected, 0)
    for pool in ("mean", "max"):
        pooled = [
            getattr(x, pool)(axis=-2) if x.size else x.sum(axis=-2)  # zeros for no tokens
            for x in expected
        ]
        assert_close(cramped.stream(sentences, layers=layers, pool=pool), pooled, 2e-6)
        encoded = cramped.encode(sentences, layers=layers, pool=pool)
        assert_close(encoded, [vector.ravel() for vector in pooled], 2e-6)


def test_encode_defaults_to_the_mean_of_the_average(elmo):
    (layers,) = elmo.embed(["One two"])
    assert_close(elmo.encode(["One two", ""]), [layers.mean(axis=(0, 1)), np.zeros(32)], 1e-6)


def test_nothing_in_gives_nothing_out(elmo):
    assert elmo.embed([]) == list(elmo.stream([])) == []
    assert elmo.encode([]).shape == (0, 32)
    assert [vectors.shape for vectors in elmo.embed(["", [], " "])] == [(3, 0, 32)] * 3


def test_results_own_their_memory(elmo):
    first, second = elmo.embed(["a b", "c d"])
    assert first.flags.owndata
    assert second.flags.c_contiguous


def test_stream_is_lazy_and_keeps_the_order(cramped, elmo):
    sentences = random_sentences(40)
    endless = cramped.stream(itertools.cycle(sentences))
    assert_close(itertools.islice(endless, 80), elmo.embed(sentences * 2), 0)


def test_a_stream_of_empty_sentences_still_yields(elmo):
    assert next(elmo.stream(itertools.repeat(""))).shape == (3, 0, 32)


def test_pooling_a_long_sentence_does_not_hold_all_its_vectors(tiny, monkeypatch):
    monkeypatch.setattr(batching, "_RUN_STEPS", 2)
    elmo, protein = polyseme.load(tiny, threads=1), list("ACDEFGHIKL" * 3500)
    tracemalloc.start()
    elmo.encode([protein])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3 * len(protein) * elmo.dim * 4 / 5


def test_one_embedder_serves_many_threads(tiny, elmo):
    shared_elmo = polyseme.load(tiny)
    jobs = [random_sentences(60, seed=seed) for seed in range(16)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(shared_elmo.embed, jobs))
    for sentences, found in zip(jobs, results, strict=True):
        assert_close(found, elmo.embed(sentences), 0)


BUSY_THREAD = """
import os, sys, threading, time, polyseme
elmo = polyseme.load(sys.argv[1])
def work():
    while True:
        elmo.embed([[str(number)] * 3 for number in range(500)])
threading.Thread(target=work, daemon=True).start()
time.sleep(0.2)
"""
FORKS = """
import signal
expected = elmo.embed(["a b"])[0]
for _ in range(100):
    if os.fork() == 0:
        signal.alarm(20)
        os._exit(0 if (elmo.embed(["a b"])[0] == expected).all() else 1)
    assert os.wait()[1] == 0
"""


@pytest.mark.parametrize("rest", ["", pytest.param(FORKS, marks=posix_only)], ids=["exit", "fork"])
def test_exiting_and_forking_while_another_thread_embeds(seeded, rest):
    command = [sys.executable, "-W", "ignore", "-c", BUSY_THREAD + rest, seeded("small")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")


def test_warm_up_gives_the_state_that_allennlp_reaches(tiny):
    """Sentences 0, 3, 5 and 9 follow one another in the first row of the golden batches."""
    elmo = polyseme.load(tiny, warm_up=[SENTENCES[index] for index in (0, 3, 5)])
    expected = read_golden(REFERENCE / "golden" / "tiny.npz", "stateful")[9]
    assert_close(elmo.embed([SENTENCES[9]] * 2), [expected] * 2, 5e-5)


def test_automatic_warm_up_is_fixed_and_suits_the_tokeniser(tiny, elmo):
    first, again, protein = (
        polyseme.load(tiny, warm_up="auto", tokenizer=name).embed([["A"]])[0]
        for name in ("words", "whitespace", "chars")
    )
    np.testing.assert_array_equal(first, again)
    assert np.abs(first - protein).max() > 1e-3
    assert np.abs(first - elmo.embed([["A"]])[0]).max() > 1e-3


def test_a_function_can_be_the_tokeniser(tiny):
    elmo = polyseme.load(tiny, tokenizer=lambda text: text.lower().replace("1", "0").split("+"))
    assert elmo.tokenize("A+1+a") == [Token("a", 0, 1), Token("0", 1, 1), Token("a", 4, 5)]


@pytest.mark.parametrize(
    ("text", "fix"),
    [("MKTAYIAKQRQISFVKSHFSRQLEERLGLIEVQ", "chars"), ("房间很干净，服务也很好。", "zh")],
)
def test_text_that_does_not_suit_the_tokeniser_is_warned_of_once(tiny, text, fix):
    with pytest.warns(polyseme.PolysemeWarning, match=f"tokenizer='{fix}'") as caught:
        polyseme.load(tiny).embed([text, text])
    assert len(caught) == 1


@pytest.mark.parametrize("method", ["embed", "stream", "encode"])
def test_a_bare_string_is_refused_with_the_fix(elmo, method):
    with pytest.raises(UsageError, match=r"Write \['Hello there'\]"):
        getattr(elmo, method)("Hello there")


def test_a_dict_is_not_read_as_its_keys(elmo):
    with pytest.raises(UsageError, match="got dict"):
        elmo.embed({"id": "The text."})


@pytest.mark.parametrize("sentence", [None, float("nan"), b"bytes", ["a", 1], [["a"]], {"a": "b"}])
def test_a_sentence_of_the_wrong_type_is_named(elmo, sentence):
    with pytest.raises(UsageError, match="Sentence 1 must be a string or a list of strings"):
        elmo.embed(["fine", sentence])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layers": 3}, "layers 0 to 2"),
        ({"layers": [0, -4]}, "no layer -4"),
        ({"layers": "last"}, "all, top, average"),
        ({"layers": []}, "at least one"),
        ({"layers": 1.0}, "an index"),
        ({"pool": "median"}, "mean, max"),
    ],
)
def test_wrong_options_of_a_call(elmo, options, message):
    with pytest.raises(UsageError, match=message):
        elmo.stream(["a"], **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "float16"}, "float32, bfloat16, int8"),
        ({"tokenizer": "spacy"}, "words, whitespace, chars"),
        ({"threads": 0}, "`threads` must be"),
        ({"device": "tpu"}, "`device` must be"),
        ({"warm_up": "Some text"}, "list of sentences"),
    ],
)
def test_wrong_options_of_load(tiny, options, message):
    with pytest.raises(UsageError, match=message):
        polyseme.load(tiny, **options)


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy", "h5py"}),
        (["embed", "in.txt", "-o", "out.h5", "--model"], {"pooch", "requests", "pyarrow"}),
    ],
)
def test_only_what_is_needed_is_imported(tiny, tmp_path, arguments, unwanted):
    (tmp_path / "in.txt").write_text("Hello.\n")
    command = [sys.executable, "-X", "importtime", "-m", "polyseme", *arguments, tiny]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "polyseme.cli" in imported
    assert not imported & {"torch", "sklearn", "scipy", "pandas", "plotly", *unwanted}


def test_an_untrained_model_keeps_its_warm_up(tiny):
    cold, warm = (polyseme.load(tiny, warm_up=text).untrained() for text in (None, ["a b"]))
    assert np.abs(cold.embed(["c"])[0] - warm.embed(["c"])[0]).max() > 1e-4
