"""A whole task model as a PyTorch module."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from polyseme.engine.cpu import choose_threads
from polyseme.nn.devices import choose_device
from polyseme.tasks.common.batches import TextBatch
from polyseme.tasks.common.config import TaskModelConfig
from polyseme.tasks.common.example import Example
from polyseme.tasks.common.stored import FIXED_VECTORS, SavedModel
from polyseme.tasks.coref.network import SpanRanker
from polyseme.tasks.entailment.network import Esim
from polyseme.tasks.ner.network import Tagger
from polyseme.tasks.nn.inputs import Inputs
from polyseme.tasks.nn.network import Network, to_numpy
from polyseme.tasks.qa.network import Bidaf
from polyseme.tasks.sentiment.network import Biattentive
from polyseme.tasks.srl.network import RoleTagger
from polyseme.training.hardware import using_threads

_IMPORTING_PROCESS = os.getpid()
_GPU_SETTINGS = threading.Lock()  # they belong to the whole process
_NETWORKS: dict[str, type[Network]] = {
    "ner": Tagger,
    "sentiment": Biattentive,
    "entailment": Esim,
    "qa": Bidaf,
    "srl": RoleTagger,
    "coref": SpanRanker,
}


class TaskModule(nn.Module):
    """Model files store its parameters by their names here and in the modules below it."""

    def __init__(self, config: TaskModelConfig, fixed: Tensor | None) -> None:
        super().__init__()
        self.config = config
        self.inputs = inputs = Inputs(
            config.vocabulary, config.inputs, config.elmo, dropout=config.dropout, fixed=fixed
        )
        self.network = _NETWORKS[config.task](
            config.labels, inputs.input_dim, inputs.output_dim, config.dropout, **config.layers
        )

    def arrays(self) -> dict[str, NDArray[Any]]:
        fixed = {} if self.inputs.fixed is None else {FIXED_VECTORS: self.inputs.fixed}
        return {name: to_numpy(values) for name, values in (self.state_dict() | fixed).items()}


class TorchScorer:
    """Runs a saved model in float32."""

    def __init__(self, saved: SavedModel, device: str, threads: int | None) -> None:
        self._threads, self._device = threads, choose_device(device)
        with self.running(), torch.random.fork_rng([]):
            tensors = {name: torch.tensor(values) for name, values in saved.arrays.items()}
            self._module = TaskModule(saved.config, tensors.pop(FIXED_VECTORS, None))
            self._module.load_state_dict(tensors)
            self._module.to(self._device).eval()

    @contextmanager
    def running(self) -> Iterator[None]:
        # OpenMP's threads don't survive a fork, and a child that used them would wait for ever.
        threads = choose_threads(self._threads) if os.getpid() == _IMPORTING_PROCESS else 1
        with (
            nullcontext() if threads == torch.get_num_threads() else using_threads(threads),
            without_tf32() if self._device.type == "cuda" else nullcontext(),
            torch.no_grad(),
        ):
            yield

    def score_batch(self, texts: Sequence[TextBatch], pieces: Sequence[Example]) -> Any:
        return self._module.network.score_batch(list(map(self._module.inputs, texts)), pieces)

    def score_example(self, pieces: Sequence[Example], decoded: list[Any]) -> Any:
        return self._module.network.score_example(pieces, decoded)


@contextmanager
def without_tf32() -> Iterator[None]:
    """By default cuDNN's LSTMs round their inputs to 10 bits of mantissa."""
    backends: Any = torch.backends
    kinds = backends.cudnn.rnn, backends.cudnn.conv, backends.cuda.matmul
    with _GPU_SETTINGS:
        before = [kind.fp32_precision for kind in kinds]
        for kind in kinds:
            kind.fp32_precision = "ieee"
        try:
            yield
        finally:
            for kind, precision in zip(kinds, before, strict=True):
                kind.fp32_precision = precision
