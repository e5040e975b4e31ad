import functools
import os
import shutil
import signal
import sys
import warnings

import pytest
from hypothesis import settings
from reference import make_weights
from support import Outcome, grammar_text
from support.task_data import LEARNING, write_task

import polyseme
from polyseme import cli

settings.register_profile("repeatable", derandomize=True, database=None, deadline=None)
settings.load_profile("repeatable")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before any test imports onnxruntime
# A shell starts background jobs with Ctrl-C ignored, and the tests of it would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    monkeypatch.setenv("POLYSEME_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.delenv("POLYSEME_ISA", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def seeded(tmp_path_factory):
    """The folder of a seeded model, given its size."""
    root = tmp_path_factory.mktemp("models")

    @functools.cache
    def folder(size):
        make_weights.write(size, root / size)
        return root / size

    yield folder
    shutil.rmtree(root)


@pytest.fixture(scope="session")
def tiny(seeded):
    return seeded("tiny")


@pytest.fixture
def tiny_copy(tiny, tmp_path):
    return shutil.copytree(tiny, tmp_path / "model")


@pytest.fixture(scope="session")
def elmo(tiny):
    return polyseme.load(tiny)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "corpus.txt"
    path.write_text(grammar_text(1000))
    return path


@pytest.fixture(scope="session")
def trained(corpus, tmp_path_factory):
    """The folder of a run that has learnt the corpus."""
    from polyseme.pretrain import pretrain

    folder = tmp_path_factory.mktemp("runs") / "trained"
    pretrain(corpus, folder, size="tiny", max_steps=150, batch_size=16, unroll=16, threads=1)
    return folder


@pytest.fixture
def command(monkeypatch, capsys):
    """Run the command line in this process, which is much quicker than starting another."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["polyseme", *map(str, arguments)])
        with warnings.catch_warnings():
            warnings.simplefilter("always", polyseme.PolysemeWarning)
            with pytest.raises(SystemExit) as stop:
                cli.main()
        return Outcome(stop.value.code, *capsys.readouterr())

    return run


def _with_defaults(flags, defaults):
    return [*(part for pair in defaults.items() if pair[0] not in flags for part in pair), *flags]


@pytest.fixture
def embed(command, tiny, tmp_path):
    """Write a file and run `polyseme embed` on it with the tiny model."""

    def run(name, content, *flags):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return command("embed", name, *_with_defaults(flags, {"--model": tiny}))

    return run


@pytest.fixture
def fit(command):
    """Fit a classifier called `saved` to a DataFrame, or to a file, whose target is `kind`."""

    def run(table, *flags, fails=False):
        if not isinstance(table, str):
            table.to_csv("train.csv", index=False)
            table = "train.csv"
        defaults = {"--target": "kind", "-o": "saved", "--features": "words"}
        outcome = command("classify", "fit", table, *_with_defaults(flags, defaults))
        assert outcome.status == fails, outcome.stderr
        return outcome

    return run


@pytest.fixture(scope="session")
def learnt(tmp_path_factory, tiny):
    """A task's folder, model, inputs and answers, after it has learnt its tiny set."""
    from polyseme import tasks

    root = tmp_path_factory.mktemp("tasks")

    @functools.cache
    def learn(task):
        path, inputs, expected = write_task(task, root)
        options = {"elmo": tiny, "elmo_at": "both", "threads": 1, **LEARNING[task]}
        model = tasks.train(task, train=path, dev=path, output=root / task, **options)
        return root / task, model, inputs, expected

    return learn


@pytest.fixture(scope="session")
def exported(learnt):
    """The ONNX file of a task's learnt model."""
    from polyseme import tasks

    return functools.cache(
        lambda task: tasks.export(at := learnt(task)[0], at.with_suffix(".onnx"))
    )
