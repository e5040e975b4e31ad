"""polyseme's own format: the weight container in one file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyseme.arrays import Floats
from polyseme.checkpoint.config import Config
from polyseme.checkpoint.container import Checkpoint, LazyTensors, find_mismatch
from polyseme.errors import ModelError
from polyseme.files import StoredFile, write_stored

_KIND = "biLM"
_FORMAT_VERSION = 2
_VERSION_2_FLAGS = ("has_sentence_map", "lowercases_words")  # each is written only if it is true
_WORD_LISTS = ("alphabet", "words", "vocabulary")


@contextmanager
def open_stored(path: Path) -> Iterator[Checkpoint]:
    with StoredFile(path, kind=_KIND, newest_version=_FORMAT_VERSION) as file:
        outline, found = read_outline(file.header, path), file.shapes()
        if mismatch := find_mismatch(outline.shapes(), found):
            raise ModelError(f"{path} contradicts its own header: {mismatch}.")
        yield replace(
            outline, tensors=LazyTensors(found, file.read, lambda name: f"{path}: {name}")
        )


def write_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    """Write the oldest version that holds the model, with float16 wherever that loses nothing."""
    tensors = {name: _narrowest(values) for name, values in checkpoint.tensors.items()}
    header = describe(checkpoint)
    version = 1 if header.keys().isdisjoint(_VERSION_2_FLAGS) else 2
    write_stored(path, tensors, kind=_KIND, format_version=version, header=header)


def describe(checkpoint: Checkpoint) -> dict[str, Any]:
    """All but the tensors, for JSON."""
    return {
        "config": asdict(checkpoint.config),
        "tokenizer": checkpoint.tokenizer,
        **{key: getattr(checkpoint, key) for key in _WORD_LISTS},
        **{key: True for key in _VERSION_2_FLAGS if getattr(checkpoint, key)},
    }


def read_outline(header: dict[str, Any], path: Path) -> Checkpoint:
    """The inverse of `describe`: a checkpoint with no tensors."""
    try:
        lists = {key: tuple(header[key]) for key in _WORD_LISTS}
        if not all(isinstance(word, str) for words in lists.values() for word in words):
            raise TypeError("its words aren't all strings")
        fields = {**header, **lists, "config": Config.from_dict(header["config"])}
        return Checkpoint(**fields, tensors={})
    except (KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{path} has an invalid header: {error}.") from error


def _narrowest(values: Floats) -> NDArray[Any]:
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float16)
    return narrow if np.array_equal(narrow, values) else values
