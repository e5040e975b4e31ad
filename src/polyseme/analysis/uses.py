"""The vectors of every use of some words, as studies of changing meanings need them."""

import tempfile
import weakref
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import tee
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from polyseme.analysis.search import Corpus, Found, Match, Search, open_corpus
from polyseme.arrays import Floats
from polyseme.data.outputs.embedded import storable
from polyseme.data.outputs.npz import add_array
from polyseme.embedder import as_embedder
from polyseme.embedder.embedder import Embedder
from polyseme.embedder.layers import Layers
from polyseme.errors import OutputError, UsageError
from polyseme.errors.warnings import warn
from polyseme.files import StrPath, atomic_output
from polyseme.progress import OnProgress, ignore_progress
from polyseme.report.table import TableResult
from polyseme.wording import counted

_PLACES = ("lines", "positions", "offsets", "ids")


@dataclass(frozen=True)
class WordUses:
    """One word's uses, in the corpus's order."""

    vectors: Floats  # shaped as `embed`'s, with uses in place of tokens
    lines: NDArray[np.int64]  # from 1
    positions: NDArray[np.int64]  # among the tokens of the line or cell, from 0
    offsets: NDArray[np.int64]  # (n_uses, 2) into the line or cell; -1 where tokens were given
    ids: NDArray[np.str_]  # of the rows; empty strings where there are none


class Uses(TableResult, Mapping[str, WordUses]):
    """What `collect_uses` found. The vectors wait in a temporary file until they are asked for."""

    def __init__(self, words: Iterable[str], shape: tuple[int, ...]) -> None:
        self._shape = shape  # of one use
        self._n_uses = 0
        self._places: dict[str, list[tuple[int, int, int, int, int, str]]] = {w: [] for w in words}
        self._spool: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._spool.close)

    def __getitem__(self, word: str) -> WordUses:
        *columns, ids = zip(*self._places[word], strict=True) if self._places[word] else [()] * 6
        rows, lines, positions, starts, ends = (np.array(part, dtype=np.int64) for part in columns)
        vectors = np.empty((*self._shape[:-1], len(rows), self._shape[-1]), dtype=np.float32)
        n_bytes = 4 * int(np.prod(self._shape))
        for at, row in enumerate(rows.tolist()):
            self._spool.seek(row * n_bytes)
            stored = np.frombuffer(self._spool.read(n_bytes), dtype=np.float32)
            vectors[..., at, :] = stored.reshape(self._shape)
        offsets = np.stack([starts, ends], axis=1)
        return WordUses(vectors, lines, positions, offsets, np.array(ids, dtype=str))

    def __contains__(self, word: object) -> bool:
        return word in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    @property
    def counts(self) -> dict[str, int]:
        return {word: len(places) for word, places in self._places.items()}

    def save(self, path: StrPath) -> None:
        """Write an .npz file: the vectors under each word, and `WORD/lines` and so on."""
        with atomic_output(path) as draft, zipfile.ZipFile(draft, "w") as archive:
            for word in self:
                uses, name = self[word], storable(word)
                add_array(archive, name, uses.vectors)
                for field in _PLACES:
                    add_array(archive, f"{name}/{field}", getattr(uses, field))

    def _add(self, found: Found, match: Match, vector: NDArray[Any]) -> None:
        _, offsets, line, row_id, _ = found.sentence
        span = (offsets[match.start][0], offsets[match.stop - 1][1]) if offsets else (-1, -1)
        place = self._n_uses, line, found.n_before + match.start, *span, row_id or ""
        self._places[match.word].append(place)
        self._n_uses += 1
        try:
            self._spool.write(vector.tobytes())
            self._spool.flush()
        except OSError as error:
            raise OutputError(
                f"Can't keep the vectors in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with more room, or choose fewer layers."
            ) from error

    def _caption(self) -> str:
        return f"{counted(self._n_uses, 'use')} of {counted(len(self), 'word')}."

    def _table(self) -> list[list[str]]:
        return [["Word", "Uses"], *([word, f"{count:,}"] for word, count in self.counts.items())]


def collect_uses(
    words: Iterable[str],
    corpus: Corpus,
    *,
    model: Embedder | StrPath | None = None,
    layers: Layers = "all",
    match_case: bool = False,
    split_sentences: bool = False,
    language: str = "en",
    progress: OnProgress = ignore_progress,
) -> Uses:
    """The vectors of all uses of each word or phrase. Only sentences that have one are embedded.

    Args:
        corpus: a file that `polyseme embed` reads, or sentences as for `Embedder.embed`.
        model: what `polyseme.load` takes or returns.
        split_sentences: split each line into sentences, by the rules of `language`.
    """
    words = list(dict.fromkeys([words] if isinstance(words, str) else words))
    if not words:
        raise UsageError("There are no words to look for.")
    if clashes := {f"{word}/{field}" for word in words for field in _PLACES}.intersection(words):
        raise UsageError(f"{min(clashes)!r} can't be listed, as it names another word's array.")
    elmo, split_language = as_embedder(model), language if split_sentences else None
    search = Search(words, elmo, match_case=match_case, split_language=split_language)
    *n_layers, _, dim = elmo.embed([[]], layers=layers)[0].shape
    uses = Uses(words, (*n_layers, dim))
    with open_corpus(corpus) as passages:
        sentences, ahead = tee(search.over(passages, progress))
        stream = elmo.stream((found.sentence.tokens for found in ahead), layers=layers)
        for found, vectors in zip(sentences, stream, strict=True):
            for match in found.matches:
                uses._add(found, match, vectors[..., match.start : match.stop, :].mean(axis=-2))
    if missing := search.describe_missing():
        warn(missing)
    return uses
