"""What only a GPU can show. The parity tests run on one too, where there is one."""

import numpy as np
import pytest
import torch
from support import LEAST_COSINE, SENTENCES, assert_close, grammar_text, mean_cosines
from support.task_data import LEARNING, NAMES, main_field, write_task

import polyseme
from polyseme import tasks
from polyseme.nn import Elmo
from polyseme.pretrain import pretrain

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_many_runs_at_once_and_a_long_sequence_give_the_cpus_vectors():
    sentences = [f"It was {n} times as long .".split() * (n % 5) for n in range(5000)]
    sentences[7] *= 100
    cpu, gpu = polyseme.load(warm_up="auto"), polyseme.load(warm_up="auto", device="cuda")
    assert_close(gpu.embed(sentences), expected := cpu.embed(sentences), 5e-5)
    assert_close(gpu.encode(sentences), cpu.encode(sentences), 5e-5)
    assert_close(gpu.score(sentences[:5]), cpu.score(sentences[:5]), 1e-4)
    narrow = polyseme.load(warm_up="auto", device="cuda", precision="bfloat16")
    cosines = mean_cosines(list(narrow.stream(sentences)), expected)
    assert LEAST_COSINE["bfloat16"] < cosines.min() < 1


def test_a_student_learns_from_its_teacher(corpus, tmp_path):
    from support.teachers import write_teacher  # transformers takes seconds to import

    (folder := tmp_path / "teacher").mkdir()
    settings = {"size": "tiny", "batch_size": 16, "unroll": 16, "max_steps": 150, "device": "cuda"}
    records = pretrain(corpus, "run", teacher=write_teacher(folder), **settings).records
    assert records[-1]["teacher_cosine"] > records[0]["teacher_cosine"] + 0.3


def test_the_modules_give_the_cpus_gradients(tiny):
    gradients = []
    for device in "cpu", "cuda":
        elmo = Elmo(tiny, layer_norm=True, trainable=True).to(device)
        elmo(elmo.prepare(SENTENCES).to(device)).mixes[0].sin().mean().backward()
        gradients.append([parameter.grad.cpu() for parameter in elmo.parameters()])
    torch.testing.assert_close(*gradients, rtol=0, atol=5e-5)


@pytest.mark.filterwarnings("ignore:Held-out perplexity rose")
@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_a_bilm_learns_and_its_run_goes_on(corpus, recipe):
    options = {"size": "tiny", "recipe": recipe, "batch_size": 16, "unroll": 16, "device": "cuda"}
    first = pretrain(corpus, "run", max_steps=100, **options)
    result = pretrain(corpus, "run", max_steps=150, resume=True, **options)
    assert result.perplexity < first.records[0]["perplexity"] / 4
    on_cpu = polyseme.load("run").perplexity(grammar_text(100, seed=1).splitlines())
    assert np.isclose(on_cpu.perplexity, result.perplexity, rtol=0.2)  # of other sentences


@pytest.mark.parametrize("task", NAMES)
def test_a_task_is_learnt_on_the_gpu_and_used_on_the_cpu(tiny, task):
    path, inputs, expected = write_task(task)
    options = {"elmo": tiny, "elmo_at": "both", "device": "cuda", **LEARNING[task]}
    model = tasks.train(task, train=path, dev=path, output="run", **options)
    assert main_field(model.predict(inputs)) == expected
    assert main_field(tasks.load("run").predict(inputs)) == expected
