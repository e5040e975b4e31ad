"""NumPy's .npz: an array for each sentence, and `ids` where the arrays' names don't give them.

The record is the zip file's comment.
"""

import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyseme.data.outputs.embedded import (
    ArrayNamer,
    EmbeddedSentence,
    GetRecord,
    SentenceVectors,
    as_row,
)
from polyseme.data.outputs.record import VectorRecord, parse_record
from polyseme.files import atomic_output

_IDS = "ids"


def write(path: Path, sentences: Iterable[EmbeddedSentence], record: GetRecord) -> None:
    taken = {_IDS}
    name_of = ArrayNamer(taken.__contains__, ids_are_in=f"the array `{_IDS}`")
    ids = []
    names_give_ids = True
    with atomic_output(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for number, (sentence, vectors) in enumerate(sentences):
            name = name_of(sentence, number)
            taken.add(name)
            ids.append(str(number) if sentence.id is None else sentence.id)
            names_give_ids &= sentence.id in (None, name)
            add_array(archive, name, vectors)
        if not names_give_ids:
            add_array(archive, _IDS, np.array(ids))
        archive.comment = record().to_json().encode()


def add_array(archive: zipfile.ZipFile, name: str, values: NDArray[Any]) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array(member, values, allow_pickle=False)


def read(path: Path) -> Iterator[SentenceVectors]:
    with path.open("rb") as stream, np.load(stream) as arrays:
        names = [name for name in arrays if name != _IDS]
        ids = arrays[_IDS].tolist() if _IDS in arrays else names
        for row_id, name in zip(ids, names, strict=True):
            yield as_row(row_id, arrays[name])


def read_record(path: Path) -> VectorRecord | None:
    with zipfile.ZipFile(path) as archive:
        return parse_record(archive.comment, path)


def has_layout(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name != f"{_IDS}.npy"]
    return read_record(path) is not None or names == [f"{n}.npy" for n in range(len(names))]
