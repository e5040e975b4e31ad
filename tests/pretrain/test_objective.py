"""What a step of pre-training reads, and the loss that it computes."""

from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
from support import MARKERS, random_checkpoint
from support.jobs import make_job

import polyseme
from polyseme.pretrain import batches
from polyseme.pretrain import corpus as corpora
from polyseme.pretrain.sampling import FrequencySampler, LogUniformSampler
from polyseme.pretrain.softmax import SampledSoftmax
from polyseme.training import Schedule
from polyseme.training.soap import Soap

N_WORDS = 500
COUNTS = 1e5 / np.arange(1, N_WORDS + 1)
SAMPLERS = {
    "frequency": lambda size: FrequencySampler(COUNTS, size),
    "log-uniform": lambda size: LogUniformSampler(N_WORDS, size),
}


def epoch_of(job, epoch=0):
    """For each direction, every (word read, word predicted, starts afresh)."""
    found = [], []
    for step in range(epoch * job.steps_per_epoch, (epoch + 1) * job.steps_per_epoch):
        words, inputs, targets, fresh, _ = job.batches.at(step)
        for way in range(2):
            read = [words[index] for index in inputs[way]]
            predicted = [job.vocabulary.words[index] for index in targets[way]]
            found[way].extend(zip(read, predicted, fresh[way].tolist(), strict=True))
    return found


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_an_epoch_predicts_every_word_from_its_neighbours(monkeypatch, recipe):
    monkeypatch.setattr(corpora, "_BLOCK_TOKENS", 30)
    monkeypatch.setattr(batches, "_WINDOW_TOKENS", 300)
    lines = [[f"s{n}w{k}" for k in range(n % 9 + 1 if n else 400)] for n in range(60)] * 2
    Path("in.txt").write_text("\n".join(map(" ".join, lines)))
    job = make_job("in.txt", recipe=recipe, batch_size=4, unroll=5)
    marked = [["<S>", *words, "</S>"] for words in lines]
    pairs = Counter(pair for row in marked for pair in pairwise(row))
    forward, backward = epoch_of(job)
    for found in Counter(t[:2] for t in forward), Counter(t[1::-1] for t in backward):
        assert found.keys() == pairs.keys()
        assert found >= pairs
        assert found.total() < 1.05 * pairs.total()  # only each window's last step repeats any
    for triples, marker in (forward, "<S>"), (backward, "</S>"):
        assert {fresh for read, _, fresh in triples if read == marker} == {recipe == "default"}
    assert epoch_of(job, 1) != epoch_of(job, 0) == (forward, backward)


def test_training_sees_what_inference_sees(trained):
    """One lane, cut into steps that fall anywhere in a sentence, with the whole vocabulary."""
    lines = ["the cat drinks milk .", "a dog reads books at night .", "my aunt sings songs ."] * 2
    Path("in.txt").write_text("\n".join(lines))
    job = make_job("in.txt", from_model=trained, batch_size=1, unroll=4)
    losses = [job.loss(step).reported.item() for step in range(job.steps_per_epoch)]
    expected = -np.hstack(polyseme.load(trained).score(lines)).mean()
    assert np.mean(losses) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_word_is_sampled_as_often_as_its_sampler_says(name):
    sampler, rng = SAMPLERS[name](50), np.random.default_rng(0)
    samples = [sampler.draw(np.arange(N_WORDS), rng) for _ in range(2000)]
    assert {len(set(sample.words)) for sample in samples} == {50}
    seen = np.bincount(np.concatenate([sample.words for sample in samples])) / len(samples)
    said = np.mean([np.exp(sample.log_chances[50:]) for sample in samples], axis=0)
    np.testing.assert_allclose(seen, said, atol=0.05)  # 4.5 standard errors at the most


def softmax_problem():
    vocabulary = [*MARKERS, *map(str, range(N_WORDS - 3))]
    checkpoint = random_checkpoint(vocabulary=vocabulary)
    checkpoint.tensors["softmax.weight"] *= 10
    checkpoint.tensors["softmax.bias"] += np.log(COUNTS)
    rng = np.random.default_rng(0)
    contexts = torch.tensor(rng.normal(size=(2, 200, 12)), requires_grad=True)
    targets = rng.choice(N_WORDS, (2, 200), p=COUNTS / COUNTS.sum())
    softmax = SampledSoftmax(checkpoint).double()
    logits = contexts @ softmax.table[:, :-1].T + softmax.table[:, -1]
    return softmax, contexts, targets, logits, rng


@pytest.mark.parametrize("name", SAMPLERS)
def test_the_sampled_loss_approaches_the_full_one(name):
    softmax, contexts, targets, logits, rng = softmax_problem()
    full = torch.nn.functional.cross_entropy(logits.flatten(0, 1), torch.tensor(targets).flatten())

    def gap(size):
        draws = ([SAMPLERS[name](size).draw(row, rng) for row in targets] for _ in range(10))
        losses = [softmax(contexts, targets, samples).item() / targets.size for samples in draws]
        return abs(np.mean(losses) - full.item())

    gaps = [gap(size) for size in (10, 50, 250, N_WORDS, 10 * N_WORDS)]
    assert gaps[0] > 1.3 * gaps[1] > 1.3**2 * gaps[2] > 0.01
    assert max(gaps[3:]) < 1e-6


def test_the_sampled_loss_and_its_gradients_are_tensorflows():
    softmax, contexts, targets, logits, rng = softmax_problem()
    samples = [LogUniformSampler(N_WORDS, 40).draw(row, rng) for row in targets]
    expected = 0
    for rows, own, (words, log_chances) in zip(logits, targets, samples, strict=True):
        rivals = rows[:, words] - torch.tensor(log_chances[:40])
        rivals = rivals.masked_fill(torch.tensor(own[:, None] == words), -torch.inf)
        true = rows[range(len(own)), own] - torch.tensor(log_chances[40:])
        expected += (torch.logaddexp(true, rivals.logsumexp(dim=1)) - true).sum()

    def with_gradients(loss):
        gradients = torch.autograd.grad(0.3 * loss, [contexts, softmax.table])
        return [loss, *(gradient.to_dense() for gradient in gradients)]

    found = softmax(contexts, targets, samples)
    torch.testing.assert_close(with_gradients(found), with_gradients(expected))


def test_the_papers_first_step(corpus):
    job = make_job(corpus, recipe="paper")
    assert (job.batches.n_rows, job.batches.unroll, job.max_gradient_norm) == (128, 20, 10)
    loss = job.loss(0)
    assert loss.objective.item() == pytest.approx(20 * loss.reported.item())
    loss.objective.backward()
    weights = list(job.model.parameters())
    gradients = [weight.grad.to_dense() for weight in weights]
    expected = [w - 0.2 * g / (1 + g * g).sqrt() for w, g in zip(weights, gradients, strict=True)]
    job.set_rates(0, 0.0)
    with torch.sparse.check_sparse_tensor_invariants():
        for optimizer in job.optimizers:
            optimizer.step()
    torch.testing.assert_close(weights, expected)


def test_the_schedule_rises_holds_and_falls_to_zero():
    schedule = Schedule(warm_up_steps=9, decay=0.5)
    factors = [schedule.factor(step, step / 1000) for step in (0, 4, 9, 500, 750, 1000)]
    assert factors == pytest.approx([0.1, 0.5, 1, 1, 0.5, 0])
    assert schedule.factor(1, 0.1) == 1  # in a run of ten steps
    assert [Schedule(easing_step=10).factor(step, 0) for step in (9, 159)] == [1, 0.5]


def test_soap_is_not_slowed_by_correlated_inputs_as_adam_is():
    torch.manual_seed(0)
    rotation = torch.linalg.qr(torch.randn(32, 32)).Q
    x = torch.randn(256, 32) * torch.logspace(0, -2, 32) @ rotation
    y = x @ torch.randn(32, 64)

    def last_loss(optimizer_class):
        weight = torch.zeros(32, 64, requires_grad=True)
        optimizer = optimizer_class([weight], lr=0.05, betas=(0.9, 0.99))
        for _ in range(100):
            optimizer.zero_grad()
            (loss := (x @ weight - y).square().mean()).backward()
            optimizer.step()
        return loss.item()

    assert last_loss(Soap) < last_loss(torch.optim.Adam) / 3
