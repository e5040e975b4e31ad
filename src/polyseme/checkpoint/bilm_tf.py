"""bilm-tf's format, in which most ELMo models were published: HDF5 weights and JSON options."""

import json
import re
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from polyseme.checkpoint.config import Config
from polyseme.checkpoint.container import (
    DIRECTIONS,
    Checkpoint,
    LazyTensors,
    Shapes,
    find_mismatch,
    is_lstm_bias,
    shift_forget_bias,
)
from polyseme.checkpoint.datasets import TOKENIZER_ATTRIBUTE, Datasets
from polyseme.checkpoint.options import FORGET_BIAS, as_options, read_options
from polyseme.checkpoint.side_files import read_lines
from polyseme.errors import ModelError, UsageError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn
from polyseme.files import atomic_outputs
from polyseme.files.hdf5 import Hdf5Output

# Taking the forget bias out of a complete bias can lose its last bits. They are kept in this group.
_EXACT_BIASES = "polyseme_biases/"
_WEIGHT_NAMES = re.compile(r"char_embed$|embedding$|CNN|RNN_")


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
    biases = [name for name in shapes if is_lstm_bias(name)]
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
    is_plain_table = not (config.cnn or config.projects_tokens or checkpoint.lowercases_words)
    if checkpoint.alphabet or (config.word_dim and not is_plain_table):
        raise ModelError(
            "bilm-tf's format has no room for this model: it reads either UTF-8 bytes or a plain "
            f"word table. Convert it with {argument('to', 'polyseme')}."
        )
    if checkpoint.vocabulary:
        warn(f"bilm-tf's weights file has no place for a softmax, so {weights} has none.")
    if checkpoint.has_sentence_map:
        warn(
            f"bilm-tf's weights file has no place for a sentence map, so {weights} has none. It "
            "gives the same word vectors, but its sentence vectors are the average of the layers."
        )
    beside = {options: (json.dumps(as_options(config)) + "\n").encode()}
    if checkpoint.words:
        beside[vocabulary] = "".join(f"{word}\n" for word in checkpoint.words).encode()
    for path, content in beside.items():
        if path.is_file() and not weights.exists() and path.read_bytes() != content:
            raise UsageError(
                f"Writing {weights} would replace {path}, which isn't its own. Choose another "
                f"name, such as {weights.with_name('dump.hdf5')}."
            )
    with atomic_outputs(weights, *beside) as drafts:
        for draft, content in zip(drafts[1:], beside.values(), strict=True):
            draft.write_bytes(content)
        with Hdf5Output(drafts[0]) as output, output.writing() as file:
            file.attrs[TOKENIZER_ATTRIBUTE] = checkpoint.tokenizer
            for name in checkpoint.shapes():
                if name.startswith(("softmax.", "sentence.")):
                    continue
                values = checkpoint.tensors[name]
                if is_lstm_bias(name) and config.lstm.forget_bias != FORGET_BIAS:
                    exact = shift_forget_bias(values, config.lstm.forget_bias)
                    file[_EXACT_BIASES + name] = exact
                    values = shift_forget_bias(exact, -FORGET_BIAS)
                file[_dataset_name(name)] = values.reshape(_stored_shape(values.shape))


def is_converted(path: Path) -> bool:
    """Whether `write_hdf5` wrote this file."""
    with path.open("rb") as stream, h5py.File(stream) as file:
        return TOKENIZER_ATTRIBUTE in file.attrs


def _has_exact_bias(source: Datasets, name: str, dataset: str) -> bool:
    """Not if another tool has changed the bias since polyseme wrote both."""
    if source.shapes.get(_EXACT_BIASES + name) != source.shapes[dataset]:
        return False
    exact = source.read(_EXACT_BIASES + name)
    return exact.dtype == np.float32 and np.array_equal(
        shift_forget_bias(exact, -FORGET_BIAS), source.read(dataset)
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


def read_vocabulary(path: Path, n_words: int) -> tuple[str, ...]:
    """bilm-tf gives a blank line an id, so it is dropped only if that leaves `n_words`."""
    lines = (line.strip() for line in read_lines(path))
    words = tuple(word for word in lines if word != "!!!MAXTERMID")
    filled = tuple(filter(None, words))
    return filled if len(filled) == n_words else words
