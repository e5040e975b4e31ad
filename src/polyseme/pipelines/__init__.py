"""Jobs that go from file to file, and the pieces that join ELMo to scikit-learn."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from polyseme.pipelines.classify.classifier import load_classifier
    from polyseme.pipelines.corpus import embed_corpus
    from polyseme.pipelines.vectorizer import ElmoVectorizer

__all__ = ["ElmoVectorizer", "embed_corpus", "load_classifier"]

# Imported on first use, so that embedding doesn't wait for scikit-learn.
_HOMES = {
    "ElmoVectorizer": "vectorizer",
    "embed_corpus": "corpus",
    "load_classifier": "classify.classifier",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
