"""The text files that other tools keep beside their weights."""

import os
from pathlib import Path, PureWindowsPath
from typing import Any

from polyseme.errors import DataError, ModelError
from polyseme.files import TextFile
from polyseme.files.limits import load_json


def _read(path: Path, encoding: str | None = None) -> str:
    """A vocabulary made from the web has NUL and U+FEFF among its characters, so these stay."""
    try:
        return TextFile(path, encoding=encoding).read(allows_nul=True)
    except DataError as error:
        raise ModelError(str(error)) from error


def read_lines(path: Path, encoding: str | None = None) -> list[str]:
    text = _read(path, encoding)
    return text.removesuffix("\n").split("\n") if text else []


def read_json(path: Path, content: str) -> dict[str, Any]:
    """`content` says what the file should hold, for messages."""
    try:
        found = load_json(_read(path), path)
    except ValueError as error:
        raise ModelError(f"{path} should hold {content}, but isn't JSON: {error}.") from error
    if not isinstance(found, dict):
        raise ModelError(f"{path} should hold {content}, but is invalid: it isn't a JSON object.")
    return found


def find_named_file(named: str, *folders: Path) -> Path | None:
    """The file at a path from the trainer's machine, or else one of that name in the folders.

    What lies with the model wins over an absolute path, which may be another model's by now.
    """
    path = PureWindowsPath(named)  # Windows' rules know both kinds of slash
    nearby = [folder / path.name for folder in folders]
    places = [*nearby, Path(named)] if path.anchor else [folders[0].joinpath(*path.parts), *nearby]
    return next((place for place in places if os.path.isfile(place)), None)
