"""Embedding a corpus."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, tee
from pathlib import Path

from polyseme.checkpoint.bilm_tf import holds_weights
from polyseme.checkpoint.layout import file_kind
from polyseme.data.outputs import Embedded, Sentence
from polyseme.data.passage import Passage
from polyseme.data.source import ReadOptions, Source
from polyseme.embedder import Embedder, load
from polyseme.embedder.layers import Layers
from polyseme.errors import UsageError, warn
from polyseme.files import StrPath
from polyseme.progress import OnProgress, Progress, ignore_progress
from polyseme.text import split_sentences


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    """The arguments of `load`, except that `warm_up` is "auto" or a file."""

    model: StrPath | None = None
    options: StrPath | None = None
    tokenizer: str | None = None
    precision: str = "float32"
    device: str = "cpu"
    threads: int | None = None
    warm_up: str | None = None

    def protect_from(self, output: Path) -> None:
        """Refuse an output that would replace the model's weights."""
        places = (output.resolve(), *output.resolve().parents)
        is_inside = self.model is not None and Path(self.model).resolve() in places
        if is_inside and output.is_file() and file_kind(output) == "hdf5" and holds_weights(output):
            raise UsageError(f"Writing {output} would replace the model. Choose another name.")

    def load_for(self, source: Source, progress: OnProgress = ignore_progress) -> Embedder:
        """The model, with the tokeniser that this input calls for unless one was chosen."""
        implies_chars = source.format == "fasta" and self.tokenizer is None
        warm_up: str | list[str | list[str]] | None = self.warm_up
        if self.warm_up not in (None, "auto"):
            warm_up = [passage.content for passage in Source(str(self.warm_up), ReadOptions())]
        elmo = load(
            self.model,
            options=self.options,
            tokenizer="chars" if implies_chars else self.tokenizer,
            precision=self.precision,
            device=self.device,
            threads=self.threads,
            warm_up=warm_up,
            progress=progress,
        )
        if implies_chars and elmo.model_tokenizer != "chars":
            warn(
                f"{source.name} is FASTA, but {self.model} isn't known to be a protein model. "
                "Use one that is (--model seqvec), or confirm this one with --tokenizer chars."
            )
        return elmo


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
        for passage in self._source:
            for sentence in self._divide(passage):
                self.n_sentences += 1
                self._n_tokens_read += len(sentence.tokens)
                yield sentence

    def _divide(self, passage: Passage) -> Iterator[Sentence]:
        content, line, passage_id = passage
        if not isinstance(content, str):
            yield Sentence(content, None, line, passage_id)
            return
        is_protein = self._source.format == "fasta"
        sentences = [self._elmo.tokenize(content)]
        if self._split_language and not is_protein:
            sentences = split_sentences(content, sentences[0], language=self._split_language)
            if passage_id is not None:
                sentences = sentences or [[]]  # an empty text still keeps its id
        for tokens in sentences:
            words, offsets = [token.text for token in tokens], [token[1:] for token in tokens]
            yield Sentence(words, offsets, line, passage_id, named_by_id=is_protein)

    def _advance(self, n_tokens: int) -> None:
        self.n_tokens += n_tokens
        fraction = self._source.fraction_read()
        total = round(self._n_tokens_read / fraction) if fraction else None
        self._progress(Progress("Embedding", self.n_tokens, total, "tokens"))
