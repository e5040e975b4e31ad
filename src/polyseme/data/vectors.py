"""Reading back the pooled vectors that `embed` wrote, to look them up by id."""

import hashlib
import tempfile
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyseme.data.outputs.reading import SentenceVectors, read_vectors
from polyseme.errors import DataError, OutputError
from polyseme.files import StrPath


class VectorFile:
    """Only the ids are kept in memory. The vectors wait in a temporary file."""

    def __init__(self, path: StrPath) -> None:
        self.name = str(path)
        self._rows: dict[str, int] = {}
        with tempfile.TemporaryFile() as spool:
            try:
                self.dim = self._copy(read_vectors(path), spool)
                spool.flush()
            except OSError as error:
                raise OutputError(
                    f"Can't copy the vectors of {path} to {tempfile.gettempdir()}: "
                    f"{error.strerror or error}. Set TMPDIR to a folder with more room."
                ) from error
            self._vectors = np.memmap(spool, np.float32, "r", shape=(len(self._rows), self.dim))
        self._is_used = np.zeros(len(self._rows), dtype=bool)

    def __len__(self) -> int:
        return len(self._rows)

    def find(self, ids: Sequence[str]) -> NDArray[np.intp]:
        """Each id's row, or -1."""
        rows = np.array([self._rows.get(name, -1) for name in ids], dtype=np.intp)
        self._is_used[rows[rows >= 0]] = True
        return rows

    def read(self, rows: NDArray[np.intp]) -> NDArray[np.float32]:
        return np.asarray(self._vectors[rows])

    def unused(self) -> list[str]:
        """The ids that nothing has looked for."""
        return [name for name, row in self._rows.items() if not self._is_used[row]]

    def has_only_numbers(self) -> bool:
        """As a file has whose texts had no ids."""
        return all(name == str(row) for name, row in self._rows.items())

    def digest(self) -> str:
        """Of the ids and the vectors, whichever format they came in."""
        digest = hashlib.sha256(self._vectors.data)
        for name in self._rows:
            digest.update(ascii(name).encode())
        return digest.hexdigest()

    def _copy(self, rows: Iterable[SentenceVectors], spool: Any) -> int:
        shape = None
        for row in rows:
            name, vector = row.id.strip(), row.vectors
            shape = shape or vector.shape
            if vector.ndim == 1 and vector.shape != shape:
                raise DataError(
                    f"{self.name}: the vector of {name!r} has {vector.size:,} values, and the "
                    f"first has {int(np.prod(shape)):,}. Embed all rows with one model."
                )
            if vector.shape != shape or vector.ndim not in (1, 2) or not vector.size:
                raise DataError(
                    f"{self.name} has a vector for each token, and one for each row is needed. "
                    "Embed again with --pool mean."
                )
            if name in self._rows:
                raise DataError(
                    f"{self.name} has several vectors with the id {name!r}. Give each row an id "
                    "of its own, and embed without --split-sentences."
                )
            if not np.isfinite(vector).all():
                raise DataError(f"{self.name}: the vector of {name!r} has NaN or infinity in it.")
            self._rows[name] = len(self._rows)
            spool.write(vector.tobytes())
        if shape is None:
            raise DataError(f"{self.name} has no vectors.")
        return int(np.prod(shape))
