"""The uses that are nearest to some others, by the plain cosine of the paper's table 4."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from polyseme.analysis.groups import Reals, unit
from polyseme.analysis.places import Hit, Place, place_of
from polyseme.embedder import Embedder
from polyseme.report.explorer import Neighbours, Use

_BATCH = 512


class NearestUses:
    def __init__(
        self,
        queries: Sequence[Place],
        elmo: Embedder,
        *,
        layer: int,
        top: int,
        language: str | None,
    ) -> None:
        self._elmo, self._layer, self._top, self._language = elmo, layer, top, language
        self._queries = queries
        self._best: list[list[tuple[float, Use]]] = [[] for _ in queries]

    def watch(self, hits: Iterable[Hit]) -> Iterator[Hit]:
        """Compare every use on its way through, so that sampling loses none."""
        rest, wanted = iter(hits), self._embed(self._queries)
        while batch := list(islice(rest, _BATCH)):
            places = [place_of(hit, self._language) for hit in batch]
            for best, cosines in zip(self._best, wanted @ self._embed(places).T, strict=True):
                best += zip(cosines.clip(-1, 1).tolist(), (use for use, _ in places), strict=True)
                best[:] = sorted(best, key=lambda pair: -pair[0])[: self._top]
            yield from batch

    def found(self) -> list[Neighbours]:
        return [
            Neighbours(query.use, [use for _, use in best], [cosine for cosine, _ in best])
            for query, best in zip(self._queries, self._best, strict=True)
        ]

    def _embed(self, places: Sequence[Place]) -> Reals:
        distinct = list(dict.fromkeys(tuple(span.tokens) for _, span in places))
        vectors = dict(zip(distinct, self._elmo.embed(distinct, layers=self._layer), strict=True))
        means = [vectors[tuple(tokens)][a:b].mean(axis=0) for _, (tokens, a, b) in places]
        return unit(np.stack(means))
