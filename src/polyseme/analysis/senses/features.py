"""The two vectors that describe a use of a word, its own and its context's, and their products."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from polyseme.arrays import Floats
from polyseme.embedder import Embedder
from polyseme.progress import OnProgress, Progress, ignore_progress

Vectors = TypeVar("Vectors", bound=NDArray[np.floating[Any]])

_CONTEXT_WEIGHT = 0.7  # beside 1 for the word's own vector
_COMMON = 3e-3  # the share of the tokens at which a word counts half as context


class TokenSpan(NamedTuple):
    tokens: Sequence[str]
    start: int
    stop: int


class UsePooler:
    """A context is a mean of the other words, in which rare and near ones weigh most.

    Args:
        sentences: show how common each word is.
    """

    def __init__(self, sentences: Iterable[Sequence[str]]) -> None:
        counts = Counter(token.casefold() for tokens in sentences for token in tokens)
        half = _COMMON * counts.total()
        self._weights = {word: half / (half + count) for word, count in counts.items()}

    def __call__(
        self, tokens: Sequence[str], spans: Sequence[tuple[int, int]], vectors: Floats
    ) -> Floats:
        """From a sentence's (..., n_tokens, dim) to (..., n_spans, 2, dim), of any length."""
        rarities = [self._weights.get(token.casefold(), 1.0) * token.isalpha() for token in tokens]
        places, bounds = np.arange(len(tokens)), np.array(spans)
        gaps = np.maximum(bounds[:, :1] - places, places + 1 - bounds[:, 1:])
        weights = np.empty((len(spans), 2, len(tokens)), np.float32)
        weights[:, 0] = gaps <= 0
        weights[:, 1] = rarities / np.sqrt(np.where(gaps > 0, gaps, np.inf))
        pooled = weights.reshape(-1, len(tokens)) @ vectors
        return pooled.reshape(*vectors.shape[:-2], len(spans), 2, -1)


def embed_uses(
    elmo: Embedder, spans: Sequence[TokenSpan], progress: OnProgress = ignore_progress
) -> Floats:
    """Unit vectors of (n_layers + 1, n_uses, 2, dim). Layer 0 knows no context, and gets none."""
    pool = UsePooler(span.tokens for span in spans)
    found, done, total = [], 0, sum(len(span.tokens) for span in spans)
    stream = elmo.stream(span.tokens for span in spans)
    for (tokens, start, stop), layers in zip(spans, stream, strict=True):
        found.append(pool(tokens, [(start, stop)], layers))
        progress(Progress("Embedding", done := done + len(tokens), total, "tokens"))
    features = unit(np.concatenate(found, axis=1))
    features[0, :, 1] = 0
    return features


def unit(vectors: Vectors) -> Vectors:
    """Along the last axis. A vector that is zero but for rounding becomes zero."""
    lengths = np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None]
    scaled: Vectors = vectors / np.where(lengths > 1e-6, lengths, np.inf)
    return scaled


def joined(features: Vectors) -> Vectors:
    """From (n_uses, 2, dim) to one vector for each use, of the same length."""
    weights = np.array([[1], [_CONTEXT_WEIGHT]], features.dtype) / (1 + _CONTEXT_WEIGHT**2) ** 0.5
    vectors: Vectors = (features * weights).reshape(len(features), -1)
    return vectors


def centred_products(vectors: Floats) -> Floats:
    """Products of different rows, with every row's sum made zero (Székely and Rizzo 2014)."""
    centred, n = vectors - vectors.mean(axis=0), len(vectors)
    products: Floats = centred @ centred.T
    np.fill_diagonal(products, 0)
    sums = products.sum(axis=0)
    shifts = sums / (n - 2) - sums.sum() / (2 * (n - 1) * (n - 2))
    products -= shifts
    products -= shifts[:, None]
    np.fill_diagonal(products, 0)
    return products
