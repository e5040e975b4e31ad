"""Writers of embedded sentences. Each streams, and its file appears whole or not at all."""

from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

from polyseme.data.outputs.embedded import EmbeddedSentence, GetRecord, TokenizedSentence
from polyseme.errors import UsageError
from polyseme.errors.arguments import argument
from polyseme.errors.extras import import_extra
from polyseme.files import OutputKind, StrPath, guard_outputs

__all__ = ["EmbeddedSentence", "TokenizedSentence", "Writer", "choose_writer"]

Writer = Callable[[Path, Iterable[EmbeddedSentence], GetRecord], None]

# Each module has `write`, `read`, `read_record` and `has_layout`. It is imported when it is chosen,
# because each brings a library of its own.
MODULES = {
    ".h5": "hdf5",
    ".hdf5": "hdf5",
    ".jsonl": "jsonl",
    ".npz": "npz",
    ".npy": "npy",
    ".parquet": "parquet",
}


def format_module(suffix: str) -> Any:
    if suffix == ".parquet":
        import_extra("pyarrow", extra="parquet", purpose="Parquet")
    return import_module(f"{__name__}.{MODULES[suffix]}")


def choose_writer(
    path: Path, *, pooled: bool, inputs: Iterable[StrPath | None], overwrite: bool
) -> Writer:
    """The writer for a file's suffix, once it is clear that the file can and may be written."""
    if (suffix := path.suffix.lower()) not in MODULES:
        raise UsageError(
            f"Can't tell which format to write from the name {path}. "
            f"End it in one of {', '.join(MODULES)}, or in .shards for a folder of shards."
        )
    if suffix in (".npy", ".parquet") and not pooled:
        raise UsageError(
            f"{path} can hold only one vector for each sentence. Add {argument('pool', 'mean')}, "
            "or write .h5, .npz or .jsonl."
        )
    module = format_module(suffix)
    outputs = [(path, OutputKind("a file of vectors", MODULES, module.has_layout))]
    if ids := ids_file(path):
        outputs.append(
            (ids, OutputKind("a list of ids", [".json"], lambda _: module.has_ids(path)))
        )
    guard_outputs(*outputs, inputs=inputs, overwrite=overwrite)
    writer: Writer = module.write
    return writer


def ids_file(path: Path) -> Path | None:
    """The file that lists an output's ids, if its format has no place for them."""
    return path.with_suffix(".json") if path.suffix.lower() == ".npy" else None
