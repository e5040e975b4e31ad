"""A task model's file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyseme.checkpoint.layout import MODEL_FILE, TRAINING_FILE
from polyseme.errors import ModelError, PolysemeError
from polyseme.errors.arguments import argument
from polyseme.files import StoredFile, StrPath, stored_output, write_stored
from polyseme.files.onnx import is_onnx
from polyseme.tasks.common.config import TaskModelConfig
from polyseme.tasks.common.task import Json

FIXED_VECTORS = "fixed"  # the stored name of the vectors that came from a file

_KIND = "task model"
_FORMAT_VERSION = 2  # the first had no fields for a warm-up's hash or a calibration
_LARGEST_WEIGHT = float(np.finfo(np.float16).max)  # training stops at a larger one
_CONFIG = "blueprint"  # its key in the header


class SavedModel(NamedTuple):
    config: TaskModelConfig
    arrays: dict[str, NDArray[Any]]  # by the names of the network's parameters
    notes: Json  # the rest of the header: the learnt mix, the dev score, the step and the run


def find_model(folder: StrPath) -> Path:
    """The model's file, given that or its run's folder."""
    path = Path(folder, MODEL_FILE) if Path(folder).is_dir() else Path(folder)
    if not path.is_file():
        advice = f" Its run stopped before it saved one. Go on with {argument('resume', True)}."
        has_run = (path.parent / TRAINING_FILE).exists() and path.name == MODEL_FILE
        raise ModelError(f"There is no task model at {folder}.{advice * has_run}")
    return path


def is_task_model(name: StrPath) -> bool:
    """Whether a file or a run's folder is meant as a task model, and not as a biLM."""
    try:
        path = find_model(name)
        return is_onnx(path) or stored_output(_KIND).recognises(path)
    except ModelError:
        return Path(name).suffix.lower() == ".onnx"


def write_model(path: Path, model: SavedModel) -> None:
    header = {_CONFIG: asdict(model.config), **model.notes}
    write_stored(path, model.arrays, kind=_KIND, format_version=_FORMAT_VERSION, header=header)


def read_model(path: Path) -> SavedModel:
    with StoredFile(path, kind=_KIND, newest_version=_FORMAT_VERSION) as file:
        arrays, notes = {name: file.read(name) for name in file.shapes()}, file.header
    for name, values in arrays.items():
        if not (np.abs(values) <= _LARGEST_WEIGHT).all():
            raise _damaged(path, f"the weights {name} aren't all finite and in range")
    with reporting_damage(path):
        config = TaskModelConfig.from_json(notes.pop(_CONFIG))
        if FIXED_VECTORS in arrays and len(arrays[FIXED_VECTORS]) <= len(config.vocabulary.words):
            raise ValueError("it has fewer vectors than words")
    return SavedModel(config, arrays, notes)


def read_header(path: Path) -> Json:
    with StoredFile(path, kind=_KIND, newest_version=_FORMAT_VERSION) as file:
        return file.header


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    """For code that builds something from a file's contents."""
    try:
        yield
    except PolysemeError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise _damaged(path, repr(error)) from error


def _damaged(path: Path, reason: str) -> ModelError:
    return ModelError(f"{path} is damaged ({reason}). Copy it or train it again.")
