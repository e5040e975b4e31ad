"""Distillation as the loop sees it: the biLM's own loss, and the teachers' beside it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from polyseme.checkpoint import Checkpoint, Linear
from polyseme.nn.tensors import Affine, to_array
from polyseme.pretrain.corpus import Words
from polyseme.pretrain.distil.batches import N_READINGS, SentenceBatches
from polyseme.pretrain.distil.noise import add_noise
from polyseme.pretrain.distil.targets import TargetMaps, Targets
from polyseme.pretrain.distil.teacher import Teachers
from polyseme.pretrain.job import BilmJob, JobInputs
from polyseme.text import BEGIN, END, Batch, quote_markers
from polyseme.training import Loss

_LOSS_WEIGHTS = {
    "likelihood": 0.1,
    "lower": 0.5,
    "upper": 1.0,
    "word_cosines": 0.2,
    "sentence": 1.0,
    "sentence_cosines": 0.3,
}
_SAMPLE_TOKENS = 30_000  # from which the targets' principal components are found
_COMPARED_WORDS = 512
_WORD_DROPOUT = 0.03  # of the word table's rows, so that the characters learn meanings too
_HELDOUT_SENTENCES = 300


class _Layers(NamedTuple):
    vectors: Tensor  # (n_layers + 1, n_positions, dim), with each sentence's markers
    tokens: NDArray[np.int64]  # the positions that aren't markers
    sentences: Tensor  # (n_sentences, dim), through the sentence map


class DistillationJob(BilmJob):
    def __init__(self, inputs: JobInputs, teachers: Teachers, *, is_new: bool) -> None:
        config, recipe = inputs.checkpoint.config, inputs.plan.recipe
        self.batches = SentenceBatches(
            inputs.corpus, batch_tokens=recipe.batch_size * recipe.unroll, seed=inputs.plan.seed
        )
        self._maps = maps = TargetMaps(teachers, config).to(inputs.hardware.device)
        rng = np.random.default_rng([inputs.plan.seed, 8])
        shapes = {f"layer{at}": (config.dim, maps.word_dim) for at in range(config.lstm.n_layers)}
        shapes["sentence"] = (config.lstm.n_layers + 1) * config.dim, config.dim
        self._heads = nn.ModuleDict(
            {name: _new_head(*shape, rng) for name, shape in shapes.items()}
        )
        super().__init__(inputs, heads=self._heads, maps=maps)
        self.steps_per_epoch = self.batches.n_batches * N_READINGS
        self._labelled: dict[int, Targets] = {}
        self._heldout_targets: Tensor | None = None
        if is_new:
            n_batches = min(-(-_SAMPLE_TOKENS // self.batches.batch_tokens), self.batches.n_batches)
            maps.fit(list(chain.from_iterable(map(self.batches.sentences, range(n_batches)))))

    def loss(self, step: int) -> Loss:
        number, processes = self.batches.number_at(step), self._processes
        whole_batch = self.batches.sentences(number)
        sentences = whole_batch[processes.rank :: processes.size] or whole_batch
        targets = self._targets(number, sentences, step)
        rng = np.random.default_rng([self.plan.seed, 9, step, processes.rank])
        layers = self._run([add_noise(words, rng) for words in sentences], rng)

        # Fixed counts keep the shapes few, and PyTorch compiles a bfloat16 product for each.
        n_drawn = max(self.batches.batch_tokens // processes.size, 2)
        losses = {"likelihood": self._likelihood(sentences, layers, n_drawn // 2, rng)}
        losses |= self._word_losses(layers, targets, n_drawn, rng)
        with torch.autocast(self._hardware.device.type, enabled=False):
            cosines = nn.functional.cosine_similarity(layers.sentences, targets.sentences)
            losses["sentence"] = 1 - cosines.mean()
            losses["sentence_cosines"] = _cosine_error(layers.sentences, targets.sentences)
        total = torch.stack([_LOSS_WEIGHTS[name] * value for name, value in losses.items()]).sum()
        return Loss(total, total, sum(map(len, whole_batch)))

    def _targets(self, number: int, sentences: list[Words], step: int) -> Targets:
        """Kept until the batch's last reading."""
        n_batches, last = self.batches.n_batches, step // N_READINGS * N_READINGS + N_READINGS - 1
        oldest = self.batches.number_at(last)
        if (key := number % n_batches) not in self._labelled:
            self._labelled[key] = self._maps(sentences)
        if n_batches > N_READINGS * self.batches.gap:  # a smaller corpus is labelled just once
            self._labelled.pop((oldest - 1) % n_batches, None)
        return self._labelled[key]

    def _run(self, sentences: Sequence[Words], rng: np.random.Generator | None = None) -> _Layers:
        """`rng` drops rows of the word table."""
        bilm, device = self.model.bilm, self._hardware.device
        markers = bilm._config.markers
        batch = Batch.of([[BEGIN, *quote_markers(words, markers), END] for words in sentences])
        dropped = None if rng is None else rng.random(len(batch.words)) < _WORD_DROPOUT
        vectors = self._encode(batch.words, dropped)
        ids = torch.from_numpy(batch.forward).long().to(device).expand(2, -1)
        lengths = torch.from_numpy(batch.offsets).diff()
        layers, _ = bilm._run(vectors, ids, lengths)

        tokens = np.delete(np.arange(batch.n_tokens), [batch.offsets[:-1], batch.offsets[1:] - 1])
        owners = torch.arange(len(lengths) + 1).repeat_interleave(
            torch.cat([lengths, lengths.new_zeros(1)])
        )
        owners[np.concatenate([batch.offsets[:-1], batch.offsets[1:] - 1])] = len(lengths)
        with torch.autocast(device.type, enabled=False):
            sums = layers.new_zeros(len(layers), len(lengths) + 1, layers.shape[2])
            sums = sums.index_add(1, owners.to(device), layers)[:, :-1]
            means = sums.transpose(0, 1).flatten(1) / (lengths.to(device)[:, None] - 2)
            return _Layers(layers, tokens, self._heads["sentence"](means))

    def _likelihood(
        self, sentences: list[Words], layers: _Layers, n_drawn: int, rng: np.random.Generator
    ) -> Tensor:
        """Of the clean words, at some places of the sentences that aren't lone words."""
        ids = self.vocabulary.ids(word for words in sentences for word in (BEGIN, *words, END))
        lengths = np.array([len(words) + 2 for words in sentences])
        is_eligible = np.repeat(lengths > min(3, lengths.max() - 1), lengths)
        is_eligible[lengths.cumsum() - 1] = False
        left = np.resize(rng.permutation(is_eligible.nonzero()[0]), n_drawn)
        forward, backward = layers.vectors[-1].chunk(2, dim=1)
        contexts = torch.stack([self._take(forward, left), self._take(backward, left + 1)])
        total = self._softmax_loss(contexts, np.stack([ids[left + 1], ids[left]]), rng)
        return total / (2 * n_drawn)

    def _word_losses(
        self, layers: _Layers, targets: Targets, n_drawn: int, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        drawn = np.resize(rng.permutation(len(layers.tokens)), n_drawn)
        wanted, weights = (self._take(part, drawn).float() for part in targets[:2])
        errors = []
        for at, vectors in enumerate(layers.vectors[1:]):
            ours = self._take(vectors, layers.tokens[drawn])
            squares = (self._heads[f"layer{at}"](ours) - wanted[:, at]).square()
            errors.append((squares.mean(dim=1) * weights).mean())
        some = slice(_COMPARED_WORDS)
        return {
            "lower": torch.stack(errors[:-1] or errors).mean(),
            "upper": errors[-1],
            "word_cosines": _cosine_error(ours[some], wanted[some, -1]),
        }

    def _take(self, rows: Tensor, indices: NDArray[Any]) -> Tensor:
        return rows.index_select(0, torch.from_numpy(indices).to(rows.device))

    def _checkpoint(self) -> Checkpoint:
        model = super()._checkpoint()
        head = self._heads["sentence"].named_parameters()
        # The head predicts principal components, and a classifier that standardises those mostly
        # sees noise. A fixed rotation evens out their variances, and changes no cosine.
        gaussian = np.random.default_rng(0).normal(size=(model.config.dim, model.config.dim))
        rotation = np.linalg.qr(gaussian).Q.astype(np.float32)
        tensors = {f"sentence.{name}": to_array(values) @ rotation for name, values in head}
        return replace(model, tensors={**model.tensors, **tensors}, has_sentence_map=True)

    def evaluate(self) -> dict[str, float]:
        figures = super().evaluate()
        if sentences := self._heldout[:_HELDOUT_SENTENCES]:
            with torch.no_grad():
                if self._heldout_targets is None:
                    self._heldout_targets = self._maps(sentences).sentences
                ours = self._run(sentences).sentences
            cosines = nn.functional.cosine_similarity(ours, self._heldout_targets)
            figures["teacher_cosine"] = float(cosines.mean())
        return figures


def _new_head(n_inputs: int, n_outputs: int, rng: np.random.Generator) -> Affine:
    weight = rng.normal(0, 0.1 / np.sqrt(n_inputs), (n_inputs, n_outputs)).astype(np.float32)
    return Affine(Linear(weight, np.zeros(n_outputs, dtype=np.float32)))


def _cosine_error(ours: Tensor, theirs: Tensor) -> Tensor:
    """How far our rows' cosines with each other are from theirs, over the spread of theirs."""
    found, wanted = (
        ((unit := nn.functional.normalize(rows, dim=1)) @ unit.T).float().triu(1)
        for rows in (ours, theirs)
    )
    # At first it is huge, and without the logarithm it would drown the other losses.
    return ((found - wanted).square().sum() / wanted.square().sum().clamp(min=0.01)).log1p()
