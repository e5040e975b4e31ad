"""`load` and `Embedder`: from sentences to vectors."""

from polyseme.embedder.embedder import Embedder, load

__all__ = ["Embedder", "load"]
