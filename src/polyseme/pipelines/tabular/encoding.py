"""Texts as the vectors that a classifier reads."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polyseme.arrays import Floats
from polyseme.embedder import Embedder, ModelSpec, RuntimeOptions, load_spec

_MOST_REMEMBERED_BYTES = 64 << 20


def adds_top_layer(given: ModelSpec, pinned: ModelSpec) -> bool:
    """Whether the user left the layers open, and the biLM has a sentence map.

    The sentence vector knows a text's topic, and the top layer its form, such as the kind of
    question that it asks. With few labels, the two together do better than either.
    """
    return given.layers is None and pinned.layers == "sentence"


class TextEncoder:
    """Remembers the first texts' vectors, since one job may need a text several times.

    With `has_top_layer`, a vector is the sentence vector and then the mean of the top layer, each
    of unit length. Otherwise it is what `spec` says.
    """

    def __init__(self, elmo: Embedder, spec: ModelSpec, *, has_top_layer: bool) -> None:
        self.spec, self.has_top_layer, self._elmo = spec, has_top_layer, elmo
        self._known: dict[str, Floats] = {}

    @classmethod
    def load(cls, spec: ModelSpec, runtime: RuntimeOptions) -> "TextEncoder":
        """From the user's choices. By default, a biLM with no sentence map joins its layers."""
        elmo = load_spec(spec, runtime)
        has_top_layer = adds_top_layer(spec, elmo.spec)
        layers = "concat" if spec.layers is None and not has_top_layer else elmo.spec.layers
        return cls(elmo, replace(elmo.spec, layers=layers), has_top_layer=has_top_layer)

    def __call__(self, texts: Sequence[str]) -> Floats:
        """(n_texts, dim), with zeros for an empty text."""
        new = [text for text in dict.fromkeys(texts) if text not in self._known]
        vectors = self.encode(new)
        found = dict(zip(new, vectors, strict=True))
        if (len(self._known) + len(new)) * 4 * vectors.shape[1] <= _MOST_REMEMBERED_BYTES:
            self._known |= found
        rows = [found[text] if text in found else self._known[text] for text in texts]
        return np.array(rows) if rows else vectors

    def encode(self, texts: Sequence[str]) -> Floats:
        if not self.has_top_layer:
            return self._elmo.encode(texts, layers=self.spec.layers, pool=self.spec.pool or "mean")
        pooled = self._elmo.encode(texts, layers="concat")
        has_tokens = pooled.any(axis=1, keepdims=True)
        return np.hstack([has_tokens * part / _lengths(part) for part in self._halves(pooled)])

    def by_token(self, text: str) -> tuple[list[str], Floats]:
        """The tokens, and vectors for them whose mean is the text's. For mean pooling only."""
        words = [token.text for token in self._elmo.tokenize(text)]
        is_mapped = self.spec.layers == "sentence"
        layers = "concat" if is_mapped or self.spec.layers is None else self.spec.layers
        (vectors,) = self._elmo.embed([words], layers=layers)
        if not (is_mapped and words):
            return words, np.hstack(list(vectors)) if vectors.ndim == 3 else vectors
        halves = self._halves(vectors)
        if not self.has_top_layer:
            return words, halves[0]
        return words, np.hstack([part / _lengths(part.mean(axis=0)) for part in halves])

    def _halves(self, layers: Floats) -> tuple[Floats, Floats]:
        top, sentence_map = layers[:, -self._elmo.dim :], self._elmo._sentence_map
        return sentence_map(layers) if sentence_map and len(layers) else top, top


def _lengths(vectors: Floats) -> Floats:
    return np.asarray(np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12))
