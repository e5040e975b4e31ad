"""A whole task model as a PyTorch module."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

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
        self._threads, place = threads, choose_device(device)
        with self._running(), torch.random.fork_rng([]):
            tensors = {name: torch.tensor(values) for name, values in saved.arrays.items()}
            self.module = TaskModule(saved.config, tensors.pop(FIXED_VECTORS, None))
            self.module.load_state_dict(tensors)
            self.module.to(place).eval()

    def score_batch(self, texts: Sequence[TextBatch], pieces: Sequence[Example]) -> Any:
        with self._running():
            return self.module.network.score_batch(list(map(self.module.inputs, texts)), pieces)

    def score_example(self, pieces: Sequence[Example], decoded: list[Any]) -> Any:
        if type(self.module.network).score_example is Network.score_example:
            return decoded  # with no second pass, changing threads for each example is a waste
        with self._running():
            return self.module.network.score_example(pieces, decoded)

    @contextmanager
    def _running(self) -> Iterator[None]:
        with using_threads(self._threads), torch.no_grad():
            yield
