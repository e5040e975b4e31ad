"""Training, saving and using task models."""

import json
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import COMMAND, posix_only, run_process, shared
from support.task_data import (
    NAMES,
    as_conll,
    as_jsonl,
    entities,
    main_field,
    nearly,
    pairs,
    tags_in,
    write_task,
)

import polyseme
from polyseme import DataError, ModelError, UsageError, tasks
from polyseme.data.annotations.records import Record
from polyseme.data.annotations.tagged import TaggedFile
from polyseme.data.options import ReadOptions
from polyseme.tasks.common.bilm import FrozenBilm
from polyseme.tasks.common.example import ExampleTokenizer
from polyseme.tasks.common.stored import read_model


def weights(folder):
    return read_model(Path(folder, "model.safetensors")).arrays


def assert_same_weights(first, second):
    np.testing.assert_equal(weights(first), weights(second))


@pytest.fixture
def train(command, tiny):
    """A run of two steps in the folder `run`."""

    def run(task, path, *flags, elmo=tiny):
        flags = "--elmo", elmo, "--max-steps", 2, "--threads", 1, *flags
        return command("task", "train", task, "--train", path, "-o", "run", *flags)

    return run


@pytest.mark.parametrize("task", NAMES)
def test_a_tiny_set_is_learnt_and_predicted_alike_after_loading_in_any_batch(learnt, task):
    folder, model, inputs, expected = learnt(task)
    together = model.predict(inputs)
    assert main_field(together) == expected
    assert model.dev_score == 1
    loaded = tasks.load(folder)
    assert loaded.predict(inputs) == together
    for text, answer in list(zip(inputs, together, strict=True))[:8]:
        (alone,) = loaded.predict([text])
        assert alone == nearly(answer)
    assert loaded.mix == model.mix
    assert loaded.mix["input"] != loaded.mix["output"]


@pytest.mark.parametrize("task", NAMES)
def test_the_commands_give_what_python_does(command, learnt, task):
    (folder, model, *_), (path, _, expected) = learnt(task), write_task(task)
    assert json.loads(command("task", "evaluate", folder, path, "--json").stdout)["score"] == 1
    assert "100.0 on" in command("task", "evaluate", folder, path).stdout
    answers = command("task", "predict", folder, path).records
    assert answers == model.predict(path)
    assert main_field(answers) == expected
    if task == "ner":
        assert [answer["tags"] for answer in answers] == list(map(tags_in, entities()))


def test_entities_have_offsets_into_the_text_as_it_was_typed(learnt):
    folder, model, *_ = learnt("ner")
    text = "In  New York,\u00a0we met Ada today."
    (answer,) = run_process("task", "predict", folder, "-", stdin=f"{text}\n".encode()).records
    assert [(text[e["start"] : e["end"]], e["label"]) for e in answer["entities"]] == [
        *(("New York", "LOC"), ("Ada", "PER"))
    ]
    assert "tags" not in answer
    assert model.predict([["Ada", "sings", "."]])[0]["tags"] == ["B-PER", "O", "O"]


@pytest.mark.parametrize("task", NAMES[:4])
def test_empty_and_very_long_inputs_get_a_prediction_in_their_place(command, learnt, task):
    folder, _, inputs, expected = learnt(task)
    long = "Ada went to Paris . " * 1000
    if task == "entailment":
        rows = [("", ""), inputs[0], (long, "")]
        Path(name := "in.jsonl").write_text(
            as_jsonl({"premise": a, "hypothesis": b} for a, b in rows)
        )
    else:
        Path(name := "in.txt").write_text(f"\n{inputs[0]}\n{long}\n\n")
    assert command("task", "predict", folder, name, "-o", "out.jsonl").status == 0
    answers = main_field(map(json.loads, Path("out.jsonl").read_text().splitlines()))
    assert (len(answers), answers[1]) == (3 if task == "entailment" else 4, expected[0])
    if task == "tag":
        assert list(map(len, answers)) == [0, len(expected[0]), 5000, 0]
    if task == "ner":
        assert answers[0] == answers[3] == []
        assert {long[e["start"] : e["end"]] for e in answers[2]} == {"Ada", "Paris"}
        assert answers[2][-1]["end"] > len(long) - 25


@pytest.mark.parametrize(
    ("task", "shapes"),
    [
        (
            "ner",
            {
                "inputs.spelling.filters.weight": (128, 3 * 16),
                "network.lstms.0.ahead.weight_ih_l0": (4 * 200, 50 + 128 + 384),
                "network.lstms.1.back.weight_ih_l0": (4 * 200, 400),
            },
        ),
        (
            "sentiment",
            {
                "network.project.0.weight": (300, 300 + 384),
                "network.integrator.ahead.weight_ih_l0": (4 * 300, 1800),
                "network.output.1.linear.weight": (4 * 1200, 2400),
                "network.output.3.linear.weight": (4 * 600, 1200),
                "network.output.5.linear.weight": (4 * 2, 600),
            },
        ),
        (
            "entailment",
            {
                "network.encoder.ahead.weight_ih_l0": (4 * 300, 300 + 384),
                "network.project.0.weight": (300, 2400),
                "network.composer.back.weight_hh_l0": (4 * 300, 300),
                "network.output.1.weight": (300, 2400),
            },
        ),
        (
            "qa",
            {
                "network.encoder.ahead.weight_ih_l0": (4 * 90, 300 + 100 + 384),
                "network.merge.weight": (180, 4 * 180),
                "network.ends.back.weight_ih_l0": (4 * 90, 360),
            },
        ),
        ("srl", {"network.layers.7.lstm.weight_hh_l0": (4 * 300, 300)}),
        (
            "coref",
            {
                "network.encoder.ahead.weight_ih_l0": (4 * 200, 300 + 100 + 384),
                "network.span.0.weight": (150, 800 + 784 + 20),
            },
        ),
    ],
)
def test_the_papers_shapes_take_a_step(task, shapes):
    model = tasks.train(
        task, train=write_task(task)[0], output="run", size="paper", elmo="mini", max_steps=1
    )
    found = weights("run")
    assert {name: tuple(found[name].shape) for name in shapes} == shapes
    assert model.mix["input"]["gamma"] != 1


def test_each_way_of_using_elmo(train):
    path = write_task("sentiment")[0]
    outcome = train(
        "sentiment", path, "--elmo-at", "output", "--elmo-layers", "top", "--layer-norm"
    )
    assert "ELMo mix at the output: the top layer" in outcome.stdout
    assert "6 more held out" in outcome.stderr
    assert read_model(Path("run/model.safetensors")).config.elmo.layer_norm
    assert "mix" not in train("sentiment", path, "--overwrite", elmo="none").stdout
    assert not [name for name in weights("run") if "mix" in name]
    train("sentiment", path, "--layer-norm", "--overwrite", elmo="none").assert_error(
        "--layer-norm"
    )


def test_lambda_holds_the_mix_near_the_mean(tiny):
    options = {"train": write_task("sentiment")[0], "elmo": tiny, "max_steps": 20, "threads": 1}
    free, held = (
        np.ptp(
            tasks.train("sentiment", output=f"{n}", penalty=n, **options).mix["input"]["weights"]
        )
        for n in (0, 100)
    )
    assert held < free / 3


def test_balance_takes_the_shares_of_the_labels_out():
    pd.DataFrame({"text": "same", "label": ["a"] * 36 + ["b"] * 4}).to_csv("in.csv", index=False)
    options = {"train": "in.csv", "dev": "in.csv", "elmo": None, "max_steps": 40, "batch_size": 40}
    plain, balanced = (
        tasks.train("sentiment", output=f"{flag}", balance=flag, threads=1, **options)
        for flag in (False, True)
    )
    assert plain.predict(["same"])[0]["probabilities"]["a"] > 0.8
    assert balanced.predict(["same"])[0]["probabilities"]["a"] == pytest.approx(0.5, abs=0.15)


def test_word_vectors_reach_words_that_training_lacks():
    vectors = {"lovely": 1, "superb": 1, "broken": -1, "smashed": -1}
    lines = [f"{word} {' '.join([str(sign)] * 8)}" for word, sign in vectors.items()]
    Path("vectors.txt").write_text("\n".join(["4 8", *lines]))
    path = write_task("sentiment")[0]
    options = {"elmo": "none", "word_vectors": "vectors.txt", "max_steps": 60, "threads": 1}
    tasks.train("sentiment", train=path, output="run", **options)
    Path("vectors.txt").unlink()
    answers = tasks.load("run").predict([f"it came and was {w}" for w in ("superb", "smashed")])
    assert main_field(answers) == ["praise", "complaint"]


def test_chinese_rows_work_with_no_flags(command):
    rng = np.random.default_rng(0)
    fillers = ["".join(rng.choice(list("这个酒店的房间我们住了一天"), 8)) for _ in range(60)]
    table = pd.DataFrame({"评价": ["好评", "差评"] * 30})
    table["内容"] = [
        f"{filler}很{label[0]}。" for filler, label in zip(fillers, table["评价"], strict=True)
    ]
    table.to_csv("in.csv", index=False)
    flags = "--max-steps", 80, "--threads", 1, "--elmo", "mini"
    outcome = command("task", "train", "sentiment", "--train", "in.csv", "-o", "run", *flags)
    assert "'内容' as the text" in outcome.stderr
    assert main_field(tasks.load("run").predict(["房间很差。", "酒店很好。"])) == ["差评", "好评"]


def test_a_users_own_tokens_stay_whole_and_an_unspaced_text_is_named():
    with pytest.warns(polyseme.PolysemeWarning, match="no spaces between its words"):
        example = ExampleTokenizer("whitespace")(Record(("小李住在南山图书馆旁边。",), None, ""))
    assert example.n_tokens == 1


def test_vectors_are_made_once_where_there_is_room_and_are_the_same_anyway(elmo, monkeypatch):
    sentences, made, embed = [("a", "b"), ("c",), ("a", "b"), ("d", "e", "f")], [], elmo.embed
    expected = [layers.astype(np.float16) for layers in embed(map(list, sentences))]
    pieces = [ExampleTokenizer("words")(Record((list(own),), None, "")) for own in sentences]
    monkeypatch.setattr(
        elmo, "embed", lambda some, **kw: made.extend(some := [*some]) or embed(some, **kw)
    )
    for n_bytes, folder, n_made in (10**6, None, 3), (0, None, 6), (expected[0].nbytes, "cache", 3):
        made.clear()
        bilm = FrozenBilm(elmo, top_only=False, n_bytes=n_bytes, folder=folder)
        for _ in range(2):
            np.testing.assert_equal(list(map(bilm.embed(pieces, {}).get, sentences)), expected)
        bilm.close()
        assert len(made) == n_made
    assert not list(Path("cache").iterdir())


def test_the_best_model_is_kept_and_patience_ends_the_run(monkeypatch):
    scores = iter([0.1, 0.5, 0.7, 0.6, 0.6, 0.9])
    monkeypatch.setattr("polyseme.tasks.ner.task.Ner.score", lambda *_: {"score": next(scores)})
    monkeypatch.setattr("polyseme.tasks.training.job._FEWEST_STEPS", 1)
    records, options = [], {"elmo": None, "batch_size": 18, "patience": 2, "threads": 1}
    path = write_task("ner")[0]
    model = tasks.train("ner", train=path, output="run", on_record=records.append, **options)
    assert (model.dev_score, model.n_steps, records[-1]["step"]) == (0.7, 4, 8)


def test_a_limit_in_minutes_ends_the_run_with_its_rate_low(monkeypatch):
    clock = iter(range(10**6))
    monkeypatch.setattr(
        "polyseme.training.loop.time", type("", (), {"monotonic": lambda: next(clock)})
    )
    records, options = [], {"elmo": None, "max_minutes": 0.5, "started": 0, "threads": 1}
    tasks.train(
        "ner", train=write_task("ner")[0], output="run", on_record=records.append, **options
    )
    assert 10 < records[-1]["step"] < 30
    assert records[-1]["learning_rate"] < max(r.get("learning_rate", 0) for r in records) / 5
    assert next(clock) <= 30


def test_an_interrupted_run_resumes_to_the_same_model(tiny):
    options = {"train": write_task("ner")[0], "elmo": tiny, "threads": 1}
    tasks.train("ner", output="whole", max_steps=50, **options)

    sent = []

    def interrupt(update):
        if update.done > 1000 and not sent:
            sent.append(update)
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt, match="resume"):
        tasks.train("ner", output="run", max_steps=50, progress=interrupt, **options)
    with pytest.raises(ModelError, match="resume=True"):
        tasks.load("run")
    with pytest.raises(UsageError, match="another `seed`"):
        tasks.train("ner", output="run", resume=True, seed=1, **options)
    for _ in range(2):  # a finished run stays as it is
        tasks.train("ner", output="run", resume=True, **options)
        assert_same_weights("run", "whole")
    Path("run/model.safetensors").unlink()
    assert tasks.train("ner", output="run", resume=True, overwrite=True, **options).n_steps == 50


@posix_only
@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_model(command):
    flags = ["task", "train", "ner", "--train", str(write_task("ner")[0]), "--threads", "1"]
    flags += ["--elmo", "mini", "--max-steps", "200", "-o"]
    with subprocess.Popen([*COMMAND, *flags, "run"], stderr=subprocess.DEVNULL) as process:
        while not Path("run/model.safetensors").exists() and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert command(*flags, "run", "--resume").status == command(*flags, "whole").status == 0
    assert_same_weights("run", "whole")


def test_no_model_is_overwritten_unasked(train, trained):
    path = write_task("sentiment")[0]
    train("sentiment", path)
    before = Path("run/model.safetensors").read_bytes()
    train("sentiment", path, "--seed", 1).assert_error("already holds", "--overwrite")
    train("sentiment", "absent.csv", "--overwrite").assert_error("absent.csv")
    Path("run/training.safetensors").unlink()
    train("sentiment", path, "--seed", 1, "--resume").assert_error("already holds")
    assert Path("run/model.safetensors").read_bytes() == before
    assert train("sentiment", path, "--seed", 1, "--overwrite").status == 0
    assert Path("run/model.safetensors").read_bytes() != before
    shutil.copy(trained / "model.safetensors", "run")
    train("sentiment", path, "--overwrite").assert_error("where a task model is needed")


def test_the_bilm_may_move_and_no_other_will_do(train, command, tiny_copy):
    train("entailment", path := write_task("entailment")[0], elmo=tiny_copy)
    expected = command("task", "predict", "run", path).records
    tiny_copy.rename("moved")
    command("task", "predict", "run", path).assert_error("isn't there now", "--elmo")
    assert command("task", "predict", "run", path, "--elmo", "moved").records == expected
    command("task", "predict", "run", path, "--elmo", "mini").assert_error("not the biLM")


def test_mistakes_in_python(learnt):
    with pytest.raises(UsageError, match="got one string"):
        learnt("ner")[1].predict("Ada sings.")
    with pytest.raises(UsageError, match="pairs"):
        learnt("entailment")[1].predict(["A cat sleeps.", "It rests."])
    with pytest.raises(UsageError, match="`warm_up` has no meaning with elmo='none'"):
        tasks.train("ner", train="x", output="run", elmo=None, warm_up="auto")
    with pytest.raises(DataError, match="absent"):
        learnt("ner")[1].evaluate("absent")
    pairs().assign(label="maybe").to_csv("in.csv", index=False)
    with pytest.warns(polyseme.PolysemeWarning, match="in.csv:2: the label 'maybe'"):
        assert learnt("entailment")[1].evaluate("in.csv")["score"] == 0


def assert_agrees_with_seqeval(model, path, truths):
    from seqeval.metrics import classification_report

    scores, tags = model.evaluate(path), [answer["tags"] for answer in model.predict(path)]
    theirs = classification_report(truths, tags, output_dict=True, zero_division=0)
    assert 0 < scores["score"] < 1
    for name, ours in {**scores["types"], "micro avg": scores}.items():
        figures = [ours[key] for key in ("precision", "recall", "f1", "n_spans")]
        assert figures == pytest.approx(list(theirs[name].values()))


def test_span_f1_agrees_with_seqeval(learnt):
    rows = entities(60)  # with other types, ends and gaps than the model has learnt
    for entity in [entity for row in rows for entity in row["entities"]][::4]:
        entity["label"] = "LOC"
    for row in rows[::7]:
        row["entities"] = [{**e, "text": e["text"].split()[0]} for e in row["entities"][1:]]
    (path := Path("in.conll")).write_text(as_conll(rows, "IOB1"))
    assert_agrees_with_seqeval(learnt("ner")[1], path, [tags_in(row, "IOB1") for row in rows])


@pytest.mark.slow
def test_span_f1_agrees_with_seqeval_on_conll_2003():
    dev, test = (shared(f"data/conll2003/eng.{name}.gz") for name in ("testa", "testb"))
    model = tasks.train("ner", train=dev, output="run", elmo="mini", max_steps=100)
    truths = [tags for _, tags, _ in TaggedFile(test, ReadOptions(target="-1"))]
    assert_agrees_with_seqeval(model, test, truths)
