"""A frozen biLM's vectors: computed when first needed, and cached while there is room."""

import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from polyseme.data.spool import VectorSpool
from polyseme.embedder import Embedder
from polyseme.errors import OutputError
from polyseme.files import StrPath
from polyseme.tasks.common.example import Example

Words = tuple[str, ...]
Layers = NDArray[np.float16]  # (n_layers, n_tokens, dim)

_SPARE_DISK = 1 << 30
_LARGEST = float(np.finfo(np.float16).max)


class FrozenBilm:
    """Vectors are always rounded to float16, so that caching them changes nothing.

    Every epoch reads every sentence once, so nothing is gained by evicting one for another.
    """

    def __init__(
        self, elmo: Embedder, *, top_only: bool, n_bytes: int = 0, folder: StrPath | None = None
    ) -> None:
        self._elmo, self.spec = elmo, elmo.spec
        self._layers = [elmo.n_layers] if top_only else list(range(elmo.n_layers + 1))
        self.shape = len(self._layers), elmo.dim
        self._room = n_bytes
        self._in_memory: dict[Words, Layers] = {}
        self._on_disk: dict[Words, slice] = {}
        self._folder = folder
        self._spool = None if folder is None else VectorSpool(self.shape, np.float16, folder)

    def close(self) -> None:
        """Free the cache. Vectors can still be asked for."""
        if self._spool is not None:
            self._spool.close()
        self._in_memory, self._on_disk, self._room, self._spool = {}, {}, 0, None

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
        if self._spool is not None and words in self._on_disk:
            return self._spool[self._on_disk[words]].swapaxes(0, 1)
        return self._in_memory.get(words)

    def _keep(self, words: Words, layers: Layers) -> None:
        if layers.nbytes <= self._room:
            self._in_memory[words] = layers
            self._room -= layers.nbytes
        elif self._spool is not None and shutil.disk_usage(self._folder or ".").free > _SPARE_DISK:
            with suppress(OutputError):  # a full disk only means computing them again
                self._on_disk[words] = self._spool.append(layers.swapaxes(0, 1))
