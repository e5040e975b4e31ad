"""polyseme's own format: the weight container in one file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from polyseme.checkpoint.config import Config
from polyseme.checkpoint.container import Checkpoint, LazyTensors, find_mismatch
from polyseme.errors import ModelError
from polyseme.files import StoredFile, write_stored

_KIND = "biLM"
_FORMAT_VERSION = 1
_WORD_LISTS = ("alphabet", "words", "vocabulary")


@contextmanager
def open_stored(path: Path) -> Iterator[Checkpoint]:
    with StoredFile(path, kind=_KIND, newest_version=_FORMAT_VERSION) as file:
        header, found = file.header, file.shapes()
        try:
            checkpoint = Checkpoint(
                **{
                    **header,
                    **{key: tuple(header[key]) for key in _WORD_LISTS},
                    "config": Config.from_dict(header["config"]),
                },
                tensors=LazyTensors(found, file.read, lambda name: f"{path}: {name}"),
            )
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(f"{path} has an invalid header: {error}.") from error
        if mismatch := find_mismatch(checkpoint.shapes(), found):
            raise ModelError(f"{path} contradicts its own header: {mismatch}.")
        yield checkpoint


def write_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    header = {
        "config": asdict(checkpoint.config),
        "tokenizer": checkpoint.tokenizer,
        **{key: getattr(checkpoint, key) for key in _WORD_LISTS},
    }
    write_stored(
        path, checkpoint.tensors, kind=_KIND, format_version=_FORMAT_VERSION, header=header
    )
