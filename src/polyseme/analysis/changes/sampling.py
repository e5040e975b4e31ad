"""Embedding a random sample of each word's uses in each period. No sentence is embedded twice."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, tee
from typing import NamedTuple

import numpy as np

from polyseme.analysis.changes.periods import PeriodSentence
from polyseme.analysis.changes.store import SentenceStore, WordFinder
from polyseme.analysis.senses.clustering import Codes
from polyseme.analysis.senses.features import UsePooler, joined, unit
from polyseme.arrays import Floats
from polyseme.data.spool import VectorSpool
from polyseme.embedder import Embedder
from polyseme.progress import OnProgress, Progress

Spans = list[tuple[int, int]]

_DIM = 192  # of the principal axes that are kept
_STEPS = 127  # a unit vector's values are stored as bytes
_BATCH = 128  # sentences
_MOST_CONTROLS = 10  # uses of one word in one period, so that common words don't decide the shift
_MOST_SHIFTS = 3


class UseEncoder:
    """Gives uses their vectors, and knows how the periods differ as a whole.

    Args:
        background: a sample of each period's sentences.
    """

    def __init__(self, elmo: Embedder, background: Sequence[PeriodSentence]) -> None:
        self._elmo, self._pool = elmo, UsePooler(one.tokens for one in background)
        seen: Counter[tuple[int, str]] = Counter()
        controls: list[tuple[int, str]] = []
        sentences = []
        for period, _, _, _, tokens, *_ in background:
            spans = []
            for at, token in enumerate(tokens):
                seen[period, token] += 1
                if seen[period, token] <= _MOST_CONTROLS:
                    spans.append((at, at + 1))
                    controls.append((period, token))
            sentences += [(tokens, spans)] * bool(spans)
        features = np.concatenate(
            [unit(batch).astype(np.float16) for batch in self._pooled(sentences)]
        )
        blocks = np.array_split(features, len(features) // 2048 + 1)
        rows = (block.reshape(-1, elmo.dim).astype(np.float32) for block in blocks)
        _, axes = np.linalg.eigh(sum(block.T @ block for block in rows))
        self._axes = np.ascontiguousarray(axes[:, -_DIM:])
        self.shape = 2, self._axes.shape[1]
        features = np.concatenate([self._project(block.astype(np.float32)) for block in blocks])
        self._shifts = _shared_shifts(features, *zip(*controls, strict=True))

    def encode(self, sentences: Iterable[tuple[list[str], Spans]]) -> Iterator[Floats]:
        """Batches of unit vectors of (n_uses, 2, dim), for the spans in order."""
        return map(self._project, self._pooled(sentences))

    def without_shifts(self, features: Floats) -> Floats:
        """A vector for each use, blind to the directions in which all words differ by period."""
        vectors = joined(features)
        return vectors - vectors @ self._shifts.T @ self._shifts

    def _pooled(self, sentences: Iterable[tuple[list[str], Spans]]) -> Iterator[Floats]:
        sentences, ahead = tee(sentences)
        stream = self._elmo.stream((tokens for tokens, _ in ahead), layers="top")
        pooled = (self._pool(*one, vectors) for one, vectors in zip(sentences, stream, strict=True))
        while batch := list(islice(pooled, _BATCH)):
            yield np.concatenate(batch)

    def _project(self, pooled: Floats) -> Floats:
        projected: Floats = pooled.reshape(-1, len(self._axes)) @ self._axes
        return unit(projected.reshape(-1, *self.shape))


def _shared_shifts(features: Floats, periods: Sequence[int], words: Sequence[str]) -> Floats:
    """Orthonormal rows that span the periods' effects, in a model of vector = word + period."""
    _, codes = np.unique(np.array(words, dtype=object), return_inverse=True)
    _, period_codes = np.unique(periods, return_inverse=True)
    design = np.eye(n_periods := period_codes.max() + 1)[period_codes]
    counts = np.zeros((codes.max() + 1, n_periods))
    np.add.at(counts, codes, design)
    design -= (counts / counts.sum(axis=1, keepdims=True))[codes]
    weights = (np.linalg.pinv(design.T @ design, 1e-9) @ design.T).astype(np.float32)
    shifts = []
    for part in range(2):  # of the words' own vectors, and of the contexts'
        effects = np.zeros((n_periods, *features.shape[1:]), np.float32)
        effects[:, part] = weights @ features[:, part]
        _, sizes, rows = np.linalg.svd(effects.reshape(n_periods, -1), full_matrices=False)
        shifts.append(rows[sizes > 1e-5][: min(n_periods - 1, _MOST_SHIFTS)])
    return np.concatenate(shifts)


class WordSample(NamedTuple):
    """One word's sampled uses, in order of period and document."""

    features: Floats  # (n_uses, 2, dim)
    periods: Codes
    documents: Codes
    sentences: Codes  # their ids in the store
    starts: Codes
    stops: Codes


class UseSample:
    """Each word's first uses in the store's random order, with one use from each sentence.

    Args:
        wanted: for each period, how many uses of each word to take. It is emptied.
        ranks: each period's place in time.
    """

    def __init__(
        self,
        store: SentenceStore,
        find: WordFinder,
        encoder: UseEncoder,
        wanted: Sequence[dict[str, int]],
        ranks: Mapping[int, int],
        progress: OnProgress,
    ) -> None:
        self._spool = VectorSpool(encoder.shape, np.int8)
        self._places: defaultdict[str, array[int]] = defaultdict(lambda: array("I"))
        self.n_tokens = 0  # that were embedded
        total = sum(sum(own.values()) for own in wanted)
        for batch in encoder.encode(self._choose(store, find, wanted, ranks)):
            self._spool.append(np.rint(batch * _STEPS))
            progress(Progress("Embedding", len(self._spool), total, "uses"))

    def __getitem__(self, word: str) -> WordSample:
        places = np.array(self._places[word], dtype=np.intp).reshape(-1, 6)
        rows, *columns = places[np.lexsort((places[:, 2], places[:, 1]))].T
        return WordSample(np.multiply(self._spool[rows], 1 / _STEPS, dtype=np.float32), *columns)

    def _choose(
        self,
        store: SentenceStore,
        find: WordFinder,
        wanted: Sequence[dict[str, int]],
        ranks: Mapping[int, int],
    ) -> Iterator[tuple[list[str], Spans]]:
        row = 0
        for number, document, sentence in store.shuffled():
            left, rank, spans = wanted[sentence.period], ranks[sentence.period], []
            words, matches = find(sentence)
            for word in dict.fromkeys(filter(left.__contains__, words)):
                at = words.index(word)
                spans.append(span := matches[at][1:] if matches else (at, at + 1))
                self._places[word].extend((row, rank, document, number, *span))
                row += 1
                left[word] -= 1
                if not left[word]:
                    del left[word]
            if spans:
                self.n_tokens += len(sentence.tokens)
                yield sentence.tokens, spans
            elif not any(wanted):
                return
