"""Embedding a corpus."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, tee
from typing import Any

from polyseme.data.outputs import Embedded, Sentence
from polyseme.data.passage import Passage
from polyseme.data.source import ReadOptions, Source
from polyseme.embedder import Embedder
from polyseme.embedder.layers import Layers
from polyseme.files import StrPath
from polyseme.pipelines.settings import ModelSettings
from polyseme.progress import OnProgress, Progress, estimated_total, ignore_progress
from polyseme.text import split_sentences


@dataclass(frozen=True, kw_only=True)
class Request:
    """What is to be embedded, and how."""

    path: StrPath
    reading: ReadOptions
    settings: ModelSettings
    layers: str | int | list[int]
    pool: str | None
    split_language: str | None  # split passages into sentences, by this language's rules


@dataclass(frozen=True)
class Written:
    n_sentences: int
    n_tokens: int
    n_tokens_kept: int  # of those, the ones that an earlier run had embedded
    seconds: float


def default_layers(layers: Layers | None, pool: str | None) -> str | int | list[int]:
    """As plain JSON. What is no choice of layers is left for the model to refuse."""

    def plain(value: Any) -> Any:
        return value.item() if hasattr(value, "item") else value

    if layers is None:
        return "average" if pool else "all"
    is_list = isinstance(layers, Iterable) and not isinstance(layers, str)
    return list(map(plain, layers)) if is_list else plain(layers)  # type: ignore[arg-type]


class CorpusRun:
    """The embedded sentences of a request's source, in order, as they are made.

    Args:
        limit: stop after this many sentences.
    """

    def __init__(
        self,
        source: Source,
        elmo: Embedder,
        request: Request,
        *,
        limit: int | None = None,
        progress: OnProgress = ignore_progress,
    ) -> None:
        self._source, self._elmo = source, elmo
        self._split_language = request.split_language
        self._progress = progress
        self._n_tokens_read = 0
        self.n_tokens = 0
        self.n_sentences = 0
        self._sentences, ahead = tee(islice(self._read(), limit))
        self._vectors = elmo.stream(
            (sentence.tokens for sentence in ahead),
            layers=request.layers,
            pool=request.pool,
            on_tokens=self._advance,
        )

    def __iter__(self) -> Iterator[Embedded]:
        return map(Embedded, self._sentences, self._vectors)

    def _read(self) -> Iterator[Sentence]:
        is_protein = self._source.format == "fasta"
        for passage in self._source:
            for sentence in divide(passage, self._elmo, self._split_language, is_protein):
                self.n_sentences += 1
                self._n_tokens_read += len(sentence.tokens)
                yield sentence

    def _advance(self, n_tokens: int) -> None:
        self.n_tokens += n_tokens
        fraction = self._source.fraction_read()
        total = estimated_total(self._n_tokens_read, fraction)
        self._progress(Progress("Embedding", self.n_tokens, total, "tokens"))


def divide(
    passage: Passage, elmo: Embedder, split_language: str | None, is_protein: bool
) -> Iterator[Sentence]:
    """A passage's one sentence, or with `split_language` all of them."""
    content, line, passage_id = passage
    if not isinstance(content, str):
        yield Sentence(content, None, line, passage_id)
        return
    sentences = [elmo.tokenize(content)]
    if split_language and not is_protein:
        sentences = split_sentences(content, sentences[0], language=split_language)
        if passage_id is not None:
            sentences = sentences or [[]]  # an empty text still keeps its id
    for tokens in sentences:
        words, offsets = [token.text for token in tokens], [token[1:] for token in tokens]
        yield Sentence(words, offsets, line, passage_id, named_by_id=is_protein)
