"""Embedding a corpus."""

from collections.abc import Iterator
from itertools import islice, tee

from polyseme.data.outputs import Embedded, Sentence
from polyseme.data.passage import Passage
from polyseme.data.source import Source
from polyseme.embedder import Embedder
from polyseme.embedder.layers import Layers
from polyseme.progress import OnProgress, Progress, ignore_progress
from polyseme.text import split_sentences


class CorpusRun:
    """The embedded sentences of a source, in order, as they are made.

    Args:
        split_language: split passages into sentences, by this language's rules.
        limit: stop after this many sentences.
    """

    def __init__(
        self,
        source: Source,
        elmo: Embedder,
        *,
        layers: Layers | None = None,
        pool: str | None = None,
        split_language: str | None = None,
        limit: int | None = None,
        progress: OnProgress = ignore_progress,
    ) -> None:
        self._source, self._elmo = source, elmo
        self._split_language = split_language
        self._progress = progress
        self._n_tokens_read = 0
        self.n_tokens = 0
        self.n_sentences = 0
        self._sentences, ahead = tee(islice(self._read(), limit))
        self._vectors = elmo.stream(
            (sentence.tokens for sentence in ahead),
            layers=("average" if pool else "all") if layers is None else layers,
            pool=pool,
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
        total = round(self._n_tokens_read / fraction) if fraction else None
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
