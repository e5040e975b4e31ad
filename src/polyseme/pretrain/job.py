"""A biLM's training, as the loop sees it: the joint likelihood of both directions."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from polyseme.checkpoint import Checkpoint
from polyseme.checkpoint.layout import MODEL_FILE
from polyseme.checkpoint.stored import write_checkpoint
from polyseme.embedder import Embedder, RuntimeOptions
from polyseme.nn import BiLM
from polyseme.nn.recurrence import LstmState, Steps
from polyseme.pretrain.batches import Batches
from polyseme.pretrain.corpus import Corpus, Words
from polyseme.pretrain.optimizers import Optimizers
from polyseme.pretrain.recipes import TrainingPlan
from polyseme.pretrain.sampling import FrequencySampler, LogUniformSampler, Sampler
from polyseme.pretrain.sentence_map import SentenceMapRefit
from polyseme.pretrain.softmax import SampledSoftmax
from polyseme.pretrain.vocabulary import Vocabulary
from polyseme.pretrain.weights import balanced, rounded
from polyseme.text import UNKNOWN
from polyseme.training import Hardware, Loss, ProcessGroup

_PROBE_SENTENCES, _PROBE_TOKENS = 40, 50
_DIVERGED_LOSS = 50  # most targets' probabilities then underflow, and only a floor keeps it finite
_WORD_MULTIPLE = 32  # PyTorch compiles a CPU product for each new shape, so keep the shapes few


@dataclass(frozen=True, kw_only=True)
class JobInputs:
    checkpoint: Checkpoint
    corpus: Corpus
    plan: TrainingPlan
    heldout: list[Words]
    description: Mapping[str, Any]
    hardware: Hardware
    processes: ProcessGroup

    @property
    def runtime(self) -> RuntimeOptions:
        return RuntimeOptions(device=str(self.hardware.device), threads=self.hardware.n_threads)


class LanguageModel(nn.Module):
    def __init__(self, checkpoint: Checkpoint, **others: nn.Module) -> None:
        super().__init__()
        self.bilm = BiLM(checkpoint)
        self.bilm.encoder.sparse_words = True
        self.softmax = SampledSoftmax(checkpoint)
        for name, module in others.items():
            self.add_module(name, module)


class BilmJob(ABC):
    """What plain training and distillation share. `others` are trained and saved with the biLM."""

    steps_per_epoch: int

    def __init__(self, inputs: JobInputs, **others: nn.Module) -> None:
        self.plan, self._heldout = inputs.plan, inputs.heldout
        self._hardware, self._processes = inputs.hardware, inputs.processes
        self.description, self._runtime = inputs.description, inputs.runtime
        self._sizes = inputs.corpus.n_tokens, inputs.checkpoint.n_parameters
        recipe = inputs.plan.recipe
        self.vocabulary = vocabulary = Vocabulary(inputs.checkpoint.vocabulary, inputs.corpus)
        first = next(inputs.corpus.blocks([0]))
        self._probe = [words[:_PROBE_TOKENS] for words in first[:_PROBE_SENTENCES]]
        self._sampler: Sampler = (
            LogUniformSampler(len(vocabulary.words), recipe.negatives)
            if recipe.is_paper
            else FrequencySampler(vocabulary.counts, recipe.negatives)
        )
        self.model = LanguageModel(inputs.checkpoint, **others).to(self._hardware.device)
        self.optimizers = Optimizers(self.model, inputs.plan)
        self.max_gradient_norm = recipe.max_gradient_norm

    @property
    def summary(self) -> str:
        (n_tokens, n_parameters), vocabulary = self._sizes, self.vocabulary
        return (
            f"{n_tokens:,} tokens, in {self.steps_per_epoch:,} steps an epoch; "
            f"{len(vocabulary.words):,} words, which cover {1 - vocabulary.unknown_share:.1%}; "
            f"{n_parameters:,} parameters"
        )

    def _encode(self, words: list[str], dropped: NDArray[np.bool_] | None = None) -> Tensor:
        """The words' token vectors, and some spare rows. `dropped` words get the unknown row."""
        bilm = self.model.bilm
        characters, rows = bilm._spell(
            [*words, UNKNOWN] + [""] * (-(len(words) + 1) % _WORD_MULTIPLE)
        )
        if dropped is not None:
            rows[dropped.nonzero()[0]] = int(rows[len(words)])
        vectors: Tensor = bilm.encoder(
            *(part.to(self._hardware.device) for part in (characters, rows))
        )
        return vectors

    def _softmax_loss(
        self, contexts: Tensor, targets: NDArray[np.int64], rng: np.random.Generator
    ) -> Tensor:
        samples = [self._sampler.draw(own, rng) for own in targets]
        total: Tensor = self.model.softmax(contexts, targets, samples)
        return total

    def _checkpoint(self) -> Checkpoint:
        return self.model.bilm._checkpoint()

    @abstractmethod
    def loss(self, step: int) -> Loss: ...

    def carried(self) -> dict[str, Tensor]:
        return {}

    def restore(self, carried: Mapping[str, Tensor]) -> None:  # noqa: B027
        pass

    def set_rates(self, step: int, fraction: float) -> float:
        return self.optimizers.set_rates(step, fraction)

    def export(self, folder: Path) -> None:
        """Write the model as users will load it, which is the one that is evaluated."""
        model = self._checkpoint()
        # An adapted model keeps the scales that its users know.
        if self.plan.distils or not self.plan.adapts:
            model = balanced(model, self._probe)
        tensors = rounded({**model.tensors, **self.model.softmax.tensors()})
        self._exported = replace(model, tensors=tensors, vocabulary=tuple(self.vocabulary.words))
        write_checkpoint(self._exported, folder / MODEL_FILE)

    def evaluate(self) -> dict[str, float]:
        if not self._heldout:
            return {}
        # The paper's recipe never starts from zeros, so its models are read from a warm state.
        warm_up = self._probe[:4] if self.plan.recipe.is_paper else None
        found = Embedder(self._exported, self._runtime, warm_up=warm_up).perplexity(self._heldout)
        return {
            "perplexity": found.perplexity,
            "forward_perplexity": found.forward,
            "backward_perplexity": found.backward,
        }


class PretrainingJob(BilmJob):
    def __init__(self, inputs: JobInputs) -> None:
        self._refit = None
        if inputs.checkpoint.has_sentence_map:
            self._refit = SentenceMapRefit(inputs.checkpoint, inputs.corpus, inputs.runtime)
        super().__init__(inputs, **({"refit": self._refit} if self._refit else {}))
        recipe, seed = inputs.plan.recipe, inputs.plan.seed
        self.batches = Batches(
            inputs.corpus, self.vocabulary, recipe, seed=seed, processes=inputs.processes
        )
        self.steps_per_epoch = self.batches.steps_per_epoch
        self._state = self._zero_state(len(self.batches.rows))

    def _zero_state(self, n_rows: int) -> LstmState:
        return self.model.bilm.lstm.zero_state(n_rows, self.model.softmax.table)

    def loss(self, step: int) -> Loss:
        bilm, recipe, batches = self.model.bilm, self.plan.recipe, self.batches
        batch, device = batches.at(step), self._hardware.device
        dropout = recipe.first_dropout if step < self.steps_per_epoch else recipe.dropout

        vectors = self._encode(batch.words)
        x = nn.functional.embedding(torch.from_numpy(batch.inputs).to(device), vectors)
        steps = Steps(
            [len(batches.rows)] * batches.unroll, torch.from_numpy(batch.fresh).to(device)
        )
        outputs, state = bilm.lstm(x, steps, self._state, dropout)
        self._state = LstmState(*(part.detach() for part in state))

        rng = np.random.default_rng([self.plan.seed, 3, step])  # the same in every process
        total = self._softmax_loss(nn.functional.dropout(outputs[-1], dropout), batch.targets, rng)
        mean = total * (self._processes.size / (2 * batches.n_rows * batches.unroll))
        reported = mean.where(mean < _DIVERGED_LOSS, torch.inf)
        return Loss(mean * batches.unroll if recipe.is_paper else mean, reported, batch.n_tokens)

    def _checkpoint(self) -> Checkpoint:
        model = super()._checkpoint()
        return self._refit.added_to(model) if self._refit else model

    def carried(self) -> dict[str, Tensor]:
        """Every lane's state, so that another number of processes can take over."""
        all_rows = self._zero_state(self.batches.n_rows)
        for whole, part in zip(all_rows, self._state, strict=True):
            whole[:, :, self._processes.share(self.batches.n_rows)] = part
        return {
            name: self._processes.all_reduce(whole) for name, whole in all_rows._asdict().items()
        }

    def restore(self, carried: Mapping[str, Tensor]) -> None:
        ours = self._processes.share(self.batches.n_rows)
        parts = (carried[name][:, :, ours].to(self._hardware.device) for name in LstmState._fields)
        self._state = LstmState(*parts)
