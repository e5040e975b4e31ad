"""Contextual word vectors from any ELMo checkpoint (Peters et al. 2018)."""

from importlib import import_module
from typing import TYPE_CHECKING

from polyseme.errors import (
    ClusterError,
    DataError,
    ModelError,
    OutputError,
    PolysemeError,
    PolysemeWarning,
    TrainingError,
    UsageError,
)

if TYPE_CHECKING:
    from polyseme.checkpoint import convert
    from polyseme.data.outputs.reading import read_vectors
    from polyseme.embedder import Embedder, load
    from polyseme.text import Token

__version__ = "0.1.0"
__all__ = [
    "ClusterError",
    "DataError",
    "Embedder",
    "ModelError",
    "OutputError",
    "PolysemeError",
    "PolysemeWarning",
    "Token",
    "TrainingError",
    "UsageError",
    "convert",
    "load",
    "read_vectors",
]

# Imported on first use, so that `polyseme --help` doesn't wait for NumPy.
_HOMES = {
    "Embedder": "embedder",
    "Token": "text",
    "convert": "checkpoint",
    "load": "embedder",
    "read_vectors": "data.outputs.reading",
}
_PACKAGES = ("analysis", "classify", "nn", "pipelines", "pretrain", "tasks")


def __getattr__(name: str) -> object:
    if name in _PACKAGES:
        return import_module(f"polyseme.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'polyseme' has no attribute {name!r}")
    return getattr(import_module(f"polyseme.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
