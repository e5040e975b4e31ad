"""`load` and `Embedder`: from sentences to vectors."""

from polyseme.embedder.embedder import Embedder
from polyseme.embedder.loading import (
    as_embedder,
    load,
    load_cached,
    load_saved,
    load_spec,
    spec_to_store,
)
from polyseme.embedder.runtime import Precision, RuntimeOptions
from polyseme.embedder.spec import ModelSpec

__all__ = [
    "Embedder",
    "ModelSpec",
    "Precision",
    "RuntimeOptions",
    "as_embedder",
    "load",
    "load_cached",
    "load_saved",
    "load_spec",
    "spec_to_store",
]
