"""Writers of embedded sentences. Each streams, and its file appears whole or not at all."""

import os
from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path

from polyseme.data.outputs.embedded import Embedded, Sentence
from polyseme.errors import UsageError
from polyseme.errors.extras import import_extra
from polyseme.files import StrPath

__all__ = ["Embedded", "Sentence", "Writer", "choose_writer"]

Writer = Callable[[Path, Iterable[Embedded]], None]

# Modules are imported when chosen, since each brings a library of its own.
_MODULES = {
    ".h5": "hdf5",
    ".hdf5": "hdf5",
    ".jsonl": "jsonl",
    ".npz": "npz",
    ".npy": "npy",
    ".parquet": "parquet",
}


def choose_writer(path: Path, *, pooled: bool, source: StrPath) -> Writer:
    """The writer for a file's suffix, once it is clear that the file can and may be written."""
    name = _MODULES.get(path.suffix.lower())
    if name is None:
        raise UsageError(
            f"Can't tell which format to write from the name {path}. "
            f"End it in one of {', '.join(_MODULES)}, or in .shards for a folder of shards."
        )
    if name in ("npy", "parquet") and not pooled:
        raise UsageError(
            f"{path} can hold only one vector for each sentence. Add --pool mean, "
            "or write .h5, .npz or .jsonl."
        )
    if name == "parquet":
        import_extra("pyarrow", extra="parquet", purpose="Writing Parquet")
    ids = path.with_suffix(".json")
    for written in (path, ids) if name == "npy" else (path,):
        if os.path.exists(written) and os.path.exists(source) and written.samefile(source):
            raise UsageError(f"Writing {written} would replace the input. Choose another name.")
    if name == "npy" and ids.is_file() and not (path.exists() and _is_list_of_ids(ids)):
        raise UsageError(
            f"The ids of {path} would replace {ids}, which goes with no earlier output. "
            "Remove it, or choose another name."
        )
    writer: Writer = import_module(f"{__name__}.{name}").write
    return writer


def _is_list_of_ids(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) in (b'["', b"[]", b"")
