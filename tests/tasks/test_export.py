"""Exported models predict what the trained ones do, without PyTorch."""

import json
import shutil
from pathlib import Path

import onnx
import pytest
from support import REFERENCE
from support.task_data import NAMES, nearly, write_task

import polyseme
from polyseme import ModelError, tasks

SAMPLES = REFERENCE / "exported-v1"


def varied(inputs):
    """Batches of every size, with an empty text, one word, new words, and a text of many pieces."""
    is_paired = not isinstance(inputs[0], str)
    long = " ".join(own[0] if is_paired else own for own in inputs * 3)
    odd = ["", "Ada", "Zoë met 好 in Åre \U0001f389 .", long]
    odd = [*zip(odd, odd[::-1], strict=True), ("Ada", "Who")] if is_paired else odd
    return [inputs + odd, *([own] for own in odd)]


def assert_alike(folder, path, inputs):
    trained, shipped = tasks.load(folder, threads=1), tasks.load(path, threads=2)
    for batch in varied(inputs):
        assert shipped.predict(batch) == nearly(trained.predict(batch))
    for name in "task", "labels", "mix", "dev_score", "n_steps":
        assert getattr(shipped, name) == getattr(trained, name)


@pytest.mark.filterwarnings("ignore:Only the first and last")
@pytest.mark.parametrize("task", NAMES)
def test_any_batch_gets_the_trained_models_answers(learnt, exported, task):
    assert_alike(learnt(task)[0], exported(task), learnt(task)[2])
    onnx.checker.check_model(exported(task))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("tag", {"layer_norm": True, "elmo_layers": "top", "word_vectors": "vectors.txt"}),
        ("entailment", {"size": "paper", "elmo": None}),
        ("qa", {"size": "paper", "elmo_at": "output"}),
        ("srl", {"elmo": None}),
    ],
)
def test_every_setting_exports(tiny, task, options):
    Path("vectors.txt").write_text("ada 1 2 3\nzoë 3 -2 1\n", "utf-8")
    path, inputs, _ = write_task(task)
    tasks.train(task, train=path, output="run", max_steps=10, **{"elmo": tiny} | options)
    assert_alike("run", tasks.export("run", "m.onnx"), inputs[:10])


def test_the_commands_take_the_file(command, learnt):
    folder, path = learnt("tag")[0], write_task("tag")[0]
    for _ in range(2):  # an earlier export may be replaced
        assert command("task", "export", folder, "-o", "m.onnx").status == 0
    assert "Accuracy 100.0" in command("task", "evaluate", "m.onnx", path).stdout
    expected = command("task", "predict", folder, path).records
    assert command("task", "predict", "m.onnx", path).records == nearly(expected)
    for output in "p.jsonl", "p.jsonl", "p.csv", "p.csv":
        assert command("task", "predict", "m.onnx", path, "-o", output).status == 0
    assert "Accuracy 100.0" in command("task", "evaluate", "m.onnx", "p.jsonl").stdout


def test_an_export_replaces_only_an_exported_task_model(command, learnt, exported, tiny):
    export = "task", "export", learnt("tag")[0], "-o"
    before = polyseme.convert(tiny, "bilm.onnx").read_bytes()
    command(*export, "bilm.onnx").assert_error("already exists", "--overwrite")
    assert Path("bilm.onnx").read_bytes() == before
    command(*export, "m.safetensors").assert_error("End the name in .onnx")
    command("task", "export", exported("tag"), "-o", "m.onnx").assert_error("already exported")
    command("task", "predict", "bilm.onnx", "-").assert_error("holds a biLM")
    command("info", "--model", exported("tag")).assert_error("is an ONNX file", "polyseme task")


def test_the_bilm_is_checked(exported, tiny_copy):
    assert tasks.load(exported("ner"), elmo=tiny_copy).predict(["Ada sings ."])[0]["entities"]
    with pytest.raises(ModelError, match="not the biLM"):
        tasks.load(exported("ner"), elmo="mini")


def without_header(content):
    model = onnx.load_from_string(content)
    del model.metadata_props[:]
    return model.SerializeToString()


def with_nan(content):
    weights = max(onnx.load_from_string(content).graph.initializer, key=lambda t: len(t.raw_data))
    return content.replace(weights.raw_data, b"\xff" * 64 + weights.raw_data[64:])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[: len(content) // 2], "truncated or damaged"),
        (lambda content: b"", "truncated or damaged"),
        (with_nan, "is damaged, or its graph was changed"),
        (without_header, "not one that polyseme wrote"),
        (lambda content: content.replace(b'"labels"', b'"lapels"'), "is damaged"),
        (
            lambda content: content.replace(b'"format_version": 1', b'"format_version":99'),
            "format version 99.*newer",
        ),
    ],
)
def test_a_damaged_or_newer_file_is_refused(exported, damage, message):
    Path("m.onnx").write_bytes(damage(exported("tag").read_bytes()))
    with pytest.raises(ModelError, match=f"m.onnx.*{message}"):
        tasks.load("m.onnx")


@pytest.mark.parametrize("task", NAMES)
def test_the_first_formats_samples(task):
    case = json.loads((SAMPLES / "expected.json").read_bytes())[task]
    path = shutil.copy(SAMPLES / f"{task}.onnx", "no-suffix")
    assert tasks.load(path).predict(case["inputs"]) == nearly(case["answers"])


def test_the_sample_of_a_calibrated_model():
    case = json.loads((SAMPLES / "expected.json").read_bytes())["ner"]
    assert tasks.load(SAMPLES / "ner.safetensors").predict(case["inputs"]) == nearly(
        case["answers"]
    )
