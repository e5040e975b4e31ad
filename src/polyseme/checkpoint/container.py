"""The weight container, and the names and shapes of its tensors."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyseme.arrays import Floats
from polyseme.checkpoint.config import Config, check_flag
from polyseme.errors import ModelError
from polyseme.text import MARKERS, TOKENIZERS, Speller

Shapes = dict[str, tuple[int, ...]]

DIRECTIONS = ("forward", "backward")


class Linear(NamedTuple):
    """`x @ weight + bias`, since vectors are rows."""

    weight: Floats
    bias: Floats


class LstmWeights(NamedTuple):
    # Rows: the input, then the last output. Columns: the gates input, candidate, forget, output.
    weight: Floats
    bias: Floats  # complete, with the forget bias
    projection: Floats | None


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """A biLM, whatever file it came from. `shapes` lists its tensors."""

    config: Config
    tensors: Mapping[str, Floats]
    tokenizer: str = "words"
    alphabet: tuple[str, ...] = ()  # the code points that the CNN reads; none for UTF-8 bytes
    words: tuple[str, ...] = ()  # the rows of the word table
    vocabulary: tuple[str, ...] = ()  # the rows of the softmax; none for no softmax
    # A linear map to a sentence's vector, from the mean over its tokens of all layers, joined.
    has_sentence_map: bool = False
    lowercases_words: bool = False  # in the word table; the CNN still sees their capitals

    def __post_init__(self) -> None:
        if self.tokenizer not in TOKENIZERS:
            raise ValueError(f"there is no tokenizer called {self.tokenizer!r}")
        for name in ("has_sentence_map", "lowercases_words"):
            check_flag(name, getattr(self, name))
        if self.words and not self.config.word_dim:
            raise ValueError("it lists words, and has no table for them")
        if self.config.word_dim and (missing := set(self.config.markers).difference(self.words)):
            raise ValueError(f"the vocabulary lacks {' and '.join(sorted(missing))}")
        if self.vocabulary and (missing := set(MARKERS).difference(self.vocabulary)):
            raise ValueError(f"the softmax lacks {' and '.join(sorted(missing))}")

    def shapes(self) -> Shapes:
        config, lstm = self.config, self.config.lstm
        shapes: Shapes = {}

        def add_linear(name: str, *shape: int) -> None:
            shapes[f"{name}.weight"], shapes[f"{name}.bias"] = shape, shape[-1:]

        if config.word_dim:
            shapes["words"] = (len(self.words), config.word_dim)
        if cnn := config.cnn:
            n_characters = len(self.alphabet) + 6 if self.alphabet else 261  # see Speller
            shapes["characters"] = (n_characters, cnn.character_dim)
            for group, (width, count) in enumerate(cnn.filters):
                add_linear(f"filters.{group}", width, cnn.character_dim, count)
            for layer in range(cnn.n_highways):
                add_linear(f"highway.{layer}.transform", cnn.n_filters, cnn.n_filters)
                add_linear(f"highway.{layer}.gate", cnn.n_filters, cnn.n_filters)
        if config.projects_tokens:
            add_linear("projection", config.feature_dim, lstm.projection_dim)
        for direction in DIRECTIONS:
            for layer in range(lstm.n_layers):
                add_linear(f"{direction}.{layer}", 2 * lstm.projection_dim, 4 * lstm.cell_dim)
                if lstm.has_projection:
                    shapes[f"{direction}.{layer}.projection"] = (lstm.cell_dim, lstm.projection_dim)
        if self.vocabulary:  # a row for each word, as the sampled softmax gathers them
            shapes["softmax.weight"] = (len(self.vocabulary), lstm.projection_dim)
            shapes["softmax.bias"] = (len(self.vocabulary),)
            shapes["softmax.prior"] = (len(self.vocabulary),)  # the log of each word's frequency
        if self.has_sentence_map:
            add_linear("sentence", (lstm.n_layers + 1) * config.dim, config.dim)
        return shapes

    @property
    def n_parameters(self) -> int:
        return sum(math.prod(shape) for shape in self.shapes().values())

    def speller(self) -> Speller:
        config = self.config
        return Speller(
            config.cnn.max_characters if config.cnn else 0,
            alphabet=self.alphabet,
            words=self.words,
            markers=config.markers,
            longest_word=config.longest_word,
            lowercases_words=self.lowercases_words,
        )

    def linear(self, name: str) -> Linear:
        return Linear(self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"])

    def filters(self) -> Iterator[Linear]:
        """Each group of filters, with a weight of shape (width, character_dim, count)."""
        for group in range(len(self.config.cnn.filters) if self.config.cnn else 0):
            yield self.linear(f"filters.{group}")

    def highways(self) -> Iterator[Linear]:
        """Each highway. Columns: the transform, then the gate that lets the transform through."""
        for layer in range(self.config.cnn.n_highways if self.config.cnn else 0):
            parts = (self.linear(f"highway.{layer}.{part}") for part in ("transform", "gate"))
            yield Linear(*(np.concatenate(pair, axis=-1) for pair in zip(*parts, strict=True)))

    def lstm(self, direction: str, layer: int) -> LstmWeights:
        config, name = self.config.lstm, f"{direction}.{layer}"
        weight, bias = self.linear(name)
        projection = self.tensors[f"{name}.projection"] if config.has_projection else None
        return LstmWeights(weight, shift_forget_bias(bias, config.forget_bias), projection)


def is_lstm_bias(name: str) -> bool:
    return name.startswith(DIRECTIONS) and name.endswith(".bias")


def shift_forget_bias(bias: Floats, amount: float) -> Floats:
    gates = bias.reshape(4, -1).copy()
    gates[2] += np.float32(amount)
    return gates.reshape(-1)


class LazyTensors(Mapping[str, Floats]):
    """Reads and checks a tensor each time it is asked for.

    An engine packs one tensor at a time, so a model never has to be in memory twice.
    """

    def __init__(
        self,
        names: Collection[str],
        read: Callable[[str], NDArray[Any]],
        describe: Callable[[str], str],
    ) -> None:
        self._names, self._read, self._describe = names, read, describe

    def __getitem__(self, name: str) -> Floats:
        if name not in self._names:
            raise KeyError(name)
        stored = self._read(name)
        if stored.dtype.kind != "f":
            raise ModelError(f"{self._describe(name)} holds {stored.dtype}, not real numbers.")
        with np.errstate(over="ignore"):
            values = np.ascontiguousarray(stored, dtype=np.float32)
        if not values.flags.writeable:  # a view of a file's bytes, which PyTorch won't take
            values = values.copy()
        if not np.isfinite([values.min(), values.max()]).all():
            raise ModelError(
                f"{self._describe(name)} has values that are not finite (NaN or infinity). "
                "The file is damaged, or its training diverged."
            )
        return values

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def find_mismatch(expected: Shapes, found: Shapes) -> str | None:
    """The first way in which a file's tensors differ from those that its config calls for."""
    for name, shape in expected.items():
        if name not in found:
            return f"{name} is missing"
        if found[name] != shape:
            return f"{name} has shape {found[name]} where {shape} is expected"
    return next((f"{name} is left over" for name in found if name not in expected), None)
