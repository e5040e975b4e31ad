"""Jobs that go from file to file, and the pieces that join ELMo to scikit-learn."""

from typing import TYPE_CHECKING

from polyseme.lazy import on_first_use

if TYPE_CHECKING:
    from polyseme.pipelines.corpus import embed_corpus
    from polyseme.pipelines.tabular.classifier import load_classifier
    from polyseme.pipelines.vectorizer import ElmoVectorizer

__all__ = ["ElmoVectorizer", "embed_corpus", "load_classifier"]

_HOMES = {
    "ElmoVectorizer": "vectorizer",
    "embed_corpus": "corpus",
    "load_classifier": "tabular.classifier",
}
__getattr__ = on_first_use(__name__, _HOMES)  # embedding doesn't need scikit-learn


def __dir__() -> list[str]:
    return __all__
