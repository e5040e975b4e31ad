"""JSON Lines: an object for each sentence."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np
import orjson
from numpy.typing import NDArray

from polyseme.data.outputs.embedded import Embedded
from polyseme.files import atomic_output

_MOST_VALUES_AT_ONCE = 1 << 20


def write(path: Path, sentences: Iterable[Embedded]) -> None:
    with atomic_output(path) as draft, draft.open("wb") as file:
        write_lines(file, sentences)


def write_lines(file: IO[bytes], sentences: Iterable[Embedded]) -> None:
    for sentence, vectors in sentences:
        fields = {key: getattr(sentence, key) for key in ("id", "line", "tokens", "offsets")}
        known = {key: value for key, value in fields.items() if value is not None}
        # A lone surrogate, which UTF-8 can't hold, comes out as JSON's own escape for it.
        head = json.dumps(known, ensure_ascii=False, separators=(",", ":"))
        file.write(head[:-1].encode("utf-8", "backslashreplace") + b',"vectors":')
        _write_array(file, vectors)
        file.write(b"}\n")


def _write_array(file: IO[bytes], values: NDArray[np.float32]) -> None:
    """orjson writes the fewest digits that give the same float32 back."""
    if values.size <= _MOST_VALUES_AT_ONCE:
        file.write(orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY))
        return
    for index, part in enumerate(values):
        file.write(b"," if index else b"[")
        _write_array(file, part)
    file.write(b"]")
