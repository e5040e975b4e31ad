"""An embedder in pickles and in other processes."""

import copy
import multiprocessing
import pickle
from dataclasses import replace
from functools import partial

import joblib
import numpy as np
import pytest
from support import MARKERS, assert_close, posix_only, random_checkpoint, random_sentences

import polyseme
from polyseme.checkpoint.stored import write_checkpoint

# Python warns of any fork while the test runner has threads.
pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
CHUNKS = [random_sentences(40, seed=seed) for seed in range(4)]


def pickled(elmo):
    return pickle.loads(pickle.dumps(elmo))


def assert_same_chunks(found, elmo):
    assert_close(found, map(elmo.encode, CHUNKS), 0)


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_pool_of_workers(tiny, method):
    elmo = polyseme.load(tiny, threads=2, warm_up="auto")
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert_same_chunks(pool.map_async(elmo.encode, CHUNKS, chunksize=1).get(60), elmo)


def test_joblib_with_a_tokeniser_of_ones_own(tiny):
    elmo, texts = polyseme.load(tiny, tokenizer=lambda text: text.split("/")), ["a b/c", "d"]
    jobs = (joblib.delayed(elmo.embed)([text]) for text in texts)
    found = joblib.Parallel(2, timeout=60, idle_worker_timeout=1)(jobs)
    assert_close([layers for (layers,) in found], elmo.embed([["a b", "c"], ["d"]]), 0)


@posix_only
def test_a_fork_inherits_an_embedder_whose_threads_have_run():
    elmo = polyseme.load(threads=2)
    expected = elmo.encode(CHUNKS[0])
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_close(elmo.encode(CHUNKS[0]), expected, 0), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.parametrize(
    "settings",
    [{"precision": "int8", "threads": 3}, {"tokenizer": "chars"}, {"device": "torch-cpu"}],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:Using float32")
def test_a_pickle_keeps_every_setting(tiny, settings):
    elmo = polyseme.load(tiny, warm_up=iter(["It is <S> warm."]), **settings)
    for original in elmo, elmo.untrained(seed=3), pickled(elmo).untrained():
        for twin in pickled(pickled(original)), copy.deepcopy(original):
            assert repr(twin) == repr(original)
            assert_close(twin.embed(["She sat down."]), original.embed(["She sat down."]), 0)


def test_a_pickle_is_small_and_is_loaded_once_from_any_folder(tiny_copy, monkeypatch):
    elmo = polyseme.load(tiny_copy.name)
    saved = pickle.dumps(elmo)
    assert len(saved) < 1000
    monkeypatch.chdir(tiny_copy)
    assert_same_chunks(map(pickle.loads(saved).encode, CHUNKS), elmo)
    (tiny_copy / "options.json").unlink()
    assert_same_chunks(map(pickle.loads(saved).encode, CHUNKS), elmo)


def nudge(name, checkpoint):
    values = checkpoint.tensors[name].ravel()
    values[-1] = np.nextafter(values[-1], 9)
    return checkpoint


@pytest.mark.parametrize(
    "change",
    [
        partial(nudge, "backward.1.weight"),
        partial(nudge, "softmax.bias"),
        lambda old: replace(old, vocabulary=(*MARKERS, "b")),
        lambda old: random_checkpoint(vocabulary=old.vocabulary, cell_clip=1.0),
    ],
    ids=["weight", "softmax", "vocabulary", "config"],
)
def test_a_model_that_changed_after_loading_is_refused(tmp_path, change):
    checkpoint, path = random_checkpoint(vocabulary=(*MARKERS, "a")), tmp_path / "m.safetensors"
    write_checkpoint(checkpoint, path)
    elmo = polyseme.load(path)
    write_checkpoint(change(checkpoint), path)
    with pytest.raises(polyseme.ModelError, match=r"m\.safetensors is not the biLM"):
        pickled(elmo).embed(["a"])


@posix_only
def test_a_worker_that_cannot_load_the_model_says_so(tiny_copy):
    elmo = polyseme.load(tiny_copy)
    tiny_copy.rename("elsewhere")
    refused = pytest.raises(polyseme.ModelError, match="There is no file, folder or published")
    with multiprocessing.get_context("fork").Pool(1) as pool, refused:
        pool.map_async(elmo.encode, CHUNKS).get(60)
