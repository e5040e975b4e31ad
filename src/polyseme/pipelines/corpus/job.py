"""What to embed, and the stream of embedded sentences that a plain run or a shard makes."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice, tee
from pathlib import PurePath

from polyseme.checkpoint.names import public_name
from polyseme.data.formats import TABLE_FORMATS
from polyseme.data.options import ReadOptions
from polyseme.data.outputs import EmbeddedSentence, TokenizedSentence
from polyseme.data.outputs.record import TextHashes, VectorRecord
from polyseme.data.texts.passage import TEXT_COLUMNS, Passage
from polyseme.data.texts.source import Source
from polyseme.embedder import Embedder, ModelSpec, RuntimeOptions
from polyseme.embedder.batching import ignore_count
from polyseme.embedder.passages import load_for, tokenize_passage
from polyseme.files import StrPath
from polyseme.progress import Progress, estimated_total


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
) -> Iterator[EmbeddedSentence]:
    """Divide passages into sentences, and embed those lazily with the layers of `elmo.spec`.

    Args:
        on_sentence: called with the length of each sentence as it is read.
        on_tokens: called with the number of tokens that have just been embedded.
    """

    def read() -> Iterator[TokenizedSentence]:
        for passage in passages:
            for sentence in tokenize_passage(passage, elmo, split_language, is_protein):
                on_sentence(len(sentence.tokens))
                yield sentence

    sentences, ahead = tee(read())
    words, spec = (sentence.tokens for sentence in ahead), elmo.spec
    layers = "all" if spec.layers is None else spec.layers
    vectors = elmo.stream(words, layers=layers, pool=spec.pool, on_tokens=on_tokens)
    return map(EmbeddedSentence, sentences, vectors)


class RecordBuilder:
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


@contextmanager
def open_stream(job: EmbedJob) -> Iterator["CorpusStream"]:
    with closing(Source(job.path, job.reading)) as source:
        yield CorpusStream(source, job)


class CorpusStream:
    """A source's embedded sentences, in order, as they are made."""

    def __init__(self, source: Source, job: EmbedJob) -> None:
        self._source, self._job = source, job
        self._elmo = load_for(source, job.spec, job.runtime)
        self._passages = RecordBuilder(source, job.reading)
        self._n_sentences = self._n_tokens_read = self._n_tokens = 0
        self._started = time.perf_counter()

    def __iter__(self) -> Iterator[EmbeddedSentence]:
        return self.first(None)

    def first(self, n_passages: int | None) -> Iterator[EmbeddedSentence]:
        """The sentences of the first passages, without reading ahead of them."""
        return embed_passages(
            islice(self._passages, n_passages),
            self._elmo,
            self._job.split_language,
            self._source.format == "fasta",
            on_sentence=self._count,
            on_tokens=self._report,
        )

    def record(self) -> VectorRecord:
        return self._passages.record(self._elmo.spec)

    def summary(self) -> EmbedSummary:
        seconds = time.perf_counter() - self._started
        return EmbedSummary(self._n_sentences, self._n_tokens, 0, seconds)

    def _count(self, n_tokens: int) -> None:
        self._n_sentences += 1
        self._n_tokens_read += n_tokens

    def _report(self, n_tokens: int) -> None:
        self._n_tokens += n_tokens
        total = estimated_total(self._n_tokens_read, self._source.fraction_read())
        self._job.runtime.progress(Progress("Embedding", self._n_tokens, total, "tokens"))
