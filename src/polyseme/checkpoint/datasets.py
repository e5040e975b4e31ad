"""The arrays in an HDF5 file of weights."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from polyseme.checkpoint.container import Shapes
from polyseme.errors import ModelError
from polyseme.files.damage import reporting_damage
from polyseme.files.hdf5 import signals_held
from polyseme.files.limits import check_expansion, check_tensors

TOKENIZER_ATTRIBUTE = "polyseme_tokenizer"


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
    with suppress(ModelError), _opened(path) as file:
        return "RNN_0" in file
    return True  # a damaged model: opening it will say so


def holds_only_softmax(path: Path) -> bool:
    with _opened(path) as file:
        return "softmax/W" in file and "RNN_0" not in file


def is_intact(path: Path) -> bool:
    """HDF5 records a file's length, so opening one shows whether all of it is there."""
    with suppress(ModelError), _opened(path):
        return True
    return False


def reads_words(path: Path) -> bool:
    with _opened(path) as file:
        return "embedding" in file


@contextmanager
def open_datasets(path: Path) -> Iterator[Datasets]:
    shapes: Shapes = {}
    sizes: list[int] = []

    def visit(name: str | bytes, node: object) -> None:
        # A name that isn't UTF-8 comes as bytes, and a dataset with no data has no shape.
        if isinstance(node, h5py.Dataset) and isinstance(name, str) and node.shape is not None:
            shapes[name] = node.shape
            sizes.append(node.nbytes)

    def read(name: str) -> NDArray[Any]:
        with _reading(path):
            if fault := _fault(dataset := file[name]):
                raise ModelError(f"{path}: {name} {fault}.")
            return np.asarray(dataset[()])

    with ExitStack() as stack:
        with _reading(path):
            file = stack.enter_context(h5py.File(path, "r"))
            file.visititems(visit)
            tokenizer = str(file.attrs.get(TOKENIZER_ATTRIBUTE, "words"))
            check_tensors(shapes, path)
            check_expansion(sum(sizes), path.stat().st_size, path)
        yield Datasets(path, shapes, read, tokenizer)


def _fault(dataset: h5py.Dataset) -> str | None:
    if dataset.dtype.kind != "f":
        return f"holds {dataset.dtype}, not real numbers"
    if dataset.is_virtual or dataset.external:  # h5py gives zeros for a source that is missing
        return "is kept in another file. Save the weights as one file"
    return None


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    with reporting_damage(path, "an HDF5 file"), signals_held():
        yield


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    with _reading(path), h5py.File(path, "r") as file:
        yield file
