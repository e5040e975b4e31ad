"""The parts of the tasks' networks whose results can be worked out another way."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from polyseme.metrics.spans import spans_of, tags_of
from polyseme.tasks.common.example import Text
from polyseme.tasks.ner.task import follows_in_bioul
from polyseme.tasks.nn.layers import PaddedBiLstm
from polyseme.tasks.qa.task import best_span
from polyseme.tasks.tag.crf import Crf
from polyseme.tasks.tag.decoding import decode_batch


def decode(crf, emissions, mask):
    scores = {"emissions": emissions.detach().numpy(), "transitions": crf.moves().detach().numpy()}
    return decode_batch(scores, [SimpleNamespace(n_tokens=n) for n in mask.sum(1).tolist()])


def test_the_crf_agrees_with_brute_force(monkeypatch):
    monkeypatch.setattr("polyseme.tasks.tag.decoding._MOST_PAIRS", 300)  # three rows at a time
    torch.manual_seed(0)
    tags = ["O", *(f"{prefix}-{label}" for label in "XY" for prefix in "BILU")]
    crf, emissions = Crf(tags, follows_in_bioul), 3 * torch.randn(4, 4, len(tags))
    torch.nn.init.normal_(crf.transitions)
    mask = torch.arange(4) < torch.tensor([2, 4, 1, 3])[:, None]
    partitions, best = crf.log_partition(emissions, mask), decode(crf, emissions, mask)
    moves, edge = crf.transitions.tolist(), len(tags)
    for row, length in enumerate(mask.sum(dim=1).tolist()):
        scores = {}
        for path in itertools.product(range(len(tags)), repeat=length):
            named = [tags[at] for at in path]
            if tags_of(spans_of(named), length, bioul=True) == named:
                emitted = sum(emissions[row, step, at].item() for step, at in enumerate(path))
                scores[path] = emitted + sum(
                    moves[a][b] for a, b in itertools.pairwise((edge, *path, edge))
                )
        total = torch.tensor(list(scores.values()), dtype=torch.float64).logsumexp(dim=0).item()
        assert partitions[row].item() == pytest.approx(total, abs=1e-9)
        found = best[row].tags
        assert tuple(found) == max(scores, key=scores.get)
        for start, stop in itertools.combinations(range(length + 1), 2):
            alike = [
                own for path, own in scores.items() if [*path[start:stop]] == found[start:stop]
            ]
            share = np.exp(np.array(alike) - total).sum()
            assert best[row].probability(start, stop) == pytest.approx(share, abs=1e-9)
        gold = torch.tensor([found + [0] * (4 - length)])
        loss = crf.loss(emissions[row : row + 1], gold, mask[row : row + 1])
        assert loss.item() == pytest.approx(total - max(scores.values()), abs=1e-9)


def test_the_crf_stays_finite_and_possible_when_a_forbidden_tag_is_preferred():
    crf = Crf(["O", "B-X", "I-X", "L-X", "U-X"], follows_in_bioul)
    emissions = torch.tensor([0.0, 0, 200, 0, 0]).repeat(1, 300, 1).requires_grad_()
    mask = torch.ones(1, 300, dtype=torch.bool)
    (best,) = decode(crf, emissions, mask)
    assert best.tags == [1, *[2] * 298, 3]
    assert best.probability(0, 300) == pytest.approx(1)
    crf.loss(emissions, torch.zeros(1, 300, dtype=torch.long), mask).backward()
    assert emissions.grad.isfinite().all()
    assert crf.transitions.grad.isfinite().all()


def test_the_bilstm_is_pytorchs_on_each_row_alone():
    ours, theirs = PaddedBiLstm(3, 4), torch.nn.LSTM(3, 4, bidirectional=True)
    back = {f"{name}_reverse": values for name, values in ours.back.state_dict().items()}
    theirs.load_state_dict(ours.ahead.state_dict() | back)
    x, lengths = torch.randn(3, 5, 3), [2, 5, 1]
    found = ours(x, torch.arange(5) < torch.tensor(lengths)[:, None])
    for row, length in enumerate(lengths):
        torch.testing.assert_close(found[row, :length], theirs(x[row, :length])[0])


@pytest.mark.parametrize("longest", [1, 3, 50])
def test_the_best_answer_agrees_with_brute_force(longest):
    text = Text(tuple("abcdefg"), [(at, at + 1) for at in range(7)], "abcdefg", False)
    for logits in np.random.default_rng(0).normal(size=(20, 2, 8)).astype(np.float32):
        logits[:, 7] = -np.inf
        spans = [(a, b) for a in range(7) for b in range(a + 1, min(a + longest, 7) + 1)]
        expected = max(spans, key=lambda span: logits[0, span[0]] + logits[1, span[1] - 1])
        assert best_span(logits, text, longest)[2:] == expected
