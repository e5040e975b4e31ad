"""A task model's configuration. Model files store these classes' field names."""

from dataclasses import dataclass
from typing import Any, Self

from polyseme.data.annotations.records import Layout
from polyseme.embedder import ModelSpec
from polyseme.tasks.common.calibration import LogitScaling
from polyseme.tasks.common.vocabulary import TaskVocabulary

# For each choice of `elmo_at`, where the task's RNN gets a mix of the biLM's layers.
PLACES = {"input": ("input",), "output": ("output",), "both": ("input", "output")}


@dataclass(frozen=True, kw_only=True)
class InputShape:
    word_dim: int
    character_dim: int = 0
    n_filters: int = 0


@dataclass(frozen=True, kw_only=True)
class ElmoConfig:
    """How the biLM's layers join the model."""

    n_layers: int  # that are mixed
    dim: int
    at: str
    layer_norm: bool
    dropout: float
    penalty: float


@dataclass(frozen=True, kw_only=True)
class TaskModelConfig:
    """All of a model but its weights."""

    task: str
    labels: list[str]
    tokenizer: str
    vocabulary: TaskVocabulary
    inputs: InputShape
    layers: dict[str, Any]  # the network's own keyword arguments
    dropout: float
    elmo: ElmoConfig | None
    bilm: ModelSpec | None
    layout: Layout  # of the first training file
    is_balanced: bool = False  # trained as if all labels were equally common
    calibration: LogitScaling | None = None  # release 0.1's models have none

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        parts = {
            "vocabulary": TaskVocabulary,
            "inputs": InputShape,
            "elmo": ElmoConfig,
            "bilm": ModelSpec,
            "layout": Layout,
            "calibration": LogitScaling,
        }
        fields = {"calibration": None} | fields
        built = {name: fields[name] and build(**fields[name]) for name, build in parts.items()}
        return cls(**(fields | built))
