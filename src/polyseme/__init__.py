"""Contextual word vectors from any ELMo checkpoint (Peters et al. 2018)."""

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
from polyseme.lazy import on_first_use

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

_PACKAGES = ("analysis", "classify", "nn", "pipelines", "pretrain", "tasks")
_HOMES = {
    "Embedder": "embedder",
    "Token": "text",
    "convert": "checkpoint",
    "load": "embedder",
    "read_vectors": "data.outputs.reading",
    **{name: name for name in _PACKAGES},
}
__getattr__ = on_first_use(__name__, _HOMES)  # so that `polyseme --help` doesn't wait for NumPy


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
