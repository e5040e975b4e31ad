"""A whole task model as a PyTorch module."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Self

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from polyseme.engine.cpu import choose_threads
from polyseme.nn.devices import choose_device
from polyseme.tasks.catalogue import TASKS
from polyseme.tasks.common.batches import Arrays
from polyseme.tasks.common.config import TaskModelConfig
from polyseme.tasks.common.stored import FIXED_VECTORS, SavedModel
from polyseme.tasks.common.task import NetworkRunner
from polyseme.tasks.coref.network import SpanRanker
from polyseme.tasks.entailment.network import Esim
from polyseme.tasks.ner.network import EntityTagger
from polyseme.tasks.nn.inputs import EncodedText, InputLayer
from polyseme.tasks.nn.network import Network, Tensors, to_numpy
from polyseme.tasks.qa.network import Bidaf
from polyseme.tasks.sentiment.network import Biattentive
from polyseme.tasks.srl.network import RoleTagger
from polyseme.tasks.tag.network import Tagger
from polyseme.training.hardware import using_threads

_IMPORTING_PROCESS = os.getpid()
_GPU_SETTINGS = threading.Lock()  # they belong to the whole process
_NETWORKS: dict[str, type[Network]] = {
    "ner": EntityTagger,
    "tag": Tagger,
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
        self.inputs = inputs = InputLayer(
            config.vocabulary, config.inputs, config.elmo, dropout=config.dropout, fixed=fixed
        )
        self.network = _NETWORKS[config.task](
            config.labels, inputs.input_dim, inputs.output_dim, config.dropout, **config.layers
        )

    @classmethod
    def restored(cls, saved: SavedModel) -> Self:
        with torch.random.fork_rng([]):
            tensors = {name: torch.tensor(values) for name, values in saved.arrays.items()}
            module = cls(saved.config, tensors.pop(FIXED_VECTORS, None))
        module.load_state_dict(tensors)
        return module.eval()

    def as_tensors(self, arrays: Arrays) -> Tensors:
        device = self.inputs.words.weight.device
        return {name: torch.as_tensor(values, device=device) for name, values in arrays.items()}

    def encode(self, given: Tensors) -> list[EncodedText]:
        """Each text of a batch. Its arrays have names such as `premise.mask`."""
        parts = [(*name.partition("."), values) for name, values in given.items()]
        return [
            self.inputs(**{key: values for own, _, key, values in parts if own == name})
            for name in TASKS[self.config.task].text_names
        ]

    def first_pass(self, given: Tensors) -> Tensors:
        return self.network.first_pass(self.encode(given), given)

    def arrays(self) -> dict[str, NDArray[Any]]:
        fixed = {} if self.inputs.fixed is None else {FIXED_VECTORS: self.inputs.fixed}
        return {name: to_numpy(values) for name, values in (self.state_dict() | fixed).items()}


class TorchRunner(NetworkRunner):
    """Runs a saved model in float32."""

    batch_tokens = 4096

    def __init__(self, saved: SavedModel, device: str, threads: int | None) -> None:
        self.config = saved.config
        self._n_threads, self._device = choose_threads(threads), choose_device(device)
        with self._running():
            self._module = TaskModule.restored(saved).to(self._device)

    def first_pass(self, given: Arrays) -> Arrays:
        return self._run(self._module.first_pass, given)

    def second_pass(self, given: Arrays) -> Arrays:
        return self._run(self._module.network.second_pass, given)

    def _run(self, function: Callable[[Tensors], Tensors], given: Arrays) -> Arrays:
        with self._running():
            found = function(self._module.as_tensors(given))
            return {name: to_numpy(values) for name, values in found.items()}

    @contextmanager
    def _running(self) -> Iterator[None]:
        # OpenMP's threads don't survive a fork, and a child that used them would wait for ever.
        threads = self._n_threads if os.getpid() == _IMPORTING_PROCESS else 1
        with (
            nullcontext() if threads == torch.get_num_threads() else using_threads(threads),
            without_tf32() if self._device.type == "cuda" else nullcontext(),
            torch.no_grad(),
        ):
            yield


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
