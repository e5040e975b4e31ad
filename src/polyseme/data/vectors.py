"""Joining the pooled vectors that `embed` wrote to a table's rows."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyseme.arrays import Floats
from polyseme.data.outputs.reading import read_record, read_vectors
from polyseme.data.outputs.record import TextHashes, VectorRecord
from polyseme.data.spool import VectorSpool
from polyseme.errors import DataError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn
from polyseme.files import StrPath

_SAME_LAYERS = {"all": "concat", "-1": "top"}
_MOST_COLUMNS = 32  # that are searched for the embedded texts
_BLOCK_ROWS = 4096


class VectorFile:
    """Only the ids are kept in memory. The vectors wait in a temporary file."""

    def __init__(self, path: StrPath) -> None:
        self.name = str(path)
        self._rows: dict[str, int] = {}
        rows = read_vectors(path)
        if (first := next(rows, None)) is None:
            raise DataError(f"{self.name} has no vectors.")
        self.dim = first.vectors.size
        self._vectors = VectorSpool((self.dim,))
        for row in chain([first], rows):
            self._add(row.id.strip(), row.vectors, first.vectors.shape)
        self._is_used = np.zeros(len(self._rows), dtype=bool)
        self._record = read_record(path)
        self.settings = self._record.settings if self._record else None

    def __len__(self) -> int:
        return len(self._rows)

    def find(self, ids: Sequence[str]) -> NDArray[np.intp]:
        """Each id's row, or -1."""
        rows = np.array([self._rows.get(name, -1) for name in ids], dtype=np.intp)
        self._is_used[rows[rows >= 0]] = True
        return rows

    def read(self, rows: NDArray[np.intp]) -> Floats:
        return self._vectors[rows]

    def unused(self) -> list[str]:
        """The ids that nothing has looked for."""
        return [name for name, row in self._rows.items() if not self._is_used[row]]

    def has_only_numbers(self) -> bool:
        """Whether the ids are the rows' numbers, as they are when the texts had no ids."""
        return all(name == str(row) for name, row in self._rows.items())

    def digest(self) -> str:
        """A hash of the ids and the vectors, whichever format they came in."""
        digest = hashlib.sha256()
        for start in range(0, len(self), _BLOCK_ROWS):
            digest.update(self._vectors[start : start + _BLOCK_ROWS].data)
        for name in self._rows:
            digest.update(ascii(name).encode())
        return digest.hexdigest()

    def check_settings(self, trained: Mapping[str, Any] | None) -> None:
        """Refuse vectors whose settings differ from `trained`, those of the training vectors."""
        if trained is None:
            return
        if self.settings is None:
            warn(f"{self.name} doesn't say which model made it, so that can't be checked.")
            return
        if self.settings.get("fingerprint") != trained.get("fingerprint"):
            now, then = (_model_name(settings) for settings in (self.settings, trained))
            raise DataError(
                f"{self.name} was made by the biLM {now}, and the vectors in training by {then}. "
                "Embed these rows with that model."
            )
        for name in ("layers", "pool", "tokenizer", "warm_up"):
            now, then = (_plain(settings.get(name)) for settings in (self.settings, trained))
            if now != then:
                raise DataError(
                    f"{self.name} was embedded with {argument(name)} {now:.16}, and the vectors in "
                    f"training with {then:.16}. Embed these rows with the same settings."
                )

    def row_order(self, table_name: str, column_names: Sequence[str]) -> "RowOrder":
        """The check for a table whose rows are paired with the vectors by their numbers."""
        is_whole = self._record and self._record.n_rows == len(self)  # not cut, or split
        return RowOrder(self._record if is_whole else None, self.name, table_name, column_names)

    def _add(self, name: str, vector: Floats, shape: tuple[int, ...]) -> None:
        if vector.ndim == 1 and vector.shape != shape:
            raise DataError(
                f"{self.name}: the vector of {name!r} has {vector.size:,} values, and the "
                f"first has {self.dim:,}. Embed all rows with one model."
            )
        if vector.shape != shape or vector.ndim not in (1, 2) or not vector.size:
            raise DataError(
                f"{self.name} has a vector for each token, and one for each row is needed. "
                f"Embed again with {argument('pool', 'mean')}."
            )
        if name in self._rows:
            raise DataError(
                f"{self.name} has several vectors with the id {name!r}. Give each row an id "
                f"of its own, and embed without {argument('split_sentences')}."
            )
        if not np.isfinite(vector).all():
            raise DataError(f"{self.name}: the vector of {name!r} has NaN or infinity in it.")
        self._rows[name] = len(self._rows)
        self._vectors.append(vector[None])


class RowOrder:
    """Looks for the embedded texts among a table's columns, to see that the rows are in order."""

    def __init__(
        self, record: VectorRecord | None, file_name: str, table_name: str, names: Sequence[str]
    ) -> None:
        self._record, self._file_name, self._table_name = record, file_name, table_name
        wanted = [str(name).lower() for name in record.text_columns] if record else []
        self._named = [at for at, name in enumerate(names) if name.strip().lower() in wanted]
        searched = [*self._named, *range(len(names))[:_MOST_COLUMNS]] if record else []
        self._hashes = {at: TextHashes() for at in searched}

    def add(self, texts: Callable[[int], Sequence[str]]) -> None:
        """Take the next rows. `texts` gives their cells in the column of that index."""
        for at, hashes in self._hashes.items():
            hashes.add(texts(at))

    def check(self) -> None:
        record, columns = self._record, self._hashes.values()
        if record is None or any(one.in_order == record.texts_in_order for one in columns):
            return
        fix = "Embed this table as it is now, or give both files a column of ids."
        if any(one.in_any_order == record.texts_in_any_order for one in columns):
            raise DataError(
                f"The rows of {self._table_name} are in another order than when {self._file_name} "
                f"was made from them, so they would get each other's vectors. {fix}"
            )
        if self._named:
            raise DataError(
                f"{self._file_name} was made from other texts than {self._table_name} has. {fix}"
            )
        warn(
            f"{self._table_name} has neither ids nor the embedded texts, so its rows are taken to "
            f"be in the order of {self._file_name}, unchecked."
        )


def _model_name(settings: Mapping[str, Any]) -> str:
    return f"{settings.get('model')} (hash {settings.get('fingerprint')!s:.12})"


def _plain(value: object) -> str:
    """A setting as text, which is the same for choices that give the same values."""
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value).lower()
    return _SAME_LAYERS.get(text, text)
