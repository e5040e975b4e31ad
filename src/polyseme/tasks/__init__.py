"""Task models on a frozen biLM: train one, then load it to predict and to score.

Each task has a folder. Its `task.py` reads, decodes and scores without PyTorch, and its
`network.py` holds the PyTorch module.
"""

from polyseme.tasks.model import TaskModel, load
from polyseme.tasks.training.run import train

__all__ = ["TaskModel", "load", "train"]
