"""What a saved file or a pickle records of its biLM."""

import json
import pickle
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import pytest
from support import REFERENCE, assert_close
from support.foreign import fingerprint_of

import polyseme
from polyseme.checkpoint.catalogue import CATALOGUE, Entry, Mirror
from polyseme.defaults import DEFAULT_MODEL
from polyseme.embedder import ModelSpec, RuntimeOptions, load_saved, load_spec, spec_to_store
from polyseme.pipelines import ElmoVectorizer

RUNTIME = RuntimeOptions(threads=1)
TEXTS = ["A cat sat."]


def saved(spec, runtime=RUNTIME):
    """The spec after a trip through a file, and that file's text."""
    text = json.dumps(asdict(spec_to_store(spec.pinned(), runtime)))
    return ModelSpec(**json.loads(text)), text


@pytest.fixture
def change_default(monkeypatch, tiny, tmp_path):
    def change():
        shutil.copytree(tiny, tmp_path / "cache/next")
        entry = Entry("next", "English", (Mirror("http://127.0.0.1:1/"),))  # cached already
        monkeypatch.setitem(CATALOGUE, "next", entry)
        monkeypatch.setattr("polyseme.checkpoint.names.DEFAULT_MODEL", "next")
        assert polyseme.load().dim == 32

    return change


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.filterwarnings("ignore:Using float32")
def test_a_warm_up_is_saved_as_its_state_and_gives_the_same_vectors(tiny, elmo, precision):
    runtime = replace(RUNTIME, precision=precision)
    Path("warm.txt").write_text("Maria Keller called.\n")
    spec = ModelSpec(model=tiny, warm_up=Path("warm.txt"))
    stored, text = saved(spec, runtime)
    assert "Keller" not in text
    expected = load_spec(spec, runtime).embed(TEXTS)
    assert abs(expected[0] - elmo.embed(TEXTS)[0]).max() > 1e-3
    for given in ModelSpec(), spec:
        assert_close(load_saved(stored, given, runtime).embed(TEXTS), expected, 0)
    with pytest.raises(polyseme.UsageError, match="not the one used in training"):
        load_saved(stored, ModelSpec(warm_up=["Another."]), runtime)
    with pytest.raises(polyseme.ModelError, match="damaged"):
        load_saved(replace(stored, warm_state=stored.warm_state[8:]), ModelSpec(), runtime)


def test_the_home_folder_is_not_saved(tiny, monkeypatch, tmp_path):
    model = shutil.copytree(tiny, tmp_path / "maria/elmo")
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(model.parent))
    stored, text = saved(ModelSpec(model="maria/elmo", options=model / "options.json"))
    assert "maria" not in text
    assert load_saved(stored, ModelSpec(), RUNTIME).dim == 32
    model.rename("moved")
    with pytest.raises(polyseme.ModelError, match="~/elmo, which isn't there now"):
        load_saved(stored, ModelSpec(), RUNTIME)
    assert load_saved(stored, ModelSpec(model="moved"), RUNTIME).dim == 32


def test_a_folder_wins_over_a_name_only_if_it_holds_a_model(tiny):
    stored, _ = saved(ModelSpec(model=DEFAULT_MODEL))
    Path(DEFAULT_MODEL).mkdir()
    assert ModelSpec(model=DEFAULT_MODEL).pinned().fingerprint == stored.fingerprint
    shutil.copytree(tiny, DEFAULT_MODEL, dirs_exist_ok=True)
    assert ModelSpec(model=DEFAULT_MODEL).pinned().fingerprint == fingerprint_of(tiny)
    for unaffected in ModelSpec(), stored:  # the user named neither
        assert unaffected.pinned().fingerprint == stored.fingerprint


def test_what_is_saved_now_outlives_its_default(change_default):
    stored, _ = saved(ModelSpec())
    elmo = polyseme.load()
    pickles = pickle.dumps([elmo, ElmoVectorizer(layers="sentence")])
    change_default()
    embedder, vectorizer = pickle.loads(pickles)
    reopened = load_saved(stored, ModelSpec(), RUNTIME)
    for encode in embedder.encode, vectorizer.transform, reopened.encode:
        assert_close(encode(TEXTS), elmo.encode(TEXTS), 0)


@pytest.mark.parametrize("name", ["embedder", "untrained", "vectorizer"])
def test_the_first_releases_pickles_mean_mini(change_default, tiny, name):
    change_default()
    shutil.copytree(tiny, "mini")
    found = pickle.loads((REFERENCE / f"pickles-v1/{name}.pkl").read_bytes())
    width, end = json.loads((REFERENCE / "pickles-v1/expected.json").read_bytes())[name]
    for one in found, pickle.loads(pickle.dumps(found)):
        (vector,) = one.transform(TEXTS) if name == "vectorizer" else one.encode(TEXTS)
        assert (len(vector), vector[-8:].tolist()) == (width, pytest.approx(end, abs=5e-5))


def test_the_first_releases_pickle_still_refuses_another_model():
    found = pickle.loads((REFERENCE / "pickles-v1/embedder.pkl").read_bytes())
    found._source = replace(found._source, model=str(REFERENCE / "bilm-v1.safetensors"))
    with pytest.raises(polyseme.ModelError, match="is not the biLM"):
        found.encode(TEXTS)


def test_a_pickled_vectorizer_refuses_a_replaced_model_until_it_is_fitted_again(tiny, seeded):
    polyseme.convert(tiny, "my-run")
    pickled = pickle.dumps(ElmoVectorizer("my-run").fit())
    polyseme.convert(seeded("tanh"), "my-run")
    with pytest.raises(polyseme.ModelError, match="my-run is not the biLM"):
        pickle.loads(pickled).transform(TEXTS)
    expected = ElmoVectorizer(seeded("tanh")).transform(TEXTS)
    assert_close(pickle.loads(pickled).fit_transform(TEXTS), expected, 0)
