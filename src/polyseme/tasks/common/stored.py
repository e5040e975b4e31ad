"""A task model's file."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from polyseme.errors import ModelError
from polyseme.files import StoredFile, write_stored
from polyseme.tasks.common.config import TaskModelConfig
from polyseme.tasks.common.task import Json

FIXED_VECTORS = "fixed"  # the stored name of the vectors that came from a file

_KIND = "task model"
_FORMAT_VERSION = 1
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
    try:
        return SavedModel(TaskModelConfig.from_json(notes.pop(_CONFIG)), arrays, notes)
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(path, repr(error)) from error


def read_header(path: Path) -> Json:
    with StoredFile(path, kind=_KIND, newest_version=_FORMAT_VERSION) as file:
        return file.header


def damaged(path: Path, reason: str) -> ModelError:
    return ModelError(f"{path} is damaged ({reason}). Copy it or train it again.")
