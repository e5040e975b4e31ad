"""The base classes of the tasks' networks."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from polyseme.errors import UsageError
from polyseme.errors.arguments import argument
from polyseme.tasks.common.batches import Signature
from polyseme.tasks.common.example import Example
from polyseme.tasks.nn.inputs import EncodedText

Tensors = dict[str, Tensor]


class Network(nn.Module, ABC):
    """Reads a batch, as one `EncodedText` for each text of an example. No piece affects another.

    Its constructor takes the labels, the input's width, the width of the ELMo that joins its RNN's
    output (or 0), the dropout, and the configuration's `layers` by keyword.
    """

    feature_signature: ClassVar[Signature] = {}  # of what the task's `features` gives

    @abstractmethod
    def loss(
        self, texts: Sequence[EncodedText], given: Tensors, pieces: Sequence[Example]
    ) -> Tensor:
        """Summed over the training instances. `given` has their features."""

    @abstractmethod
    def first_pass(self, texts: Sequence[EncodedText], given: Tensors) -> Tensors:
        """The scores that the task decodes.

        Both passes are traced for ONNX, so no tensor's size or value may become a Python number.
        """

    def second_signature(self) -> Signature:
        """The inputs of the second pass, if there is one."""
        return {}

    def second_pass(self, given: Tensors) -> Tensors:
        """Scores of what the task has chosen from the first pass's outputs."""
        return {}

    def balance(self, instances: Sequence[Example]) -> None:
        """Learn as if every label were equally common."""
        raise UsageError(f"{argument('balance')} is for tasks that give each example one label.")


class ClassifierNetwork(Network):
    def __init__(self, labels: Sequence[str]) -> None:
        super().__init__()
        self._ids = {label: number for number, label in enumerate(labels)}
        self._log_shares = torch.zeros(len(labels))

    def balance(self, instances: Sequence[Example]) -> None:
        """Training adds the labels' log counts to the logits, which then don't learn them."""
        counts = Counter(instance.target for instance in instances)
        self._log_shares = torch.tensor([max(counts[label], 1) for label in self._ids]).log()

    @abstractmethod
    def forward(self, texts: Sequence[EncodedText], given: Tensors) -> Tensor:
        """(batch, n_labels) logits."""

    def loss(
        self, texts: Sequence[EncodedText], given: Tensors, pieces: Sequence[Example]
    ) -> Tensor:
        logits = self(texts, given).float()
        logits = logits + self._log_shares.to(logits.device)
        truths = torch.tensor([self._ids[piece.target] for piece in pieces], device=logits.device)
        return nn.functional.cross_entropy(logits, truths, reduction="sum")

    def first_pass(self, texts: Sequence[EncodedText], given: Tensors) -> Tensors:
        return {"logits": self(texts, given)}


def to_numpy(values: Tensor) -> NDArray[Any]:
    return values.detach().cpu().numpy()
