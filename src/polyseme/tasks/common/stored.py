"""A task model's file."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyseme.errors import ModelError
from polyseme.files import StoredFile, write_stored
from polyseme.tasks.common.config import TaskModelConfig
from polyseme.tasks.common.task import Json

FIXED_VECTORS = "fixed"  # the stored name of the vectors that came from a file

_KIND = "task model"
_FORMAT_VERSION = 2  # the first had no fields for a warm-up's hash and state
_LARGEST_WEIGHT = float(np.finfo(np.float16).max)  # training stops at a larger one
_CONFIG = "blueprint"  # its key in the header


class SavedModel(NamedTuple):
    config: TaskModelConfig
    arrays: dict[str, NDArray[Any]]  # by the names of the network's parameters
    notes: Json  # the rest of the header: the learnt mix, the dev score, the step and the run


def write_model(path: Path, model: SavedModel) -> None:
    header = {_CONFIG: asdict(model.config), **model.notes}
    write_stored(path, model.arrays, kind=_KIND, format_version=_FORMAT_VERSION, header=header)


def read_model(path: Path) -> SavedModel:
    with StoredFile(path, kind=_KIND, newest_version=_FORMAT_VERSION) as file:
        arrays, notes = {name: file.read(name) for name in file.shapes()}, file.header
    for name, values in arrays.items():
        if not (np.abs(values) <= _LARGEST_WEIGHT).all():
            raise damaged(path, f"the weights {name} aren't all finite and in range")
    try:
        config = TaskModelConfig.from_json(notes.pop(_CONFIG))
        if FIXED_VECTORS in arrays and len(arrays[FIXED_VECTORS]) <= len(config.vocabulary.words):
            raise ValueError("it has fewer vectors than words")
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(path, repr(error)) from error
    return SavedModel(config, arrays, notes)


def read_header(path: Path) -> Json:
    with StoredFile(path, kind=_KIND, newest_version=_FORMAT_VERSION) as file:
        return file.header


def damaged(path: Path, reason: str) -> ModelError:
    return ModelError(f"{path} is damaged ({reason}). Copy it or train it again.")
