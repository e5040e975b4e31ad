"""Embedding a corpus in one pass, in this process."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice

from polyseme.data.outputs import Embedded
from polyseme.data.outputs.record import VectorRecord
from polyseme.data.texts.source import Source
from polyseme.embedder.passages import load_for
from polyseme.pipelines.corpus.job import EmbedJob, EmbedSummary, Recorder, embed_passages
from polyseme.progress import Progress, estimated_total


@contextmanager
def open_stream(job: EmbedJob) -> Iterator["CorpusStream"]:
    with closing(Source(job.path, job.reading)) as source:
        yield CorpusStream(source, job)


class CorpusStream:
    """A source's embedded sentences, in order, as they are made."""

    def __init__(self, source: Source, job: EmbedJob) -> None:
        self._source, self._job = source, job
        self._elmo = load_for(source, job.spec, job.runtime)
        self._passages = Recorder(source, job.reading)
        self._n_sentences = self._n_tokens_read = self._n_tokens = 0
        self._started = time.perf_counter()

    def __iter__(self) -> Iterator[Embedded]:
        return self.first(None)

    def first(self, n_passages: int | None) -> Iterator[Embedded]:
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
