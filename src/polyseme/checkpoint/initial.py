"""The random weights that bilm-tf starts from."""

import math
from dataclasses import replace

import numpy as np

from polyseme.arrays import Floats
from polyseme.checkpoint.config import Config
from polyseme.checkpoint.container import Checkpoint


def untrained(model: Checkpoint, seed: int) -> Checkpoint:
    """The same biLM with random weights, and without its softmax and sentence map."""
    outline = replace(model, vocabulary=(), has_sentence_map=False)
    return replace(outline, tensors=initial_tensors(outline, seed))


def initial_tensors(outline: Checkpoint, seed: int) -> dict[str, Floats]:
    """For a checkpoint of this shape, whose own tensors aren't read."""
    rng = np.random.default_rng([seed, 2])
    return {
        name: _initial(name, shape, outline.config, rng) for name, shape in outline.shapes().items()
    }


def _initial(name: str, shape: tuple[int, ...], config: Config, rng: np.random.Generator) -> Floats:
    def uniform(limit: float) -> Floats:
        return (2 * rng.random(shape, dtype=np.float32) - 1) * limit

    def normal(n_inputs: int) -> Floats:
        return rng.standard_normal(shape, dtype=np.float32) / math.sqrt(n_inputs)

    if len(shape) == 1:
        return np.full(shape, -2 if name.endswith("gate.bias") else 0, dtype=np.float32)
    match name.partition(".")[0]:
        case "characters":
            return uniform(1)
        case "filters":
            uses_tanh = config.cnn is not None and config.cnn.activation == "tanh"
            return normal(shape[0] * shape[1]) if uses_tanh else uniform(0.05)
        case "highway" | "projection":
            return normal(shape[0])
        case "softmax":
            return normal(shape[1])
    return uniform(math.sqrt(6 / sum(shape)))  # Glorot's
