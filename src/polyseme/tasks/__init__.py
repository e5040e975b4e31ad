"""Task models on a frozen biLM: train one, then load it to predict and to score."""

from polyseme.errors import import_extra

import_extra("torch", extra="torch", purpose="A task model")

from polyseme.tasks.run import train  # noqa: E402
from polyseme.tasks.trained import TaskModel, load  # noqa: E402

__all__ = ["TaskModel", "load", "train"]
