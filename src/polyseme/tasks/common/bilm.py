"""A frozen biLM's vectors: made when they are first needed, and kept as far as there is room."""

import shutil
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from polyseme.embedder import Embedder
from polyseme.errors import OutputError
from polyseme.files import StrPath
from polyseme.tasks.common.example import Example

Words = tuple[str, ...]
Layers = NDArray[np.float16]  # (n_layers, n_tokens, dim)

_SPARE_DISK = 1 << 30
_LARGEST = float(np.finfo(np.float16).max)


class FrozenBilm:
    """Vectors are always rounded to float16, so that keeping them changes nothing.

    Every epoch reads every sentence once, so nothing is gained by evicting one for another.
    """

    def __init__(
        self, elmo: Embedder, *, top_only: bool, n_bytes: int = 0, folder: StrPath | None = None
    ) -> None:
        self._elmo = elmo
        self._layers = [elmo.n_layers] if top_only else list(range(elmo.n_layers + 1))
        self.shape = len(self._layers), elmo.dim
        self._room = n_bytes
        self._in_memory: dict[Words, Layers] = {}
        self._on_disk: dict[Words, int] = {}
        self._folder = folder
        self._file = None if folder is None else _open_nameless(folder)
        self._end = 0

    def close(self) -> None:
        """Free what is kept. Vectors can still be asked for."""
        self._in_memory, self._on_disk, self._room = {}, {}, 0
        if self._file:
            self._file.close()
        self._file = None

    def embed(
        self, pieces: Iterable[Example], earlier: Mapping[Words, Layers]
    ) -> dict[Words, Layers]:
        """The layers of each of the pieces' texts. Those in `earlier` aren't computed again."""
        sentences = dict.fromkeys(text.words for piece in pieces for text in piece.texts)
        cached = ((own, earlier[own] if own in earlier else self._recall(own)) for own in sentences)
        found = {words: layers for words, layers in cached if layers is not None}
        missing = [words for words in sentences if words not in found]
        made = self._elmo.embed(map(list, missing), layers=self._layers) if missing else []
        for words, layers in zip(missing, made, strict=True):
            found[words] = layers.clip(-_LARGEST, _LARGEST).astype(np.float16)
            self._keep(words, found[words])
        return found

    def _recall(self, words: Words) -> Layers | None:
        if self._file is None or words not in self._on_disk:
            return self._in_memory.get(words)
        layers = np.empty((self.shape[0], len(words), self.shape[1]), dtype=np.float16)
        self._file.seek(self._on_disk[words])
        layers.data.cast("B")[:] = self._file.read(layers.nbytes)
        return layers

    def _keep(self, words: Words, layers: Layers) -> None:
        if layers.nbytes <= self._room:
            self._in_memory[words] = layers
            self._room -= layers.nbytes
        elif self._file and shutil.disk_usage(self._folder or ".").free > _SPARE_DISK:
            with suppress(OSError):  # a full disk only means computing them again
                self._file.seek(self._end)
                if self._file.write(layers.tobytes()) == layers.nbytes:
                    self._on_disk[words] = self._end
                    self._end += layers.nbytes


def _open_nameless(folder: StrPath) -> IO[bytes]:
    """A file that is gone when the process is, however that ends."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryFile(dir=folder, buffering=0)
    except OSError as error:
        raise OutputError(f"Can't keep vectors in {folder}: {error.strerror or error}.") from error
