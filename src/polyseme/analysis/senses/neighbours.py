"""The uses that are nearest to some others, by the plain cosine of the paper's table 4."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from polyseme.analysis.senses.contexts import Occurrence, UseInContext, in_context
from polyseme.analysis.senses.features import unit
from polyseme.arrays import Floats
from polyseme.embedder import Embedder
from polyseme.report.explorer import Neighbours, Use

_BATCH = 512


class NearestUses:
    def __init__(
        self,
        queries: Sequence[UseInContext],
        elmo: Embedder,
        *,
        layer: int,
        top: int,
        language: str | None,
    ) -> None:
        self._elmo, self._layer, self._top, self._language = elmo, layer, top, language
        self._queries = queries
        self._best: list[list[tuple[float, Use]]] = [[] for _ in queries]

    def compare(self, found: Iterable[Occurrence]) -> Iterator[Occurrence]:
        """Yield the same uses. All are compared with the queries, before any are sampled."""
        rest, wanted = iter(found), self._embed(self._queries)
        while batch := list(islice(rest, _BATCH)):
            places = [in_context(one, self._language) for one in batch]
            for best, cosines in zip(self._best, wanted @ self._embed(places).T, strict=True):
                best += zip(cosines.clip(-1, 1).tolist(), (use for use, _ in places), strict=True)
                best[:] = sorted(best, key=lambda pair: -pair[0])[: self._top]
            yield from batch

    def found(self) -> list[Neighbours]:
        return [
            Neighbours(query.use, [use for _, use in best], [cosine for cosine, _ in best])
            for query, best in zip(self._queries, self._best, strict=True)
        ]

    def _embed(self, places: Sequence[UseInContext]) -> Floats:
        distinct = list(dict.fromkeys(tuple(span.tokens) for _, span in places))
        vectors = dict(zip(distinct, self._elmo.embed(distinct, layers=self._layer), strict=True))
        means = [vectors[tuple(tokens)][a:b].mean(axis=0) for _, (tokens, a, b) in places]
        return unit(np.stack(means))
