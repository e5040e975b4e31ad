"""The simple-elmo adapter. See also test_compat_peers.py."""

import shutil

import numpy as np
import pytest
from support import MARKERS, REFERENCE, SENTENCES, random_checkpoint, read_golden
from support.foreign import as_variables, random_softmax, read_datasets, write_bundle

import polyseme
from polyseme.checkpoint.stored import write_checkpoint
from polyseme.compat.allennlp import ElmoEmbedder
from polyseme.compat.simple_elmo import ElmoModel

TEXTS = [["a", "b", "c"], ["d"], [], ["e", "f"], ["g"]]


def loaded(directory, **options):
    model = ElmoModel()
    assert isinstance(model.load(directory, **options), str)
    return model


def test_one_batch_with_no_warm_up_gives_the_golden_vectors(tiny):
    model = loaded(shutil.make_archive("model", "zip", tiny))
    assert (model.vector_size, model.n_layers, model.batch_size, model.max_chars) == (32, 3, 32, 50)
    expected = np.zeros((len(SENTENCES), 3, max(map(len, SENTENCES)), 32))
    for row, layers in zip(expected, read_golden(REFERENCE / "golden" / "tiny.npz"), strict=True):
        row[:, : layers.shape[1]] = layers
    choices = {"all": expected, "top": expected[:, 2], "average": expected.mean(axis=1)}
    for name, wanted in choices.items():
        found = model.get_elmo_vectors(SENTENCES, warmup=False, layers=name)
        np.testing.assert_allclose(found, wanted, rtol=0, atol=5e-5, strict=True)


def test_state_runs_through_a_call_and_only_a_session_keeps_it(tiny):
    model, session = loaded(tiny, max_batch_size=2), object()
    texts = [words for words in TEXTS if words]
    expected = list(ElmoEmbedder(weight_file=tiny).embed_sentences(texts[:2] + texts * 2, 2))[2:]
    calls = [{}, {}, {"session": session}, {"session": session, "warmup": False}]
    for options, wanted in zip(calls, [expected[:4]] * 3 + [expected[4:]], strict=True):
        found = model.get_elmo_vectors(texts, layers="all", **options)
        for row, layers in zip(found, wanted, strict=True):
            np.testing.assert_array_equal(row[:, : layers.shape[1]], layers)


@pytest.mark.parametrize("layers", ["average", "top", "all"])
def test_an_average_is_of_real_tokens_and_keeps_its_layers_apart(tiny, elmo, layers):
    model = loaded(tiny)
    means = np.array(list(elmo.stream(TEXTS, layers=layers, pool="mean")), dtype=float)
    expected = np.array([mean / (np.linalg.norm(mean) or 1) for mean in means])
    found = model.get_elmo_vector_average(TEXTS, warmup=False, layers=layers)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6, strict=True)
    assert model.get_elmo_vector_average([], layers=layers).shape == (0, *means.shape[1:])


def test_substitutes_are_the_logits_behind_the_language_models_scores(tmp_path):
    vocabulary = (*MARKERS, "w1", "w2", "w3")
    write_checkpoint(random_checkpoint(vocabulary=vocabulary), path := tmp_path / "m.safetensors")
    model, data = loaded(path, max_batch_size=2, full=True), ["w1 w3 w2 w2", "", "w2"]
    found = model.get_elmo_substitutes(data, topn=99, nodelimiters=False)
    assert [[entry["word"] for entry in row] for row in found] == [text.split() for text in data]
    for row, scores in zip(found, polyseme.load(path).score(data), strict=True):
        for entry, *wanted in zip(row, scores[0, :-1], scores[1, :-1][::-1], strict=True):
            for side, score in zip((entry["forward"], entry["backward"]), wanted, strict=True):
                assert side["candidate_words"] == [vocabulary[i] for i in side["candidates"]]
                assert side["logp"] == sorted(side["logp"], reverse=True)
                logit = side["logp"][side["candidate_words"].index(entry["word"])]
                # The logits are rounded to four decimals.
                assert logit - np.logaddexp.reduce(side["logp"]) == pytest.approx(score, abs=2e-4)
    words = [w for w in found[2][0]["forward"]["candidate_words"] if w not in MARKERS[:2]]
    assert model.get_elmo_substitutes(["w2"])[0][0]["forward"]["candidate_words"] == words[:3]


def test_a_tensorflow_checkpoint_is_loaded_in_full(tiny, elmo, tmp_path):
    vocabulary, softmax = (*MARKERS, "a", "b"), random_softmax(5, 16)
    (folder := tmp_path / "run").mkdir()
    shutil.copy(tiny / "options.json", folder)
    write_bundle(
        folder / "model.ckpt-20", as_variables(read_datasets(tiny / "weights.hdf5") | softmax)
    )
    with pytest.raises(SystemExit, match="vocabulary"), pytest.warns(polyseme.PolysemeWarning):
        loaded(folder, full=True)

    (folder / "vocab.txt").write_text("\n".join(vocabulary))
    ((first, second),) = loaded(folder, full=True).get_elmo_substitutes(["a b"], 5, False)
    (top,) = elmo.embed([["a", "b"]], layers="top")
    for found, context in (second["forward"], top[0, :16]), (first["backward"], top[1, 16:]):
        logits = softmax["softmax/W"] @ context + softmax["softmax/b"]
        assert found["candidate_words"] == [vocabulary[row] for row in np.argsort(-logits)]
        assert found["logp"] == pytest.approx(sorted(logits, reverse=True), abs=1e-4)


def test_mistakes_are_named(tiny):
    with pytest.raises(SystemExit, match="no/such/folder") as stop:
        loaded("no/such/folder")
    assert stop.value.code == str(stop.value)
    with pytest.raises(polyseme.ModelError, match="no softmax"):
        loaded(tiny, full=True)
    with pytest.raises(polyseme.UsageError, match="Call load"):
        ElmoModel().get_elmo_vectors(TEXTS)
    with pytest.raises(polyseme.UsageError, match="full=True"):
        loaded(tiny).get_elmo_substitutes(["a"])
    with pytest.raises(polyseme.UsageError, match="average, top, all"):
        loaded(tiny).get_elmo_vectors(TEXTS, layers="sum")
