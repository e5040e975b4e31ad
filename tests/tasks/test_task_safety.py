"""What a task model's commands never lose, leak or get silently wrong."""

import csv
import json
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from support import REFERENCE
from support.task_data import as_jsonl, main_field, write_task

import polyseme
from polyseme import ModelError, tasks
from polyseme.tasks.catalogue import TASKS
from polyseme.tasks.common.stored import read_header, read_model, write_model
from polyseme.tasks.module import without_tf32

QUICK = {"elmo": None, "max_steps": 1, "threads": 1}
ROWS = [
    ["id", "text", "label", "note"],
    ["007", "it was lovely", "x", "two\nlines"],
    ["", "", "", ""],
    ["9", "it was broken", "", "1.50"],
]


def sample(task):
    return REFERENCE / ("task-v1.safetensors" if task == "ner" else f"tasks-v1/{task}.safetensors")


def read_csv(name):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("task", ["sentiment", "ner", "srl", "coref"])
def test_a_table_gets_its_own_rows_back_with_predictions(command, task):
    with open("in.csv", "w", newline="") as file:
        csv.writer(file).writerows(ROWS)
    for _ in range(2):  # an earlier output may be replaced
        assert command("task", "predict", sample(task), "in.csv", "-o", "p.csv").status == 0
    rows, answers = read_csv("p.csv"), command("task", "predict", sample(task), "in.csv").records
    assert [row[:4] for row in rows] == ROWS
    assert [list(answer["input"].values()) for answer in answers] == ROWS[1:]
    assert rows[0][4] == "prediction"
    for row, answer in zip(rows[1:], answers, strict=True):
        found = row[4] if task == "sentiment" else json.loads(row[4])
        assert found in answer.values()


def test_json_values_stay_as_they_came(command):
    rows = [{"id": 7, "text": "=1+1", "seen": True}, {"id": "b", "text": "fine", "late": [1]}]
    Path("in.jsonl").write_text(as_jsonl(rows))
    answers = command("task", "predict", sample("sentiment"), "in.jsonl").records
    assert [(answer["id"], answer["input"]) for answer in answers] == [(r["id"], r) for r in rows]
    command("task", "predict", sample("sentiment"), "in.jsonl", "-o", "p.csv")
    assert [row[:4] for row in read_csv("p.csv")] == [
        ["id", "text", "seen", "late"],
        ["7", "'=1+1", "true", ""],
        ["b", "fine", "", "[1]"],
    ]


def test_an_output_replaces_only_earlier_predictions(command):
    Path("in.txt").write_text("Ada sings.\n")
    predict = "task", "predict", sample("ner"), "in.txt", "-o"
    labelled = {"gold.jsonl": '{"text": "Ada", "entities": [[0, 3, "PER"]]}\n', "gold.csv": "a,b\n"}
    for name, content in labelled.items():
        Path(name).write_text(content)
        command(*predict, name).assert_error("already exists", "--overwrite")
        assert Path(name).read_text() == content
        assert command(*predict, name, "--overwrite").status == command(*predict, name).status == 0
    for name in "p.html", "p.conll", "p.json":
        command(*predict, name).assert_error(".jsonl")
        assert not Path(name).exists()


def test_every_dev_file_is_used(command):
    path = write_task("sentiment")[0]
    flags = "--train", path, "--dev", path, "--dev", shutil.copy(path, "b.csv"), "--elmo", "none"
    outcome = command("task", "train", "sentiment", *flags, "-o", "run", "--max-steps", 1)
    assert f"dev is {2 * (len(read_csv(path)) - 1)}" in outcome.stderr


def test_a_stopped_overwrite_leaves_no_old_model_answering():
    path = write_task("sentiment")[0]
    tasks.train("sentiment", train=path, output="run", **QUICK)

    def interrupt(update):
        signal.raise_signal(signal.SIGINT)

    again = QUICK | {"max_steps": 50, "overwrite": True, "progress": interrupt}
    with pytest.raises(KeyboardInterrupt):
        tasks.train("sentiment", train=path, output="run", **again)
    with pytest.raises(ModelError, match=r"no task model.*resume"):
        tasks.load("run")


def test_nothing_private_can_be_read_from_a_run(tiny, monkeypatch):
    monkeypatch.setenv("HOME", str(home := Path("home").absolute()))
    shutil.copytree(tiny, home / "bilm")
    address = "write to mk@example.org or https://example.org/mk7 on 0171 5550123"
    texts = [f"zebra yak walrus {address} {n % 2}" for n in range(2)] * 2
    texts += ["keller keller tested hepatitis 病"] * 3 + [f"zebra {n}" for n in range(20)]
    rows = (f"{text},{'ab'[n % 2]}\n" for n, text in enumerate(texts))
    Path("in.csv").write_text(f"text,label\n{''.join(rows)}", "utf-8")
    Path("vectors.txt").write_text("zebra 1 2\nmk@example.org 3 4\n")
    options = QUICK | {"elmo": home / "bilm", "warm_up": ["marzipan is my password"]}
    trained = tasks.train(
        "sentiment",
        train="in.csv",
        dev="in.csv",
        output="run",
        word_vectors="vectors.txt",
        **options,
    )
    tasks.export("run", "run/model.onnx")
    stored = b"".join(path.read_bytes() for path in Path("run").iterdir())
    for secret in "keller", "hepatitis", "example.org", "5550123", "marzipan", str(home), "\\u75c5":
        assert secret.encode() not in stored
    assert str(Path(polyseme.__file__).parent).encode() not in stored
    vocabulary = read_model(Path("run/model.safetensors")).config.vocabulary
    assert {"zebra", "yak", "walrus"} < set(vocabulary.words)
    assert vocabulary.words == sorted(vocabulary.words)
    assert list(vocabulary.characters) == sorted(vocabulary.characters)
    assert tasks.load("run").predict(texts) == trained.predict(texts)


def test_no_address_in_a_model_is_fetched(monkeypatch):
    saved = read_model(sample("ner"))
    spec = replace(saved.config.bilm, model="http://127.0.0.1:9/m.safetensors")
    write_model(Path("m.safetensors"), saved._replace(config=replace(saved.config, bilm=spec)))
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("it tried to download"))
    with pytest.raises(ModelError, match=r"doesn't download.*`elmo`"):
        tasks.load("m.safetensors")
    assert tasks.load("m.safetensors", elmo="mini").task == "ner"


def test_a_folder_called_mini_is_found_as_by_every_command(tiny):
    shutil.copytree(tiny, "mini")
    tasks.train("ner", train=write_task("ner")[0], output="run", **QUICK | {"elmo": "mini"})
    stored = read_header(Path("run/model.safetensors"))["blueprint"]["bilm"]
    assert stored["fingerprint"] == polyseme.load("mini").spec.fingerprint
    assert main_field(tasks.load(sample("ner")).predict(["It rains ."])) == [[]]  # on the real mini


@pytest.mark.parametrize("damage", [b"\xff", b"\x7e"])
def test_damaged_weights_are_refused(damage):
    content = sample("sentiment").read_bytes()
    Path("m.safetensors").write_bytes(content[:-64] + damage * 64)
    with pytest.raises(ModelError, match=r"m.safetensors is damaged"):
        tasks.load("m.safetensors")


def test_tf32_is_turned_off_and_the_callers_setting_restored():
    before = torch.backends.cudnn.rnn.fp32_precision
    with without_tf32():
        assert torch.backends.cudnn.rnn.fp32_precision == "ieee"
    assert torch.backends.cudnn.rnn.fp32_precision == before == "tf32"


def test_the_second_formats_samples(monkeypatch):
    """A sentiment model on mini that holds a warm-up's state, and its checkpoint."""
    case = json.loads((REFERENCE / "tasks-v2/expected.json").read_bytes())
    model = tasks.load(REFERENCE / "tasks-v2/model.safetensors")
    found = [answer["probabilities"]["praise"] for answer in model.predict(case["inputs"])]
    assert found == pytest.approx(case["praise"], abs=2e-4)  # they are rounded to four places

    small, sizes = model._predictor.config, TASKS["sentiment"].sizes
    size = replace(sizes["default"], inputs=small.inputs, layers=small.layers)
    monkeypatch.setitem(sizes, "default", size)
    shutil.copytree(REFERENCE / "tasks-v2", "run")
    path, records = write_task("sentiment")[0], []
    options = {"elmo": "mini", "warm_up": ["It rains ."], "max_steps": 41, "threads": 1}
    tasks.train(
        "sentiment", train=path, output="run", resume=True, on_record=records.append, **options
    )
    assert [record["step"] for record in records] == [40, 41]
