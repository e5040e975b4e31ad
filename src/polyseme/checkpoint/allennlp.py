"""AllenNLP's names and conventions for a biLM's weights, which ELMoForManyLangs shares.

Keys are relative to `_ElmoBiLm`. Against the container, every matrix is transposed, a highway's
gate lets the input through, the LSTM's forget gate comes before its candidate, and the forget bias
is part of the stored bias.
"""

from collections.abc import Callable, Mapping
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyseme.arrays import Floats
from polyseme.checkpoint.config import CnnConfig, Config, LstmConfig
from polyseme.checkpoint.container import DIRECTIONS, Checkpoint, Shapes
from polyseme.errors import ModelError

StateDict = Mapping[str, NDArray[Any]]

CHARACTERS = "_token_embedder._char_embedding_weights"
_PROJECTION = "_token_embedder._projection"


def state_from_checkpoint(checkpoint: Checkpoint) -> dict[str, Floats]:
    """New arrays, in the order of AllenNLP's own state dict. A projection that the model lacks has
    no key, and nor has a word table or a softmax."""
    config = checkpoint.config
    state: dict[str, Floats] = {}

    def add(key: str, weight: Floats, bias: Floats) -> None:
        state[f"{key}.weight"], state[f"{key}.bias"] = weight.T, bias

    if config.cnn:
        # Row 0 is for the positions where a batch has no token.
        state[CHARACTERS] = np.pad(checkpoint.tensors["characters"], ((1, 0), (0, 0)))
    for group, filters in enumerate(checkpoint.filters()):
        add(_convolution(group), *filters)
    for layer, highway in enumerate(checkpoint.highways()):
        signs = np.repeat(np.array([1, -1], dtype=np.float32), len(highway.bias) // 2)
        add(_highway(layer), highway.weight * signs, highway.bias * signs)
    if config.projects_tokens:
        add(_PROJECTION, *checkpoint.linear("projection"))
    for layer in range(config.lstm.n_layers):
        for direction in DIRECTIONS:
            key = _lstm(direction, layer)
            weight, bias, projection = checkpoint.lstm(direction, layer)
            on_input, on_output = np.split(_swap_gates(weight), 2)
            state[f"{key}.input_linearity.weight"] = on_input.T
            add(f"{key}.state_linearity", on_output, _swap_gates(bias))
            if projection is not None:
                state[f"{key}.state_projection.weight"] = projection.T
    return {key: np.array(values, order="C") for key, values in state.items()}


def state_shapes(outline: Checkpoint) -> Shapes:
    """The keys of `state_from_checkpoint`, and their shapes, with no tensor read."""
    shapes: Shapes = {}
    for name, shape in outline.shapes().items():
        match name.split("."):
            case ["characters"]:
                shapes[CHARACTERS] = (shape[0] + 1, shape[1])
            case ["filters", group, leaf]:
                shapes[f"{_convolution(group)}.{leaf}"] = shape[::-1]
            case ["highway", layer, _, leaf]:
                shapes[f"{_highway(layer)}.{leaf}"] = (2 * shape[0], *shape[1:])
            case ["projection", leaf]:
                shapes[f"{_PROJECTION}.{leaf}"] = shape[::-1]
            case [direction, layer, "weight"]:
                for part in ("input_linearity", "state_linearity"):
                    shapes[f"{_lstm(direction, layer)}.{part}.weight"] = (shape[1], shape[0] // 2)
            case [direction, layer, "bias"]:
                shapes[f"{_lstm(direction, layer)}.state_linearity.bias"] = shape
            case [direction, layer, "projection"]:
                shapes[f"{_lstm(direction, layer)}.state_projection.weight"] = shape[::-1]
    return shapes


def infer_config(shapes: Shapes, source: Path, *, word_table: str | None = None) -> Config:
    """The sizes that a state's shapes imply, with the published activation and clips.

    Args:
        source: for messages.
        word_table: the key of a word table, which the state may have.
    """

    def numbered(key: Callable[[int], str]) -> list[tuple[int, ...]]:
        return [shapes[name] for name in takewhile(shapes.__contains__, map(key, count()))]

    try:
        cnn = None
        if CHARACTERS in shapes:
            filters = numbered(lambda group: f"{_convolution(group)}.weight")
            _, character_dim = shapes[CHARACTERS]
            cnn = CnnConfig(
                character_dim=character_dim,
                filters=tuple((width, n_filters) for n_filters, _, width in filters),
                n_highways=len(numbered(lambda layer: f"{_highway(layer)}.weight")),
            )
        projection_dim, cell_dim = shapes[f"{_lstm('forward', 0)}.state_projection.weight"]
        layers = numbered(lambda layer: f"{_lstm('forward', layer)}.input_linearity.weight")
        lstm = LstmConfig(
            cell_dim=cell_dim, projection_dim=projection_dim, n_layers=len(layers), forget_bias=0.0
        )
        _, word_dim = shapes.get(word_table or "", (0, 0))
        return Config(cnn=cnn, lstm=lstm, word_dim=word_dim)
    except KeyError as error:
        raise ModelError(f"{source} doesn't hold a whole ELMo: it lacks {error}.") from error
    except ValueError as error:
        raise ModelError(f"{source} has weights of shapes that make no ELMo: {error}.") from error


def read_tensor(name: str, state: StateDict) -> NDArray[Any]:
    """One of the container's tensors, perhaps as a view of the state. A bias is complete."""
    match name.split("."):
        case ["characters"]:
            return state[CHARACTERS][1:]
        case ["filters", group, leaf]:
            return state[f"{_convolution(group)}.{leaf}"].T
        case ["highway", layer, part, leaf]:
            transform, gate = np.split(state[f"{_highway(layer)}.{leaf}"], 2)
            return transform.T if part == "transform" else -gate.T
        case ["projection", leaf]:
            return state[f"{_PROJECTION}.{leaf}"].T
        case [direction, layer, "weight"]:
            key = _lstm(direction, layer)
            halves = [state[f"{key}.{part}_linearity.weight"].T for part in ("input", "state")]
            return _swap_gates(np.concatenate(halves))
        case [direction, layer, "bias"]:
            return _swap_gates(state[f"{_lstm(direction, layer)}.state_linearity.bias"])
        case [direction, layer, "projection"]:
            return state[f"{_lstm(direction, layer)}.state_projection.weight"].T
    raise KeyError(name)


def _swap_gates(values: NDArray[Any]) -> NDArray[Any]:
    """Between input, forget, candidate, output and input, candidate, forget, output."""
    first, second, third, fourth = np.split(values, 4, axis=-1)
    return np.concatenate([first, third, second, fourth], axis=-1)


def _convolution(group: int | str) -> str:
    return f"_token_embedder.char_conv_{group}"


def _highway(layer: int | str) -> str:
    return f"_token_embedder._highways._layers.{layer}"


def _lstm(direction: str, layer: int | str) -> str:
    return f"_elmo_lstm.{direction}_layer_{layer}"
