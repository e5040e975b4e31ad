"""What each released version of a format wrote still gives the results that it gave then."""

import datetime as dt
import json
import shutil
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from safetensors import safe_open
from safetensors.numpy import load, save
from scipy.special import softmax
from sklearn.feature_extraction.text import CountVectorizer
from support import REFERENCE, SENTENCES, assert_close, read_golden
from support.estimators import outputs
from support.tables import notes, plants
from support.task_data import entities, main_field, nearly, write_task

import polyseme
from polyseme import classify, tasks
from polyseme.checkpoint import open_checkpoint
from polyseme.checkpoint.stored import write_checkpoint
from polyseme.classify.stored import _CLASSES
from polyseme.data.outputs.reading import read_record
from polyseme.data.outputs.record import TextHashes
from polyseme.pipelines import load_classifier
from polyseme.pretrain import pretrain
from polyseme.tasks.catalogue import TASKS

FIT = "classify", "fit", "in.csv", "--target", "kind", "--text", "text", "-o", "saved", "--resume"


def cases(folder):
    found = json.loads((REFERENCE / folder / "expected.json").read_bytes())
    paths = (REFERENCE / folder / f"{name}.safetensors" for name in found)
    pairs = zip(paths, found.values(), strict=True)
    return pytest.mark.parametrize(("path", "case"), list(pairs), ids=list(found))


def header_of(path):
    with safe_open(path, "numpy") as file:
        return file.metadata()["polyseme"]


def place(sample, path):
    Path(path).parent.mkdir(exist_ok=True)
    return shutil.copy(REFERENCE / sample, path)


def test_a_bilm():
    found = polyseme.load(REFERENCE / "bilm-v1.safetensors").embed(SENTENCES)
    assert_close(found, read_golden(REFERENCE / "golden" / "noproj.npz"), 5e-5)


def test_a_bilm_with_a_sentence_map():
    with open_checkpoint(REFERENCE / "bilm-v2.safetensors") as found:
        assert found.has_sentence_map
        assert found.linear("sentence").weight.shape == (3 * found.config.dim, found.config.dim)
        write_checkpoint(found, Path("again"))
        tensors = {name: found.tensors[name] for name in found.tensors if "sentence" not in name}
        write_checkpoint(replace(found, tensors=tensors, has_sentence_map=False), Path("plain"))
    again, plain = (json.loads(header_of(name)) for name in ("again", "plain"))
    assert (again["format_version"], plain["format_version"]) == (2, 1)
    assert "has_sentence_map" not in plain  # the first release refuses an unknown key


@pytest.mark.parametrize("suffix", ["h5", "npy", "npz", "jsonl", "parquet", "shards"])
def test_an_output_with_a_record_and_sentence_vectors(suffix):
    path, model = REFERENCE / f"outputs-v2/vectors.{suffix}", REFERENCE / "bilm-v2.safetensors"
    elmo, texts = polyseme.load(model), ["A cat", "", "Sat"]
    assert_close([row.vectors for row in polyseme.read_vectors(path)], elmo.encode(texts), 5e-5)
    record, hashes = read_record(path), TextHashes()
    assert record.settings["fingerprint"] == elmo.spec.fingerprint
    assert (record.settings["layers"], record.settings["pool"]) == ("sentence", "mean")
    hashes.add(texts)
    assert record.texts_in_order == hashes.in_order
    assert record.texts_in_any_order == hashes.in_any_order


@pytest.mark.parametrize("version", [1, 2])
def test_a_bilms_training_checkpoint(version):
    place(f"training-v{version}.safetensors", "run/training.safetensors")
    Path("in.txt").write_text("a b c\nb c a\n" * 30)
    result = pretrain("in.txt", "run", resume=True)
    assert (result.records[0]["step"], result.n_steps) == (11, 20)
    assert result.perplexity < result.records[0]["perplexity"]


def test_a_tagger_on_the_bundled_bilm():
    model, rows = tasks.load(REFERENCE / "task-v1.safetensors"), entities(8, seed=1)
    assert main_field(model.predict(row["text"] for row in rows)) == main_field(rows)


@cases("tasks-v1")
def test_a_task_model(path, case):
    assert tasks.load(path).predict(case["inputs"]) == nearly(case["answers"])


def test_a_task_models_training_checkpoint(monkeypatch):
    small = tasks.load(REFERENCE / "tasks-v1/sentiment.safetensors")._predictor.config
    sizes = TASKS["sentiment"].sizes
    size = replace(sizes["default"], inputs=small.inputs, layers=small.layers)
    monkeypatch.setitem(sizes, "default", size)
    place("task-training-v1.safetensors", "run/training.safetensors")
    path, records = write_task("sentiment")[0], []
    options = {"elmo": None, "dropout": 0, "max_steps": 81, "on_record": records.append}
    model = tasks.train("sentiment", train=path, dev=path, output="run", resume=True, **options)
    assert ([record["step"] for record in records], model.dev_score) == ([80, 81], 1)


@cases("estimators-v1")
def test_an_estimator(path, case):
    model = getattr(classify, case["class"]).load(path)
    assert model.predict(case["X"]).tolist() == case["labels"]
    assert_allclose(outputs(model, case["X"]), case["outputs"], atol=1e-9)  # kept to ten places
    assert model.partial_fit(case["X"], case["labels"]).class_count_.sum() == 120 + 3


def test_an_estimator_of_named_columns():
    model = classify.MixedNB.load(REFERENCE / "estimator-v1.safetensors")
    table = pd.DataFrame({"size": np.arange(12.0), "colour": list("rrrrrgrggggg")})
    expected = classify.MixedNB().fit(table, ["a"] * 6 + ["b"] * 6)
    assert_allclose(model.predict_proba(table), expected.predict_proba(table))


def test_categories_of_every_type():
    values = [
        *(b"\xff", (1, "a"), frozenset([2]), dt.date(2018, 2, 15), dt.time(9, 30)),
        *(dt.datetime(2018, 2, 15, 9, 30), dt.timedelta(days=2), pd.Timestamp("2019-06-02 08:00")),
        *(pd.Timedelta(hours=3), Decimal("0.1"), pd.Interval(0, 1)),
    ]
    model = classify.CategoricalNB.load(REFERENCE / "estimators-v1/odd-categories.safetensors")
    assert model.predict([[value] for value in values]).tolist() == list(range(len(values)))


@cases("classifiers-v1")
def test_a_classifier(path, case):
    model, rows, vectors = load_classifier(path), case["rows"], case["vectors"]
    assert model.predict(rows, vectors=vectors).tolist() == case["labels"]
    found = model.predict_log_proba(rows, vectors=vectors)
    # Naive Bayes adds up the float32 rounding of all 384 values of a vector.
    assert_allclose(found, case["log_proba"], atol=1e-2 if path.stem == "elmo" else 1e-7)


@cases("classifiers-v2")
def test_a_calibrated_classifier(path, case):
    model = load_classifier(path, model=case["model"] and REFERENCE / case["model"])
    assert_allclose(model.predict_proba(case["rows"]), case["proba"], atol=1e-4)


def test_a_classifier_of_words_beside_other_columns():
    table = plants().assign(text=notes(90).text)
    words = CountVectorizer(analyzer=str.split).fit_transform(table.text)
    parts = (classify.MultinomialNB(), words), (classify.MixedNB(), table.iloc[:, :3])
    joint = sum(model.fit(X, table.kind).predict_joint_log_proba(X) for model, X in parts)
    old = load_classifier(REFERENCE / "classifier-v1.safetensors")
    assert_allclose(old.predict_proba(table), softmax(joint, axis=1))  # the priors are equal


def test_an_unfinished_fit_is_for_the_release_that_began_it(command, monkeypatch):
    place("unfinished-fit-v1.safetensors", "saved.partial")
    notes(6).to_csv("in.csv", index=False)
    monkeypatch.setattr("polyseme.pipelines.tabular.training.__version__", "9.0")
    command(*FIT).assert_error("polyseme's version was 0.1.0 and is now 9.0")


def test_every_class_that_can_be_stored_is_in_a_sample():
    paths = [*REFERENCE.glob("estimator*/*.safetensors"), *REFERENCE.glob("class*/*.safetensors")]
    headers = "".join(map(header_of, paths))
    assert [name for name in _CLASSES if f'{{"{name}": ' not in headers] == []


@pytest.mark.parametrize("suffix", ["h5", "npy", "npz", "jsonl", "parquet"])
def test_an_output_of_embed(elmo, suffix):
    rows = list(polyseme.read_vectors(REFERENCE / f"outputs-v1/vectors.{suffix}"))
    assert [row.id for row in rows] == ["007", "b", "007"]
    assert_close([row.vectors for row in rows], elmo.encode(["A cat", "", "Sat"]), 5e-5)
    if suffix not in ("npy", "npz"):
        found = [(row.line, row.tokens) for row in rows]
        assert found == [(2, ["A", "cat"]), (3, []), (4, ["Sat"])]


def as_later_version(path):
    header = json.loads(header_of(path)) | {"format_version": 99, "new": 1}
    Path(path).write_bytes(save(load(Path(path).read_bytes()), {"polyseme": json.dumps(header)}))


@pytest.mark.parametrize(
    ("sample", "path", "arguments"),
    [
        ("bilm", "new.safetensors", "info --model new.safetensors"),
        ("training", "run/training.safetensors", "pretrain in.csv -o run --resume"),
        ("task", "run/model.safetensors", "task predict run in.csv"),
        (
            "task-training",
            "run/training.safetensors",
            "task train sentiment --train in.csv --target kind --elmo none -o run --resume",
        ),
        ("classifier", "new", "classify predict new in.csv"),
        ("unfinished-fit", "saved.partial", " ".join(FIT)),
    ],
)
def test_a_newer_version_is_refused_by_name(command, sample, path, arguments):
    notes(20).to_csv("in.csv", index=False)
    as_later_version(place(f"{sample}-v1.safetensors", path))
    before = Path(path).read_bytes()
    command(*arguments.split()).assert_error(f"{Path(path)} has format version 99", "newer")
    assert Path(path).read_bytes() == before


def test_a_newer_estimator_or_shard_is_refused_by_name():
    """The manifest's own sample and version are in test_shards.py."""
    as_later_version(place("estimator-v1.safetensors", "new"))
    with pytest.raises(polyseme.ModelError, match="new has format version 99"):
        classify.MixedNB.load("new")
    folder = shutil.copytree(REFERENCE / "vectors-v1.shards", Path("new.shards"))
    as_later_version(shard := min(folder.glob("*.safetensors")))
    with pytest.raises(polyseme.DataError, match=f"{shard.name} has format version 99"):
        list(polyseme.read_vectors(folder))
