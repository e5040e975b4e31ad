"""What release 0.1 put in an embedder's pickle. Such pickles name this module and class."""

import zlib
from dataclasses import dataclass, replace

import numpy as np

from polyseme.checkpoint import Checkpoint, open_checkpoint
from polyseme.checkpoint.catalogue import FIRST_DEFAULT, saved_entry
from polyseme.checkpoint.fingerprint import fingerprint
from polyseme.checkpoint.initial import untrained
from polyseme.embedder.runtime import RuntimeOptions
from polyseme.embedder.spec import ModelChangedError, ModelSpec


@dataclass(frozen=True, kw_only=True)
class Origin:
    model: str | None = None
    options: str | None = None
    seed: int | None = None  # of the random weights that replace the model's own
    precision: str = "float32"
    device: str
    threads: int | None
    warm_up: tuple[tuple[str, ...], ...] = ()
    checksum: int = 0

    def upgrade(self) -> tuple[ModelSpec, RuntimeOptions, int | None]:
        """What a pickle holds today, if the model still has the pickled checksum."""
        model = self.model or FIRST_DEFAULT
        with open_checkpoint(saved_entry(model) or model, options=self.options) as found:
            spec = ModelSpec(model=model, options=self.options, fingerprint=fingerprint(found))
            weights = found if self.seed is None else untrained(found, self.seed)
            if _checksum(weights) != self.checksum:
                raise ModelChangedError(model)
        runtime = RuntimeOptions(precision=self.precision, device=self.device, threads=self.threads)
        return replace(spec, warm_up=self.warm_up), runtime, self.seed


def _checksum(checkpoint: Checkpoint) -> int:
    checksums = [
        (name, zlib.crc32(values.view(np.uint32).sum(axis=-1, dtype=np.uint32).tobytes()))
        for name, values in checkpoint.tensors.items()
    ]
    words = "\n".join(checkpoint.alphabet + checkpoint.words + checkpoint.vocabulary)
    text = f"{checkpoint.config}{sorted(checksums)}{words}"
    return zlib.crc32(text.encode(errors="surrogatepass"))
