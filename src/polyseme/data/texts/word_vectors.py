"""Word vectors in the text format of GloVe and word2vec: a word and its numbers on each line."""

import re
from collections.abc import Callable, Collection

import numpy as np
from numpy.typing import NDArray

from polyseme.errors import DataError
from polyseme.files import StrPath, TextFile

_COUNTS = re.compile("[0-9]+ +[1-9][0-9]{0,8}")  # word2vec's first line


def read_word_vectors(
    path: StrPath, wanted: Collection[str], *, n_others: int, key: Callable[[str], str]
) -> dict[str, NDArray[np.float32]]:
    """The wanted words and the first `n_others` of the rest. Of words with one key, the first."""
    file, vectors = TextFile(path), dict[str, NDArray[np.float32]]()
    dim = 0
    for number, raw in enumerate(file, start=1):
        if not (line := raw.strip("\n ").replace("\t", " ")):
            continue
        if not dim:
            cells = _cells(line)
            if _COUNTS.fullmatch(line):
                dim = int(cells[1])
                continue
            dim = max(len(cells) - 1, 1)
        n_spaces = line.count(" ")
        word = key(line.partition(" ")[0])
        # A few of GloVe's words have spaces in them, and so can't be tokens.
        is_kept = word not in vectors and (n_others > 0 or word in wanted)
        if is_kept or n_spaces < dim:
            values = _numbers(line.split(" ")[1:])
            if len(_cells(line)) <= dim or (values is not None and len(values) != dim):
                raise DataError(
                    f"{file.name}:{number}: expected a word and {dim} numbers, found "
                    f"{len(_cells(line)) - 1} after {word[:30]!r}. Give GloVe or word2vec text."
                )
            if values is not None:
                vectors[word] = values
                n_others -= word not in wanted
            elif n_spaces == dim or _numbers(line.split(" ")[-dim:]) is None:
                raise DataError(f"{file.name}:{number}: not all of this vector is finite numbers.")
    if not vectors:
        raise DataError(f"{file.name} has no word vectors.")
    return vectors


def _cells(line: str) -> list[str]:
    """Only plain spaces divide them: published files have a no-break space as a word."""
    return list(filter(None, line.split(" ")))


def _numbers(cells: list[str]) -> NDArray[np.float32] | None:
    try:
        values = np.array(list(filter(None, cells)), dtype=np.float64)
    except ValueError:
        return None
    return values.astype(np.float32) if (np.abs(values) < np.finfo(np.float16).max).all() else None
