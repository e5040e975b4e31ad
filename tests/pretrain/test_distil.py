"""`polyseme pretrain --teacher`."""

import json
import os
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.numpy import load_file
from safetensors.torch import save_file
from support import grammar_text, posix_only
from support.jobs import make_job, stop_after, torchrun
from support.teachers import describe_pooling, write_teacher

import polyseme
from polyseme import UsageError
from polyseme.checkpoint import open_checkpoint
from polyseme.errors import Interrupted
from polyseme.pretrain import pretrain
from polyseme.pretrain.distil import batches
from polyseme.pretrain.distil.alignment import join_words
from polyseme.pretrain.distil.targets import TargetMaps, layer_groups
from polyseme.pretrain.distil.teacher import Teacher
from polyseme.training import RunFolder

pytestmark = pytest.mark.filterwarnings("ignore:Held-out perplexity rose")

CPU = torch.device("cpu")
SETTINGS = {"size": "tiny", "batch_size": 16, "unroll": 16, "threads": 1}
TEXT = sorted(set(grammar_text(200, seed=1).splitlines()))
INT8 = 0.15  # the error of values near 1, after three layers of int8 products


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    return write_teacher(tmp_path_factory.mktemp("teacher"))


@pytest.fixture(scope="module")
def student(corpus, teacher, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "student"
    pretrain(corpus, folder, teacher=teacher, max_steps=150, **SETTINGS)
    return folder


def hidden_states(folder, text):
    """By `transformers` alone: (n_layers + 1, n_pieces, dim)."""
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")
    model = transformers.AutoModel.from_pretrained(folder)
    return torch.cat(model(**inputs, output_hidden_states=True).hidden_states).detach()


def cosines(vectors):
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return (unit @ unit.T)[np.triu_indices(len(unit), 1)]


def agreement(model, teacher, change=str):
    theirs = Teacher(str(teacher), CPU).read([line.split() for line in TEXT]).sentences.numpy()
    ours = polyseme.load(model).encode(map(change, TEXT))
    return np.corrcoef(cosines(ours), cosines(theirs - theirs.mean(axis=0)))[0, 1]


def test_the_student_learns_which_sentences_its_teacher_finds_alike(student, trained, teacher):
    assert agreement(student, teacher) > 0.85 > 0.7 > agreement(trained, teacher)
    assert agreement(student, teacher, str.upper) > 0.75
    first, *_, last = RunFolder(student).records()
    assert first["teacher_cosine"] < 0.3 < 0.85 < last["teacher_cosine"]


def test_the_student_is_still_a_language_model(student):
    first, *_, last = RunFolder(student).records()
    assert last["perplexity"] < first["perplexity"] / 2
    assert polyseme.load(student).embed(["a dog"])[0].shape == (3, 2, 32)
    with open_checkpoint(student) as model:
        assert set(model.words[3:]) == set(grammar_text(1000).split())


def test_adapting_a_student_with_no_teacher_keeps_its_sentence_vectors(student, corpus):
    options = SETTINGS | {"size": None, "learning_rate": 0.03}
    pretrain(corpus, "run", from_model=student, max_steps=60, **options)
    before, after = polyseme.load(student), polyseme.load("run")
    with open_checkpoint(student) as model:
        weight, bias = model.linear("sentence")
    stale = after.encode(TEXT, layers="concat") @ weight + bias
    stale_error, error = (
        np.square(x - before.encode(TEXT)).mean() for x in (stale, after.encode(TEXT))
    )
    assert error < stale_error / 10


def test_the_command_joins_teachers_and_starts_from_a_model(command, corpus, trained, teacher):
    others = ["--sentence-teacher", teacher, "--sentence-teacher", write_teacher("other", seed=1)]
    flags = ["--teacher", teacher, *others, "--from", trained, "--batch-size", 4, "--max-steps", 2]
    said = command("pretrain", corpus, "-o", "run", *flags)
    assert (said.status, "cosine with the teacher" in said.stderr) == (0, True)
    first = RunFolder("run").records()[0]["perplexity"]
    assert first == pytest.approx(RunFolder(trained).records()[-1]["perplexity"], rel=0.05)


def test_a_stopped_run_ends_as_an_unbroken_one(corpus, teacher):
    options = SETTINGS | {"teacher": teacher, "max_steps": 12}
    pretrain(corpus, "whole", **options)
    with pytest.raises(Interrupted):
        pretrain(corpus, "run", progress=stop_after(5), **options)
    with pytest.raises(UsageError, match="not the teachers that the run began with"):
        pretrain(corpus, "run", resume=True, teacher=write_teacher("other", seed=1))
    pretrain(corpus, "run", resume=True, threads=1)
    np.testing.assert_equal(*(load_file(f"{run}/model.safetensors") for run in ("run", "whole")))


@posix_only
@pytest.mark.slow
def test_two_processes_share_a_run(corpus, teacher):
    flags = ["--size=tiny", "--batch-size=16", "--unroll=16", "--max-steps=150"]
    torchrun("-m", "polyseme", "pretrain", corpus, "-o", "run", "--teacher", teacher, *flags)
    assert agreement("run", teacher) > 0.85


def test_each_sentence_is_labelled_once_and_few_labels_are_kept(corpus, teacher, monkeypatch):
    monkeypatch.setattr(batches, "_GAP_TOKENS", 512)
    job = make_job(corpus, teacher=teacher, batch_size=16, unroll=16)
    labelled, label, most_kept = Counter(), TargetMaps.forward, 0

    def counting(maps, sentences):
        labelled.update(" ".join(words) for words in sentences if len(words) > 1)
        return label(maps, sentences)

    monkeypatch.setattr(TargetMaps, "forward", counting)
    for step in range(job.steps_per_epoch):
        job.loss(step)
        most_kept = max(most_kept, len(job._labelled))
    assert labelled == Counter(corpus.read_text().splitlines())
    assert most_kept <= 6 < job.batches.n_batches / 3


def test_words_are_spaced_as_people_write_them():
    words = ["I", "do", "n't", "(", "$", "5", ")", ",", "房间", "很", "好", "。"]
    text, spans = join_words(words)
    assert text == "I don't ($5),房间很好。"
    assert [text[start:end] for start, end in spans] == words


def test_a_word_gets_the_mean_of_the_pieces_that_overlap_it(teacher):
    # [CLS] the d ##o ##n ' t [SEP], and a word past the teacher's last position
    found = Teacher(str(teacher), CPU).read([["the", "do", "n't"], ["a"] * 37], [[0], [2, 3]])
    states = hidden_states(teacher, "the don't")
    groups = torch.stack([states[0], states[2] + states[3]], dim=1)
    expected = torch.stack([groups[1], groups[2:4].mean(dim=0), groups[4:7].mean(dim=0)])
    torch.testing.assert_close(found.words[:3], expected, atol=INT8, rtol=0)
    assert found.has_pieces.tolist() == [True] * 39 + [False]


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda x: x[0]),
        ({"pooling_mode_max_tokens": True}, lambda x: x.amax(dim=0)),
        ({"pooling_mode": "lasttoken"}, lambda x: x[-1]),
        ({"pooling_mode": "mean", "include_prompt": True}, lambda x: x.mean(dim=0)),
        ({"pooling_mode": "mean", "include_prompt": False}, lambda x: x[3:].mean(dim=0)),
    ],
)
def test_a_teacher_uses_its_own_pooling_and_prompt(teacher, pooling, pool):
    folder = describe_pooling(shutil.copytree(teacher, Path("own")), prompt="q: ", **pooling)
    found = Teacher("own", CPU).read([["the", "cat"] * 4, ["the", "cat"] * 4 + ["."]], [[3]])
    states = hidden_states(folder, "q: " + "the cat " * 4)[-1]
    assert torch.cosine_similarity(found.sentences[0], pool(states), dim=0) > 0.999
    torch.testing.assert_close(found.words[:8, 0], states[3:-1], atol=INT8, rtol=0)


def test_a_dense_layer_after_the_pooling(teacher):
    folder = shutil.copytree(teacher, Path("own"))
    describe_pooling(folder, pooling_mode="cls", more=["Dense", "Normalize"])
    (folder / "Dense").mkdir()
    config = {"in_features": 24, "out_features": 5, "bias": False}
    (folder / "Dense/config.json").write_text(json.dumps(config))
    save_file({"linear.weight": torch.eye(5, 24)}, folder / "Dense/model.safetensors")
    expected = hidden_states(folder, "a dog")[-1, 0, :5].tanh()
    assert torch.cosine_similarity(Teacher("own", CPU).read([["a", "dog"]])[0], expected) > 0.999


@pytest.mark.parametrize(
    ("n_teacher_layers", "groups"),
    [(12, [[5, 6, 7, 8], [9, 10, 11, 12]]), (6, [[3, 4], [5, 6]]), (1, [[1], [1]])],
)
def test_each_lstm_layer_has_teacher_layers(n_teacher_layers, groups):
    assert layer_groups(n_teacher_layers, 2) == groups


@pytest.mark.parametrize(
    ("spoil", "phrase"),
    [
        (shutil.rmtree, "neither a folder nor"),
        (lambda folder: (folder / "config.json").unlink(), "no config.json"),
        (lambda folder: save_file({}, folder / "model.safetensors"), "lack the weights"),
        (lambda folder: write_teacher(folder, family="GPT2"), "only from left to right"),
        (lambda folder: describe_pooling(folder, pooling_mode="weightedmean"), "weightedmean"),
        (lambda folder: describe_pooling(folder, pooling_mode="cls", more=["LSTM"]), "LSTM module"),
    ],
)
def test_a_teacher_that_cannot_serve_is_refused_before_the_corpus_is_read(
    command, teacher, spoil, phrase
):
    spoil(shutil.copytree(teacher, Path("bad")))
    said = command("pretrain", "unread.txt", "-o", "run", "--teacher", "bad")
    said.assert_error("bad can't serve as a teacher", phrase)
    assert not os.path.exists("run")


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ([], "of this corpus's pieces are unknown to it"),
        (["--recipe", "paper"], "--recipe paper doesn't apply"),
        (["--teacher-prompt", "a", "--teacher-prompt", "b"], "once for each"),
    ],
)
def test_other_mistakes(command, teacher, flags, phrase):
    Path("in.txt").write_text("собака спит\n" * 3, encoding="utf-8")
    arguments = ["pretrain", "in.txt", "-o", "run", "--size", "tiny", "--teacher", teacher, *flags]
    command(*arguments).assert_error(phrase)


def test_a_sentence_teacher_needs_a_teacher(command, corpus, teacher):
    said = command("pretrain", corpus, "-o", "run", "--sentence-teacher", teacher)
    said.assert_error("--sentence-teacher needs --teacher")
