"""Dividing a word's uses into senses, with no labels.

`benchmarks/layers.py` measures this on SemCor. The constants were chosen on its development lemmas.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import silhouette_score

from polyseme.arrays import Floats
from polyseme.embedder import Embedder
from polyseme.progress import OnProgress, Progress, ignore_progress

Reals = NDArray[np.float64]
Codes = NDArray[np.intp]

MOST_GROUPS = 5  # unless more are asked for
_CONTEXT_WEIGHT = 0.7
_COMMON = 3e-3  # the share of the tokens at which a word counts half as context
_LEAST_SHARE = 0.05  # of the uses, for a group
# The best silhouette decides how many groups there are, if it is clear. In real text it seldom is,
# and then favours two groups, nouns and verbs; so more are taken if they have a fair share of it.
_CLEAR, _FAIR_SHARE = 0.35, 2 / 3
_MOST_CUTS = 60
_N_BACKGROUND = 20_000


class TokenSpan(NamedTuple):
    tokens: Sequence[str]
    start: int
    stop: int


class UseVectors(NamedTuple):
    """Each is (n_layers + 1, ..., dim)."""

    words: Floats  # the uses themselves
    contexts: Floats  # a weighted mean of the words around each
    background: Floats  # some tokens of their sentences


def embed_uses(
    elmo: Embedder, spans: Sequence[TokenSpan], progress: OnProgress = ignore_progress
) -> UseVectors:
    counts = Counter(token.casefold() for span in spans for token in span.tokens)
    n_tokens = counts.total()
    half = _COMMON * n_tokens
    stride = n_tokens // _N_BACKGROUND + 1
    words, contexts, background, done = [], [], [], 0
    stream = elmo.stream(span.tokens for span in spans)
    for (tokens, start, stop), layers in zip(spans, stream, strict=True):
        # Rare words and near ones say most about the topic.
        weights = np.array([t.isalpha() / (half + counts[t.casefold()]) for t in tokens])
        places = np.arange(len(tokens))
        weights /= np.sqrt(np.maximum(start - places, places - stop + 1).clip(min=1))
        weights[start:stop] = 0
        words.append(layers[:, start:stop].mean(axis=1))
        contexts.append((weights / (weights.sum() or 1)).astype(np.float32) @ layers)
        background.append(layers[:, -done % stride :: stride].copy())
        progress(Progress("Embedding", done := done + len(tokens), n_tokens, "tokens"))
    return UseVectors(np.stack(words, 1), np.stack(contexts, 1), np.concatenate(background, 1))


def use_features(embedded: UseVectors, layer: int) -> Reals:
    """(n_uses, any) unit vectors that say how each use differs from the word's others.

    A layer varies most with syntax, as it does for every word. So each use is shrunk along the
    directions in which all tokens vary, and joined by its context, which holds the topic. Layer 0
    knows no context, and is given none.
    """
    words, contexts, background = (part[layer].astype(np.float64) for part in embedded)
    background -= background.mean(axis=0)
    variances, axes = np.linalg.eigh(background.T @ background)
    whitening = axes / np.sqrt(variances + variances.mean() + 1e-12)
    parts = [_centred_directions(words @ whitening)]
    if layer:
        parts.append(_CONTEXT_WEIGHT * _centred_directions(contexts))
    return unit(np.hstack(parts))


def _centred_directions(rows: Reals) -> Reals:
    directions = unit(rows)
    return unit(directions - directions.mean(axis=0))


def unit(rows: NDArray[np.floating]) -> Reals:
    """A row that is zero but for rounding stays zero."""
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(lengths > 1e-7, lengths, np.inf), dtype=np.float64)


def find_groups(features: Reals, n_groups: int | None = None) -> Codes:
    """Each use's group, with the largest first. There may be fewer than `n_groups`.

    The tree of average cosines is cut lower and lower. At each cut the small branches are
    discarded, and their uses go to the nearest group.
    """
    single = np.zeros(len(features), dtype=np.intp)
    if len(features) < 2 or n_groups == 1:
        return single
    distances = np.where(features.any(axis=1), 1 - features @ features.T, 0).round(9).clip(min=0)
    distances = np.maximum(distances, distances.T)
    np.fill_diagonal(distances, 0)
    tree = linkage(distances[np.triu_indices(len(features), 1)], "average")
    most = n_groups or MOST_GROUPS
    least = max(min(_LEAST_SHARE, 0.5 / most) * len(features), 2)
    by_count: dict[int, Codes] = {}
    for n_branches in range(2, _MOST_CUTS + most):
        codes = _refine(features, fcluster(tree, n_branches, "maxclust"), least)
        if 1 < (count := int(codes.max()) + 1) <= most:
            by_count.setdefault(count, codes)
        if count >= most:
            break
    if not n_groups and by_count:
        scores = {
            count: silhouette_score(distances, codes, metric="precomputed")
            for count, codes in by_count.items()
        }
        best = max(scores.values())
        bar = best if best >= _CLEAR else _FAIR_SHARE * best
        by_count = {count: by_count[count] for count, score in scores.items() if score >= bar}
    return by_count[max(by_count)] if by_count else single


def _refine(features: Reals, codes: Codes, least: float) -> Codes:
    """A few rounds of spherical k-means, from the groups that are large enough."""
    for _ in range(3):
        large = [code for code, size in enumerate(np.bincount(codes)) if size >= least]
        if len(large) < 2:
            return np.zeros_like(codes)
        codes = (features @ centres(features, codes, large).T).argmax(axis=1)
    ranks = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    return np.asarray(ranks[codes])


def centres(features: Reals, codes: Codes, groups: Sequence[int]) -> Reals:
    return unit((codes == np.array(groups)[:, None]) @ features)
