"""A loaded model under threads, after a fork, and behind the manual's web service."""

import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import pytest
import requests
from support import REFERENCE, posix_only
from support.task_data import main_field, nearly

from polyseme import tasks

ROOT = Path(__file__).parents[2]
FORK = """
import os, signal, sys
from polyseme import tasks
model, texts = tasks.load(sys.argv[1], threads=2), ["Ada went to Paris ."] * 500
expected = model.predict(texts)
if sys.argv[1].endswith(".onnx"):
    assert not {"torch", "onnx", "pandas", "scipy", "sklearn"} & sys.modules.keys()
else:
    import torch
    torch.set_num_threads(2)
    torch.ones(1 << 20).exp()  # which starts OpenMP's threads, as loading a larger model does
if not (child := os.fork()):
    signal.alarm(60)
    sys.exit(model.predict(texts) != expected)  # and Python's own exit must not hang either
sys.exit(os.waitpid(child, 0)[1] != 0)
"""


@pytest.mark.parametrize("task", ["ner", "coref"])
def test_threads_share_a_model(learnt, exported, task):
    folder, model, inputs, _ = learnt(task)
    batches = [inputs[n % 8 :] for n in range(12)]
    expected = list(map(model.predict, batches))
    for path in folder, exported(task):
        with ThreadPoolExecutor(6) as threads:
            assert list(threads.map(tasks.load(path, threads=2).predict, batches)) == nearly(
                expected
            )


def test_a_pickle_needs_no_file_of_the_task_model(learnt, exported):
    folder, model, inputs, _ = learnt("ner")
    copies = shutil.copy(folder / "model.safetensors", "."), shutil.copy(exported("ner"), ".")
    for path in copies:
        pickled = pickle.dumps(tasks.load(path))
        Path(path).unlink()
        assert pickle.loads(pickled).predict(inputs) == nearly(model.predict(inputs))


def test_a_model_on_a_bilm_with_a_softmax_can_be_pickled():
    model, texts = tasks.load(REFERENCE / "task-v1.safetensors"), ["Ada went to Paris ."]
    assert pickle.loads(pickle.dumps(model)).predict(texts) == model.predict(texts)


@posix_only
@pytest.mark.parametrize("form", [pytest.param("trained", marks=pytest.mark.slow), "exported"])
def test_a_forked_child_predicts(learnt, exported, form):
    path = exported("ner") if form == "exported" else learnt("ner")[0]
    unlimited = {key: value for key, value in os.environ.items() if "NUM_THREADS" not in key}
    command = [sys.executable, "-c", FORK, path]
    done = subprocess.run(command, env=unlimited, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


def test_onnx_runtimes_telemetry_is_turned_off(exported, monkeypatch):
    path = exported("ner")
    import_module("onnxruntime")  # first, so that this test can't start it
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    tasks.load(path)
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_the_guides_service(learnt, exported):
    script, (_, _, texts, expected) = ROOT / "examples/serve.py", learnt("ner")
    assert script.read_text() in (ROOT / "docs/guides/shipping.md").read_text("utf-8")
    command = [sys.executable, script, exported("ner"), "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()

            def post(value):
                return requests.post(address, json=value, timeout=60)

            with ThreadPoolExecutor(4) as clients:
                replies = list(clients.map(post, ([text] for text in texts[:8])))
            assert main_field(reply.json()[0] for reply in replies) == expected[:8]
            refused = post({"text": 1})
            assert (refused.status_code, "Expected a list" in refused.text) == (400, True)
        finally:
            server.kill()
