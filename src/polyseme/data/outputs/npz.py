"""NumPy's .npz: an array for each sentence, and `ids` where the arrays' names don't give them."""

import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyseme.data.outputs.embedded import Embedded, Namer
from polyseme.files import atomic_output

_IDS = "ids"


def write(path: Path, sentences: Iterable[Embedded]) -> None:
    taken = {_IDS}
    name_of = Namer(taken.__contains__, ids_are_in=f"the array `{_IDS}`")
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


def add_array(archive: zipfile.ZipFile, name: str, values: NDArray[Any]) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array(member, values, allow_pickle=False)
