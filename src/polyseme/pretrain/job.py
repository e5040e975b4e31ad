"""A biLM's training, as the loop sees it: the joint likelihood of both directions."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from polyseme.checkpoint import Checkpoint
from polyseme.checkpoint.layout import MODEL_FILE
from polyseme.checkpoint.stored import write_checkpoint
from polyseme.embedder.embedder import Embedder
from polyseme.embedder.origin import Origin
from polyseme.nn import BiLM
from polyseme.nn.recurrence import LstmState, Steps
from polyseme.pretrain.batches import Batches
from polyseme.pretrain.corpus import Corpus, Words
from polyseme.pretrain.optimizers import Optimizers
from polyseme.pretrain.recipes import Plan
from polyseme.pretrain.sampling import FrequencySampler, LogUniformSampler, Sampler
from polyseme.pretrain.softmax import SampledSoftmax
from polyseme.pretrain.vocabulary import Vocabulary
from polyseme.pretrain.weights import balanced, rounded
from polyseme.training import Hardware, Loss, Team

_PROBE_SENTENCES, _PROBE_TOKENS = 40, 50
_HOPELESS_LOSS = 50  # most targets' probabilities then underflow, and only a floor keeps it finite
_WORD_MULTIPLE = 32  # PyTorch compiles a CPU product for each new shape, so keep the shapes few


class LanguageModel(nn.Module):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.bilm = BiLM(checkpoint)
        self.bilm.encoder.sparse_words = True
        self.softmax = SampledSoftmax(checkpoint)


class PretrainingJob:
    def __init__(
        self,
        checkpoint: Checkpoint,
        corpus: Corpus,
        plan: Plan,
        *,
        heldout: list[Words],
        description: Mapping[str, Any],
        hardware: Hardware,
        team: Team,
    ) -> None:
        self._plan, self._heldout, self._hardware, self._team = plan, heldout, hardware, team
        self.description = description
        recipe = plan.recipe
        self.vocabulary = vocabulary = Vocabulary(checkpoint.vocabulary, corpus)
        self.batches = Batches(corpus, vocabulary, recipe, seed=plan.seed, team=team)
        self.steps_per_epoch = self.batches.steps_per_epoch
        self._probe = [
            words[:_PROBE_TOKENS] for words in next(corpus.blocks([0]))[:_PROBE_SENTENCES]
        ]
        self._sampler: Sampler = (
            LogUniformSampler(len(vocabulary.words), recipe.negatives)
            if recipe.is_paper
            else FrequencySampler(vocabulary.counts, recipe.negatives)
        )
        self.model = LanguageModel(checkpoint).to(hardware.device)
        self.optimizers = Optimizers(self.model, plan)
        self.set_rates = self.optimizers.set_rates
        self.max_gradient_norm = recipe.max_gradient_norm
        self._state = self._zero_state(len(self.batches.rows))

    def _zero_state(self, n_rows: int) -> LstmState:
        return self.model.bilm.lstm.zero_state(n_rows, self.model.softmax.table)

    def loss(self, step: int) -> Loss:
        bilm, recipe, batches = self.model.bilm, self._plan.recipe, self.batches
        batch, device = batches.at(step), self._hardware.device
        dropout = recipe.first_dropout if step < self.steps_per_epoch else recipe.dropout

        words = batch.words + [""] * (-len(batch.words) % _WORD_MULTIPLE)
        vectors = bilm.encoder(*(tensor.to(device) for tensor in bilm._spell(words)))
        x = nn.functional.embedding(torch.from_numpy(batch.inputs).to(device), vectors)
        steps = Steps(
            [len(batches.rows)] * batches.unroll, torch.from_numpy(batch.fresh).to(device)
        )
        outputs, state = bilm.lstm(x, steps, self._state, dropout)
        self._state = LstmState(*(part.detach() for part in state))

        rng = np.random.default_rng([self._plan.seed, 3, step])  # the same in every process
        samples = [self._sampler.draw(targets, rng) for targets in batch.targets]
        contexts = nn.functional.dropout(outputs[-1], dropout)
        total = self.model.softmax(contexts, batch.targets, samples)
        mean = total * (self._team.size / (2 * batches.n_rows * batches.unroll))
        reported = mean.where(mean < _HOPELESS_LOSS, torch.inf)
        return Loss(mean * batches.unroll if recipe.is_paper else mean, reported, batch.n_tokens)

    def export(self, folder: Path) -> None:
        """Write the model as users will load it, which is the one that is evaluated."""
        model = self.model.bilm._checkpoint()
        if not self._plan.adapts:  # an adapted model keeps the scales that its users know
            model = balanced(model, self._probe)
        tensors = rounded({**model.tensors, **self.model.softmax.tensors()})
        self._exported = replace(model, tensors=tensors, vocabulary=tuple(self.vocabulary.words))
        write_checkpoint(self._exported, folder / MODEL_FILE)

    def evaluate(self) -> dict[str, float]:
        if not self._heldout:
            return {}
        device, _, n_threads = self._hardware
        origin = Origin(device=str(device), threads=n_threads)
        # The paper's recipe never starts from zeros, so its models are read from a warm state.
        warm_up = self._probe[:4] if self._plan.recipe.is_paper else None
        found = Embedder(self._exported, origin, warm_up=warm_up).perplexity(self._heldout)
        return {
            "perplexity": found.perplexity,
            "forward_perplexity": found.forward,
            "backward_perplexity": found.backward,
        }

    def carried(self) -> dict[str, Tensor]:
        """Every lane's state, so that another number of processes can take over."""
        everyones = self._zero_state(self.batches.n_rows)
        for whole, part in zip(everyones, self._state, strict=True):
            whole[:, :, self._team.share(self.batches.n_rows)] = part
        return {name: self._team.total(whole) for name, whole in everyones._asdict().items()}

    def restore(self, carried: Mapping[str, Tensor]) -> None:
        ours = self._team.share(self.batches.n_rows)
        parts = (carried[name][:, :, ours].to(self._hardware.device) for name in LstmState._fields)
        self._state = LstmState(*parts)
