"""The container of everything polyseme stores: one safetensors file with JSON in its header."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from polyseme.errors import ModelError, NewerFormatError, PolysemeError
from polyseme.files.atomic import StrPath, atomic_output
from polyseme.files.damage import reporting_damage
from polyseme.files.limits import check_tensors, load_json

_HEADER_KEY = "polyseme"


def write_stored(
    path: StrPath,
    tensors: Mapping[str, NDArray[Any]],
    *,
    kind: str,
    format_version: int,
    header: Mapping[str, Any],
) -> None:
    # safetensors writes an array's memory as it lies, which scrambles a transposed one.
    in_c_order = {name: np.asarray(values, order="C") for name, values in tensors.items()}
    text = json.dumps({"kind": kind, "format_version": format_version, **header})
    with atomic_output(path) as draft:
        try:
            save_file(in_c_order, draft, metadata={_HEADER_KEY: text})
        except SafetensorError as error:
            raise OSError(str(error)) from error


def check_version(
    where: object, version: int, newest: int, error: type[PolysemeError] = NewerFormatError
) -> None:
    if version > newest:
        raise error(
            f"{where} has format version {version}, and this polyseme reads up to {newest}. "
            "Install a newer polyseme."
        )


class StoredFile:
    """An open stored file of the expected kind, whose tensors are read on demand."""

    def __init__(self, path: Path, *, kind: str, newest_version: int) -> None:
        self._path = path
        self._expected = f"a {kind}"
        with reporting_damage(path, self._expected):
            path.open("rb").close()  # safetensors misnames the reasons why a file can't be opened
            try:
                # A memory map would count towards the process's memory until it is closed.
                self._file = safe_open(path, framework="numpy", backend="pread")
            except SafetensorError as error:
                if path.suffix.lower() in ("", ".safetensors"):
                    raise
                # With another suffix, it is most likely an argument in the wrong place.
                raise ModelError(f"{path} is not a {kind}, or is truncated or damaged.") from error
            if (text := (self._file.metadata() or {}).get(_HEADER_KEY)) is None:
                raise ModelError(f"{path} is a safetensors file, but not one that polyseme wrote.")
            header = load_json(text, path)
            found, version = header.pop("kind"), int(header.pop("format_version"))
        if found != kind:
            raise ModelError(f"{path} holds a {found}, where a {kind} is needed.")
        check_version(path, version, newest_version)
        self.header: dict[str, Any] = header

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._file.__exit__(*error)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        names = self._file.keys()
        return {name: self._shape(name) for name in names}

    def read(self, name: str) -> NDArray[Any]:
        with reporting_damage(self._path, self._expected):
            check_tensors({name: self._shape(name)}, self._path)
            return np.asarray(self._file.get_tensor(name))

    def _shape(self, name: str) -> tuple[int, ...]:
        return tuple(self._file.get_slice(name).get_shape())
