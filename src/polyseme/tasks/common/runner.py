"""A trained network as prediction sees it, whether PyTorch or ONNX Runtime runs it."""

from abc import ABC, abstractmethod

from polyseme.tasks.common.batches import Arrays
from polyseme.tasks.common.config import TaskModelConfig


class NetworkRunner(ABC):
    """It keeps nothing between calls, so threads may share it."""

    config: TaskModelConfig
    batch_tokens: int  # that suit one pass, with their padding
    n_workers = 1  # threads that should each run a batch

    @abstractmethod
    def first_pass(self, given: Arrays) -> Arrays:
        """The scores of a batch of pieces."""

    @abstractmethod
    def second_pass(self, given: Arrays) -> Arrays:
        """The scores of what a task has chosen by those: predicates' roles, or spans' links."""
