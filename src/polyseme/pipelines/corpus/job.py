"""What to embed, and the steps that a plain run and each shard share."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import tee
from pathlib import PurePath

from polyseme.checkpoint.names import public_name
from polyseme.data.formats import TABLE_FORMATS
from polyseme.data.options import ReadOptions
from polyseme.data.outputs import Embedded, Sentence
from polyseme.data.outputs.record import TextHashes, VectorRecord
from polyseme.data.texts.passage import TEXT_COLUMNS, Passage
from polyseme.data.texts.source import Source
from polyseme.embedder import Embedder, ModelSpec, RuntimeOptions
from polyseme.embedder.batching import ignore_count
from polyseme.embedder.passages import divide
from polyseme.files import StrPath


@dataclass(frozen=True, kw_only=True)
class EmbedJob:
    path: StrPath
    reading: ReadOptions
    spec: ModelSpec
    runtime: RuntimeOptions
    split_language: str | None  # split passages into sentences, by this language's rules


@dataclass(frozen=True)
class EmbedSummary:
    n_sentences: int
    n_tokens: int
    n_tokens_kept: int  # of those, the ones that an earlier run had embedded
    seconds: float


def embed_passages(
    passages: Iterable[Passage],
    elmo: Embedder,
    split_language: str | None,
    is_protein: bool,
    *,
    on_sentence: Callable[[int], None] = ignore_count,
    on_tokens: Callable[[int], None] = ignore_count,
) -> Iterator[Embedded]:
    """Divide passages into sentences, and embed those lazily with the layers of `elmo.spec`.

    Args:
        on_sentence: called with the length of each sentence as it is read.
        on_tokens: called with the number of tokens that have just been embedded.
    """

    def read() -> Iterator[Sentence]:
        for passage in passages:
            for sentence in divide(passage, elmo, split_language, is_protein):
                on_sentence(len(sentence.tokens))
                yield sentence

    sentences, ahead = tee(read())
    words, spec = (sentence.tokens for sentence in ahead), elmo.spec
    layers = "all" if spec.layers is None else spec.layers
    return map(
        Embedded, sentences, elmo.stream(words, layers=layers, pool=spec.pool, on_tokens=on_tokens)
    )


class Recorder:
    """Passes a source's passages on, and gathers the output's record as they go by."""

    def __init__(self, source: Source, reading: ReadOptions) -> None:
        self._source, self._hashes = source, TextHashes()
        is_table = source.format in TABLE_FORMATS
        self._columns = list(reading.text or TEXT_COLUMNS) if is_table else []

    def __iter__(self) -> Iterator[Passage]:
        for passage in self._source:
            if not isinstance(text := passage.content, str):
                text, self._columns = " ".join(text), []  # a table spells a list in its own way
            self._hashes.add([text])
            yield passage

    def record(self, pinned: ModelSpec) -> VectorRecord:
        settings = {
            "model": PurePath(public_name(str(pinned.model))).name,
            "fingerprint": pinned.fingerprint,
            "layers": pinned.layers,
            "pool": pinned.pool,
            "tokenizer": pinned.tokenizer,
            "warm_up": pinned.warm_up_id(),
        }
        return VectorRecord(
            settings=settings,
            text_columns=self._columns,
            n_rows=self._hashes.n_rows,
            texts_in_order=self._hashes.in_order,
            texts_in_any_order=self._hashes.in_any_order,
        )
