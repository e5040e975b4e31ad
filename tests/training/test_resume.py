"""Runs that are stopped, killed, moved or shared between processes."""

import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from support import COMMAND, grammar_text, jobs, posix_only
from support.jobs import stop_after, torchrun

import polyseme
from polyseme import TrainingError
from polyseme.errors import Interrupted
from polyseme.pretrain import pretrain
from polyseme.pretrain.job import PretrainingJob
from polyseme.training import ProcessGroup, RunFolder

# Which steps are evaluated depends on the clock, and these short runs are noisy.
pytestmark = pytest.mark.filterwarnings("ignore:Held-out perplexity rose")

SETTINGS = {"size": "tiny", "batch_size": 16, "unroll": 16, "negatives": 9, "threads": 1}
FLAGS = [f"--{key.replace('_', '-')}={value}" for key, value in SETTINGS.items()]


def assert_same_run(first, second):
    for name in ("training.safetensors", "model.safetensors"):
        np.testing.assert_equal(*(load_file(Path(run, name)) for run in (first, second)))


def wait_for_step(process, step):
    while not (records := RunFolder("run").records()) or records[-1]["step"] < step:
        assert process.poll() is None, "the run ended too soon"
        time.sleep(0.002)


@pytest.mark.parametrize(
    "settings",
    [
        {"epochs": 1.5},
        {"max_steps": 40, "recipe": "paper"},
        {"max_steps": 40, "precision": "float32", "threads": 2, "dropout": 0.3},
        {"max_steps": 40, "size": None, "from_model": "model"},
    ],
    ids=["epochs", "paper", "float32", "adapting"],
)
def test_a_stopped_run_ends_as_an_unbroken_one(corpus, tiny_copy, settings):
    settings = SETTINGS | settings
    whole = pretrain(corpus, "whole", **settings)
    with pytest.raises(Interrupted, match=r"after step 7, .* resume=True"):
        pretrain(corpus, "run", progress=stop_after(7), **settings)
    with pytest.raises(Interrupted, match="after step 33,"):
        pretrain(corpus, "run", resume=True, progress=stop_after(26), **settings)

    # The folder and the corpus move, the first model goes, and the settings are left out.
    shutil.rmtree(tiny_copy)
    machine = {key: settings[key] for key in ("threads", "precision") if key in settings}
    moved = shutil.copy(corpus, "moved.txt"), shutil.move("run", "moved")
    resumed = pretrain(*moved, resume=True, **machine)
    assert_same_run("whole", "moved")
    assert [r["step"] for r in resumed.records] == [r["step"] for r in whole.records]


@posix_only
@pytest.mark.slow
def test_a_run_killed_at_a_random_step_ends_as_an_unbroken_one(corpus):
    pretrain(corpus, "whole", max_steps=120, **SETTINGS)
    arguments = [*COMMAND, "pretrain", corpus, "-o", "run", *FLAGS, "--max-steps=120"]
    step = random.randrange(1, 80)
    print("killed after step", step)
    with subprocess.Popen([*arguments, "--save-every=3"]) as process:
        wait_for_step(process, step)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    with open("run/log.jsonl", "a") as log:
        log.write('{"step": 1')
    resumed = pretrain(corpus, "run", resume=True, threads=1)
    assert_same_run("whole", "run")
    assert [record["step"] for record in resumed.records] == list(range(121))


@posix_only
@pytest.mark.parametrize(
    "number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)]
)
def test_a_signal_saves_and_says_how_to_resume(command, corpus, number):
    arguments = ["pretrain", corpus, "-o", "run", *FLAGS, "--max-steps=2000"]
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as process:
        wait_for_step(process, 1)
        command(*arguments, "--resume").assert_error("Another run is training in run")
        process.send_signal(number)
        said = process.communicate()[1]
    assert process.returncode == 128 + number
    step = RunFolder("run").snapshot().clock.step
    assert f"Stopped after step {step}," in said.splitlines()[-1]
    assert "--resume" in said.splitlines()[-1]
    assert polyseme.load("run").dim == 32


def test_a_run_goes_on_on_another_kind_of_cpu(corpus, monkeypatch):
    whole = pretrain(corpus, "whole", max_steps=60, **SETTINGS)
    with pytest.raises(Interrupted):
        pretrain(corpus, "run", max_steps=60, progress=stop_after(30), **SETTINGS)
    monkeypatch.setenv("POLYSEME_ISA", "numpy")
    resumed = pretrain(corpus, "run", resume=True, threads=2)
    assert resumed.n_tokens == whole.n_tokens
    assert resumed.perplexity == pytest.approx(whole.perplexity, rel=0.03)


def test_a_finished_run_is_left_alone_or_given_more_steps(corpus):
    first = pretrain(corpus, "run", max_steps=3, resume=True, **SETTINGS)
    shutil.copytree("run", "copy")
    assert pretrain(corpus, "run", resume=True).records == first.records
    assert_same_run("run", "copy")
    assert pretrain(corpus, "run", resume=True, max_steps=5).n_steps == 5


@pytest.mark.parametrize(
    ("arguments", "phrases"),
    [
        (["in.txt"], ["run already holds a run", "--resume"]),
        (["other.txt", "--resume"], ["not the corpus that the run began with"]),
        (["in.txt", "--resume", "--tokenizer", "chars"], ["--tokenizer words"]),
        (["in.txt", "--resume", "--size", "mini"], ["another size"]),
        (["in.txt", "--resume", "--seed", 1, "--unroll", 5], ["--seed 0", "--unroll 16"]),
        (["in.txt", "--resume", "--from", "run"], ["no --from"]),
    ],
)
def test_another_run_is_not_disturbed(command, corpus, trained, arguments, phrases):
    shutil.copytree(trained, "run")
    shutil.copy(corpus, "in.txt")
    Path("other.txt").write_text(grammar_text(1000, seed=1))
    command("pretrain", "-o", "run", *arguments).assert_error(*phrases)
    for path in trained.iterdir():
        assert Path("run", path.name).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("flags", [[], ["--resume"]])
def test_a_folder_that_holds_a_model_is_refused(command, corpus, tiny_copy, flags):
    command("pretrain", corpus, "-o", tiny_copy, *flags).assert_error("already holds weights.hdf5")


def test_checkpoints_that_cannot_be_read(command, corpus, trained):
    path = Path(shutil.copytree(trained, "run"), "training.safetensors")
    path.write_bytes(path.read_bytes()[:-100])
    command("pretrain", corpus, "-o", "run", "--resume").assert_error("truncated or damaged")


def test_a_limit_that_is_already_spent_does_not_end_the_run(command, corpus):
    with pytest.raises(Interrupted):
        pretrain(corpus, "run", max_steps=9, progress=stop_after(5), **SETTINGS)
    command("pretrain", corpus, "-o", "run", "--resume", "--max-steps=4").assert_error(
        "had 5 steps"
    )
    assert pretrain(corpus, "run", resume=True).n_steps == 9


@pytest.mark.parametrize(("recipe", "rate"), [("default", 1e30), ("paper", 1e30), ("default", 30)])
def test_a_rate_that_is_far_too_high(command, corpus, recipe, rate):
    arguments = ["pretrain", corpus, "-o", "run", *FLAGS, "--max-steps=20", "--recipe", recipe]
    command(*arguments, "--learning-rate", rate).assert_error("diverged", "step 0 is kept")
    assert np.isfinite(polyseme.load("run").encode(["a dog"])).all()
    assert command(*arguments, "--learning-rate=0.01", "--resume").status == 0


def test_a_loss_that_is_not_finite_keeps_the_last_good_checkpoint(corpus, monkeypatch):
    pretrain(corpus, "whole", max_steps=20, **SETTINGS)
    loss = PretrainingJob.loss

    def spoilt(job, step):
        if step == 12:
            job.model.bilm.lstm.layers[0].weight.data[0, 0, 0] = torch.nan
        return loss(job, step)

    with monkeypatch.context() as patch:
        patch.setattr(PretrainingJob, "loss", spoilt)
        with pytest.raises(TrainingError, match=r"at step 13 the \w+ is no longer finite"):
            pretrain(corpus, "run", max_steps=20, save_every=5, **SETTINGS)
    assert 10 <= RunFolder("run").snapshot().clock.step <= 12
    pretrain(corpus, "run", resume=True, threads=1)
    assert_same_run("whole", "run")


@posix_only
@pytest.mark.slow
def test_two_processes_give_the_gradients_of_one_with_the_joined_batch(corpus, trained):
    torchrun(jobs.__file__, corpus, trained)
    expected = jobs.all_gradients(corpus, trained, ProcessGroup())
    assert all(gradient.any() for gradients in expected for gradient in gradients.values())
    for rank in range(2):
        torch.testing.assert_close(torch.load(f"gradients-{rank}.pt"), expected, atol=1e-5, rtol=0)


@posix_only
@pytest.mark.slow
def test_two_processes_take_over_a_run_and_hand_it_back(corpus):
    settings = SETTINGS | {"precision": "float32", "dropout": 0, "recipe": "paper"}
    settings["learning_rate"] = 0.02  # calm enough that rounding errors don't grow
    whole = pretrain(corpus, "whole", max_steps=15, **settings)
    pretrain(corpus, "run", max_steps=5, **settings)
    flags = ("--resume", "--max-steps=10", "--precision=float32")
    said = torchrun("-m", "polyseme", "pretrain", corpus, "-o", "run", *flags)
    assert said.count("in each of 2 processes") == said.count("Trained for 10 steps") == 1
    resumed = pretrain(corpus, "run", resume=True, max_steps=15, **settings)
    assert resumed.n_tokens == whole.n_tokens
    found, expected = (load_file(f"{run}/training.safetensors") for run in ("run", "whole"))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@posix_only
@pytest.mark.slow
def test_two_processes_start_a_run_with_a_limit_in_minutes(corpus):
    torchrun("-m", "polyseme", "pretrain", corpus, "-o", "run", "--size=tiny", "--max-minutes=0.2")
    first, *_, last = RunFolder("run").records()
    assert last["perplexity"] < first["perplexity"] / 2
    assert RunFolder("run").snapshot().description["plan"]["recipe"]["batch_size"] == 96


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"from_model": "mini"}, "from_model=.*trained"),
        ({"new_softmax": True}, "no `new_softmax`"),
        ({"tokenizer": "chars"}, "tokenizer='words'"),
    ],
)
def test_an_adapting_run_is_not_resumed_from_another_start(corpus, trained, change, phrase):
    settings = {"from_model": trained, "pretokenized": True, "batch_size": 4, "threads": 1}
    pretrain(corpus, "run", max_steps=1, **settings)
    with pytest.raises(polyseme.UsageError, match=f"began with {phrase}"):
        pretrain(corpus, "run", max_steps=2, resume=True, **settings | change)
