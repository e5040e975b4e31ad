"""bilm-tf's format, in which most ELMo models were published: HDF5 weights and JSON options."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from polyseme.checkpoint.config import CnnConfig, Config, LstmConfig
from polyseme.checkpoint.container import (
    DIRECTIONS,
    Checkpoint,
    LazyTensors,
    Shapes,
    find_mismatch,
    shift_forget_bias,
)
from polyseme.checkpoint.side_files import read_json, read_lines
from polyseme.errors import ModelError, warn
from polyseme.files import atomic_output
from polyseme.files.hdf5 import Hdf5Output, signals_held

_FORGET_BIAS = 1.0  # TensorFlow adds it at run time
_TOKENIZER_ATTRIBUTE = "polyseme_tokenizer"
# Taking the forget bias out of a complete bias can lose its last bits. They are kept in this group.
_EXACT_BIASES = "polyseme_biases/"
_WEIGHT_NAMES = re.compile(r"char_embed$|embedding$|CNN|RNN_")
# What an options file calls the config's fields, for messages.
_OPTION_KEYS = {
    "cell_dim": "lstm.dim",
    "skip_connections": "use_skip_connections",
    "projection_clip": "proj_clip",
    "character_dim": "embedding.dim",
    "n_highways": "n_highway",
    "max_characters": "max_characters_per_token",
}
_H5PY_ERRORS = (OSError, RuntimeError, KeyError, ValueError, TypeError)


class Datasets(NamedTuple):
    """A file's arrays, by the names that bilm-tf's dump has for them."""

    path: Path
    shapes: Shapes
    read: Callable[[str], NDArray[Any]]
    tokenizer: str = "words"

    def n_rows(self, name: str) -> int:
        return (self.shapes.get(name) or (0,))[0]


def holds_weights(path: Path) -> bool:
    """Tells a model from the embeddings and softmax files that often lie beside it."""
    try:
        with h5py.File(path, "r") as file:
            return "RNN_0" in file
    except _H5PY_ERRORS:
        return True  # a damaged model: opening it will say so


def holds_only_softmax(path: Path) -> bool:
    with _reading(path), h5py.File(path, "r") as file:
        return "softmax/W" in file and "RNN_0" not in file


def is_intact(path: Path) -> bool:
    """HDF5 records a file's length, so opening one shows whether all of it is there."""
    try:
        h5py.File(path, "r").close()
    except _H5PY_ERRORS:
        return False
    return True


def reads_words(path: Path) -> bool:
    with _reading(path), h5py.File(path, "r") as file:
        return "embedding" in file


@contextmanager
def open_datasets(path: Path) -> Iterator[Datasets]:
    shapes: Shapes = {}

    def visit(name: str, node: object) -> None:
        if isinstance(node, h5py.Dataset):
            shapes[name] = node.shape

    def read(name: str) -> NDArray[Any]:
        with _reading(path):
            return np.asarray(file[name][()])

    with ExitStack() as stack:
        with _reading(path):
            file = stack.enter_context(h5py.File(path, "r"))
            file.visititems(visit)
            tokenizer = str(file.attrs.get(_TOKENIZER_ATTRIBUTE, "words"))
        yield Datasets(path, shapes, read, tokenizer)


def assemble(source: Datasets, options: Path, vocabulary: Path | None) -> Checkpoint:
    """The model without its softmax. Only one with word input needs `vocabulary`."""
    weights = source.path
    found = {name: shape for name, shape in source.shapes.items() if _WEIGHT_NAMES.match(name)}
    if not any(name.startswith("RNN_") for name in found):
        raise ModelError(f"{weights} is an HDF5 file, but has no ELMo weights (no RNN_0).")
    config = read_options(options, found)
    if config.word_dim and "char_embed" in found:
        raise ModelError(
            f"{options} contradicts {weights}: it has no char_cnn, but the weights have one."
        )
    if config.word_dim and vocabulary is None:
        raise ModelError(
            f"{weights} reads whole words, so it needs the vocabulary that it was trained with. "
            "Put that beside it, as vocab.txt."
        )
    words: tuple[str, ...] = ()
    if config.word_dim and vocabulary:
        words = read_vocabulary(vocabulary, source.n_rows("embedding"))
    try:
        outline = Checkpoint(config=config, tensors={}, words=words, tokenizer=source.tokenizer)
    except ValueError as error:
        raise ModelError(f"{vocabulary if words else weights}: {error}.") from error

    shapes = outline.shapes()
    # Training leaves the multi-layer wrapper out of a lone layer's names.
    wrapped = config.lstm.n_layers > 1 or "RNN_0/RNN/LSTMCell/W_0" not in found
    datasets = {name: _dataset_name(name, wrapped=wrapped) for name in shapes}
    expected = {datasets[name]: _stored_shape(shape) for name, shape in shapes.items()}
    if mismatch := find_mismatch(expected, found):
        culprit = vocabulary if mismatch.startswith("embedding has") else options
        raise ModelError(
            f"{culprit} contradicts {weights}: {mismatch}{_layer_hint(config, found)}. "
            "Use the files that were published with these weights."
        )
    biases = [name for name in shapes if _is_lstm_bias(name)]
    if all(_has_exact_bias(source, name, datasets[name]) for name in biases):
        datasets |= {name: _EXACT_BIASES + name for name in biases}
        config = replace(config, lstm=replace(config.lstm, forget_bias=0.0))
    tensors = LazyTensors(
        shapes,
        lambda name: source.read(datasets[name]).reshape(shapes[name]),
        lambda name: f"{weights}: {datasets[name]}",
    )
    return replace(outline, config=config, tensors=tensors)


def write_hdf5(checkpoint: Checkpoint, weights: Path, options: Path, vocabulary: Path) -> None:
    """`vocabulary` is written only for a model with word input."""
    config = checkpoint.config
    if checkpoint.alphabet or (config.word_dim and (config.cnn or config.projects_tokens)):
        raise ModelError(
            "bilm-tf's format has no room for this model: it reads either UTF-8 bytes or a plain "
            "word table. Convert it with --to polyseme."
        )
    if checkpoint.vocabulary:
        warn(f"bilm-tf's weights file has no place for a softmax, so {weights} has none.")
    with ExitStack() as stack:  # the files take their places only once all are written
        draft = stack.enter_context(atomic_output(options))
        draft.write_text(json.dumps(_as_options(config)) + "\n", encoding="utf-8")
        if checkpoint.words:
            draft = stack.enter_context(atomic_output(vocabulary))
            draft.write_bytes("".join(f"{word}\n" for word in checkpoint.words).encode())
        with atomic_output(weights) as draft, Hdf5Output(draft) as output, output.writing() as file:
            file.attrs[_TOKENIZER_ATTRIBUTE] = checkpoint.tokenizer
            for name in checkpoint.shapes():
                if name.startswith("softmax."):
                    continue
                values = checkpoint.tensors[name]
                if _is_lstm_bias(name) and config.lstm.forget_bias != _FORGET_BIAS:
                    exact = shift_forget_bias(values, config.lstm.forget_bias)
                    file[_EXACT_BIASES + name] = exact
                    values = shift_forget_bias(exact, -_FORGET_BIAS)
                file[_dataset_name(name)] = values.reshape(_stored_shape(values.shape))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with signals_held():
            yield
    except _H5PY_ERRORS as error:
        raise ModelError(
            f"{path} is truncated or damaged ({error}). Copy or download it again."
        ) from error


def _is_lstm_bias(name: str) -> bool:
    return name.startswith(DIRECTIONS) and name.endswith(".bias")


def _has_exact_bias(source: Datasets, name: str, dataset: str) -> bool:
    """Not if another tool has changed the bias since polyseme wrote both."""
    if source.shapes.get(_EXACT_BIASES + name) != source.shapes[dataset]:
        return False
    exact = source.read(_EXACT_BIASES + name)
    return exact.dtype == np.float32 and np.array_equal(
        shift_forget_bias(exact, -_FORGET_BIAS), source.read(dataset)
    )


def _dataset_name(name: str, *, wrapped: bool = True) -> str:
    *owner, leaf = name.split(".")
    letter = "W" if leaf == "weight" else "b"
    match owner:
        case []:
            return {"characters": "char_embed", "words": "embedding"}[leaf]
        case ["filters", group]:
            return f"CNN/{letter}_cnn_{group}"
        case ["highway", layer, part]:
            # In spite of its name, the "carry" gate weights the transformed branch.
            return f"CNN_high_{layer}/{letter}_{'carry' if part == 'gate' else part}"
        case ["projection"]:
            return f"CNN_proj/{letter}_proj"
    direction, layer = owner
    wrapper = f"MultiRNNCell/Cell{layer}/" if wrapped else ""
    leaf = {"weight": "W_0", "bias": "B", "projection": "W_P_0"}[leaf]
    return f"RNN_{DIRECTIONS.index(direction)}/RNN/{wrapper}LSTMCell/{leaf}"


def _stored_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Filters are stored as two-dimensional convolutions of height 1."""
    return (1, *shape) if len(shape) == 3 else shape


def _layer_hint(config: Config, found: Shapes) -> str:
    n_layers = sum(name.startswith("RNN_0/") and name.endswith("/W_0") for name in found)
    if n_layers == config.lstm.n_layers:
        return ""
    return f" (n_layers is {config.lstm.n_layers}, and the weights have {n_layers} layers)"


def read_options(path: Path, found: Shapes, *, always_projects: bool = False) -> Config:
    """`found` has the datasets of the weights that go with these options, if there are any.

    Where sizes agree, bilm-tf omits a projection and AllenNLP doesn't. So the weights decide, or
    else `always_projects`.
    """
    options = read_json(path, "a model's options")
    try:
        return _as_config(
            options,
            has_projection=always_projects or any(name.endswith("/W_P_0") for name in found),
            projects_tokens=always_projects or "CNN_proj/W_proj" in found,
        )
    except KeyError as error:
        raise ModelError(f"{path} should hold a model's options, but lacks {error}.") from error
    except (TypeError, AttributeError) as error:
        raise ModelError(
            f"{path} has invalid options: they aren't laid out as bilm-tf's."
        ) from error
    except ValueError as error:
        field, _, fault = str(error).partition(" ")
        raise ModelError(
            f"{path} has invalid options: {_OPTION_KEYS.get(field, field)} {fault}."
        ) from error


def _as_config(options: dict[str, Any], *, has_projection: bool, projects_tokens: bool) -> Config:
    lstm = options["lstm"]
    dim = lstm["projection_dim"]
    has_projection = lstm["dim"] > dim or has_projection
    lstm_config = LstmConfig(
        cell_dim=lstm["dim"],
        projection_dim=dim,
        n_layers=lstm.get("n_layers", 1),
        has_projection=has_projection,
        skip_connections=lstm["use_skip_connections"],
        cell_clip=lstm.get("cell_clip"),
        # TensorFlow clips only what it has projected.
        projection_clip=lstm.get("proj_clip") if has_projection else None,
        forget_bias=_FORGET_BIAS,
    )
    if (cnn := options.get("char_cnn")) is None:
        return Config(cnn=None, lstm=lstm_config, word_dim=dim, projects_tokens=False)
    # Training demands 261 and inference 262, for the same weights.
    if cnn.get("n_characters", 262) not in (261, 262):
        raise ValueError(f"n_characters must be 261 or 262, got {cnn['n_characters']!r}")
    cnn_config = CnnConfig(
        character_dim=cnn["embedding"]["dim"],
        filters=tuple((width, count) for width, count in cnn["filters"]),
        n_highways=cnn.get("n_highway") or 0,
        activation=cnn["activation"],
        max_characters=cnn["max_characters_per_token"],
    )
    projects = cnn_config.n_filters != dim or projects_tokens
    return Config(cnn=cnn_config, lstm=lstm_config, projects_tokens=projects)


def _as_options(config: Config) -> dict[str, Any]:
    lstm = config.lstm
    options: dict[str, Any] = {
        "lstm": {
            "dim": lstm.cell_dim,
            "projection_dim": lstm.projection_dim,
            "n_layers": lstm.n_layers,
            "use_skip_connections": lstm.skip_connections,
            "cell_clip": lstm.cell_clip,
            "proj_clip": lstm.projection_clip,
        }
    }
    if cnn := config.cnn:
        options["char_cnn"] = {
            "activation": cnn.activation,
            "embedding": {"dim": cnn.character_dim},
            "filters": cnn.filters,
            "max_characters_per_token": cnn.max_characters,
            "n_characters": 262,
            "n_highway": cnn.n_highways,
        }
    return options


def read_vocabulary(path: Path, n_words: int) -> tuple[str, ...]:
    """bilm-tf gives a blank line an id, so it is dropped only if that leaves `n_words`."""
    lines = (line.strip() for line in read_lines(path))
    words = tuple(word for word in lines if word != "!!!MAXTERMID")
    filled = tuple(filter(None, words))
    return filled if len(filled) == n_words else words
