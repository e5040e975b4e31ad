"""The spaCy component."""

import pickle
import shutil
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import numpy as np
import pytest
import spacy
from spacy.tokens import Span
from support import posix_only

from polyseme import ModelError, UsageError, tasks
from polyseme.compat import spacy as component

TEXT = "In  New York,\nwe met Ada today."


def pipeline(model, **config):
    nlp = spacy.blank("en")
    nlp.add_pipe("polyseme", config={"model": str(model), "threads": 1, **config})
    return nlp


def entities(doc):
    return [(span.text, span.label_, span._.probability) for span in doc.ents]


def test_the_entry_point_names_the_factory():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    value = project["entry-points"]["spacy_factories"]["polyseme"]
    assert EntryPoint("polyseme", value, "spacy_factories").load() is component.make_component


def test_entities_lie_on_spacys_tokens_and_leave_earlier_ones(exported):
    nlp = pipeline(exported("ner"))
    (answer,) = tasks.load(exported("ner")).predict([TEXT])
    expected = [(own["text"], own["label"], own["probability"]) for own in answer["entities"]]
    assert [text for text, *_ in expected] == ["New York", "Ada"]
    assert [entities(doc) for doc in nlp.pipe(["", TEXT, " \n"])] == [[], expected, []]
    doc = nlp.make_doc(TEXT)
    doc.ents = [Span(doc, 3, 4, "CITY")]
    assert entities(nlp(doc)) == [("York", "CITY", None), expected[1]]
    nlp.add_pipe("sentencizer", first=True)
    assert entities(nlp(f"{TEXT} {TEXT}")) == expected * 2


def test_tags_and_categories(learnt, exported):
    doc = pipeline(exported("tag"))("Ada  sings.")
    assert [t.pos_ for t in doc] == [t.tag_ for t in doc] == ["PROPN", "", "X", "PUNCT"]
    assert 0.5 < doc[0]._.probability <= 1
    folder, _, texts, labels = learnt("sentiment")
    docs = pipeline(folder).pipe(texts)
    assert [max(doc.cats, key=doc.cats.get) for doc in docs] == labels


@pytest.mark.parametrize("has_static_vectors", [False, True])
def test_a_bilm_gives_contextual_vectors(elmo, tiny, has_static_vectors):
    nlp = pipeline(tiny, layers="top")
    if has_static_vectors:
        nlp.vocab.set_vector("bank", np.ones(4, np.float32))
    doc, empty = nlp.pipe(["The bank\nby the bank", ""])
    (expected,) = elmo.embed([["The", "bank", "by", "the", "bank"]], layers="top")
    np.testing.assert_array_equal([token.vector for token in doc if not token.is_space], expected)
    assert (len(empty.tensor), doc[2].vector.any(), doc[0].has_vector) == (0, False, True)


def test_a_batch_is_one_call(exported, monkeypatch):
    sizes, predict = [], tasks.TaskModel.predict

    def counting(self, inputs):
        sizes.append(len(inputs := list(inputs)))
        return predict(self, inputs)

    monkeypatch.setattr(tasks.TaskModel, "predict", counting)
    assert len(list(pipeline(exported("ner")).pipe([TEXT] * 25, batch_size=10))) == 25
    assert sizes == [10, 10, 5]


@posix_only
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_several_processes_and_a_pickle(learnt, exported):
    nlp, texts = pipeline(exported("ner")), learnt("ner")[2]
    expected = list(map(entities, nlp.pipe(texts, batch_size=10)))
    assert list(map(entities, nlp.pipe(texts, batch_size=10, n_process=2))) == expected
    copy = pickle.loads(pickle.dumps(nlp.get_pipe("polyseme")))
    assert list(map(entities, copy.pipe(map(nlp.make_doc, texts), batch_size=10))) == expected


@pytest.mark.parametrize("model", ["ner.onnx", "model"])
def test_a_saved_pipeline_needs_none_of_the_first_files(exported, tiny_copy, monkeypatch, model):
    shutil.copy(exported("ner"), "ner.onnx")
    nlp = pipeline(model, **{"elmo": "model"} if model == "ner.onnx" else {})
    expected = nlp(TEXT)
    nlp.to_disk("saved")
    Path("ner.onnx").unlink()
    shutil.rmtree(tiny_copy)
    monkeypatch.chdir(Path("saved").rename("moved"))
    spacy.load(".").to_disk(".")
    found = spacy.load(".")(TEXT)
    assert found.ents or found.tensor.any()
    assert entities(found) == entities(expected)
    np.testing.assert_array_equal(found.tensor, expected.tensor)
    assert Path("polyseme/bilm.safetensors").exists()


def test_mistakes(exported, tiny):
    with pytest.raises(ModelError, match=r"no task model at absent.onnx"):
        pipeline("absent.onnx")(TEXT)
    with pytest.raises(UsageError, match="a model for coref"):
        pipeline(exported("coref"))(TEXT)
    with pytest.raises(UsageError, match="one vector"):
        pipeline(tiny, layers="all")(TEXT)
