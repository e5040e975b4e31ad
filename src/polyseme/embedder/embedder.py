"""The public face of a biLM."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal, overload

import numpy as np

from polyseme.checkpoint import Checkpoint, Floats, open_checkpoint
from polyseme.checkpoint.initial import initial_tensors
from polyseme.embedder import warm_up as automatic
from polyseme.embedder.batching import Batcher, Words, ignore_count
from polyseme.embedder.layers import LayerChoice, Layers
from polyseme.embedder.origin import CheckedTensors, Origin, anchored
from polyseme.embedder.results import POOLS
from polyseme.embedder.scoring import Perplexity, Scorer
from polyseme.engine import PRECISIONS, BackEnd, Engine
from polyseme.errors import ModelError, UsageError, check_choice, check_number, import_extra
from polyseme.files import StrPath
from polyseme.progress import OnProgress, ignore_progress
from polyseme.text import Sentence, Token, Tokenizer, TokenizerChoice, as_words, quote_markers

_DEVICES = re.compile(r"cpu|cuda(:[0-9]+)?|torch-cpu")


def load(
    model: StrPath | None = None,
    *,
    options: StrPath | None = None,
    tokenizer: TokenizerChoice | None = None,
    precision: str = "float32",
    device: str = "cpu",
    threads: int | None = None,
    warm_up: str | Iterable[Sentence] | None = None,
    progress: OnProgress = ignore_progress,
) -> "Embedder":
    """Load a biLM.

    Args:
        model: a weights file, folder, archive, URL, `hf:owner/name` or catalogue name. By default,
            the bundled `mini`.
        options: the weights' options file, where that isn't obvious.
        tokenizer: "words", "whitespace", "chars", "zh", or a function from a text to its tokens.
            The default comes with the model.
        precision: "float32", "bfloat16" or "int8". Results are float32 in each case.
        device: "cpu" for the native kernels; "cuda", "cuda:N" or "torch-cpu" for PyTorch.
        threads: by default, as many as the process has CPUs to use.
        warm_up: sentences to read first, or "auto" for a fixed text or protein. Every sentence
            then starts from the state that they left, in place of zeros.
        progress: called as a download goes on.
    """
    check_running(precision, device := str(device))
    chosen = None if tokenizer is None else Tokenizer(tokenizer)
    with open_checkpoint(model, options=options, progress=progress) as checkpoint:
        origin = Origin(
            model=anchored(model),
            options=anchored(options),
            precision=precision,
            device=device,
            threads=threads,
        )
        return Embedder(checkpoint, origin, tokenizer=chosen, warm_up=warm_up)


def as_embedder(model: "Embedder | StrPath | None") -> "Embedder":
    return model if isinstance(model, Embedder) else load(model)


def check_running(precision: str, device: str) -> None:
    check_choice("precision", precision, PRECISIONS)
    if not _DEVICES.fullmatch(device):
        raise UsageError(f"device must be cpu, cuda, cuda:N or torch-cpu; got {device!r}.")


def start_back_end(
    checkpoint: Checkpoint, *, device: str, precision: str = "float32", threads: int | None = None
) -> BackEnd:
    if device == "cpu":
        return Engine(checkpoint, precision=precision, threads=threads)
    import_extra("torch", extra="torch", purpose=f"The device {device}")
    from polyseme.nn.backend import TorchEngine

    return TorchEngine(checkpoint, device=device.removeprefix("torch-"), precision=precision)


class Embedder:
    """Turns sentences into vectors. Make one with `load`.

    A sentence is a string, which is tokenised, or a list of tokens, which is taken as it is. Its
    vectors depend on nothing but itself, and one embedder is safe to share between threads. It
    can be sent to other processes: a pickle holds the model's place and checksum, not its weights.

    `layers` is "all" or a list of indices, which keep the first axis of a result; or "top",
    "average", "sum", "concat" or one index, which drop it.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        origin: Origin,
        *,
        tokenizer: Tokenizer | None = None,
        warm_up: str | Iterable[Sentence] | None = None,
    ) -> None:
        tensors = CheckedTensors(checkpoint)
        self._engine = start_back_end(
            replace(checkpoint, tensors=tensors),
            device=origin.device,
            precision=origin.precision,
            threads=origin.threads,
        )
        self._outline = replace(checkpoint, tensors={}, vocabulary=())
        self._model_tokenizer = checkpoint.tokenizer  # whichever is in use
        self._tokenizer = tokenizer or Tokenizer(checkpoint.tokenizer)
        warm_up = tuple(map(tuple, self._warm_up_sentences(warm_up)))
        self._batcher = Batcher(self._engine, self._read(warm_up))
        self._origin = replace(origin, warm_up=warm_up, checksum=tensors.checksum())

    @property
    def dim(self) -> int:
        """The width of each layer: the forward half, then the backward half."""
        return self._engine.config.dim

    @property
    def n_layers(self) -> int:
        """The number of LSTM layers. Results have one more: layer 0, which has no context."""
        return self._engine.config.lstm.n_layers

    def __repr__(self) -> str:
        return f"<Embedder: {self.n_layers} layers of {self.dim}, {self._engine}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _Unpickled, (self._origin, self._tokenizer)

    def untrained(self, *, seed: int = 0) -> "Embedder":
        """The same model with the random weights that training starts from, as a control."""
        check_number("seed", seed, least=0, whole=True)
        checkpoint = replace(self._outline, tensors=initial_tensors(self._outline, seed))
        origin = replace(self._origin, seed=seed)
        return Embedder(checkpoint, origin, tokenizer=self._tokenizer, warm_up=origin.warm_up)

    def tokenize(self, text: str) -> list[Token]:
        """The tokens that `embed` would read, with their offsets in `text`."""
        if not isinstance(text, str):
            raise UsageError(f"tokenize takes one string, got {type(text).__name__}.")
        return self._tokenizer(text)

    def embed(self, sentences: Iterable[Sentence], *, layers: Layers = "all") -> list[Floats]:
        """An array for each sentence: (n_layers + 1, n_tokens, dim) with all layers."""
        choice = LayerChoice(layers, self.n_layers)
        return self._batcher.embed(list(self._read(sentences)), choice, None)

    def stream(
        self,
        sentences: Iterable[Sentence],
        *,
        layers: Layers = "all",
        pool: str | None = None,
        on_tokens: Callable[[int], None] = ignore_count,
    ) -> Iterator[Floats]:
        """The arrays of `embed`, lazily, in input order and in bounded memory.

        Args:
            pool: "mean" or "max" drops the token axis, and gives zeros for an empty sentence.
            on_tokens: called with the number of tokens that have just been embedded.
        """
        choice = LayerChoice(layers, self.n_layers)
        if pool is not None:
            check_choice("pool", pool, POOLS)
        windows = self._batcher.windows(self._read(sentences), choice, pool)
        return (
            vectors
            for window in windows
            for vectors in self._batcher.embed(window, choice, pool, on_tokens)
        )

    def encode(
        self, texts: Iterable[Sentence], *, layers: Layers = "average", pool: str = "mean"
    ) -> Floats:
        """One vector for each text: (n_texts, dim), or wider where several layers are joined."""
        check_choice("pool", pool, POOLS)
        choice = LayerChoice(layers, self.n_layers)
        rows = (vectors.ravel() for vectors in self.stream(texts, layers=layers, pool=pool))
        return np.fromiter(rows, dtype=np.dtype((np.float32, choice.n_outputs * self.dim)))

    def score(self, sentences: Iterable[Sentence]) -> list[Floats]:
        """Natural-log probabilities under the full softmax: (2, n_tokens + 1) for each sentence.

        Row 0 predicts the tokens in order and then `</S>`; row 1, in reverse and then `<S>`. A word
        outside the vocabulary gets the probability of `<UNK>`.
        """
        return [found for _, found in self._scorer().score(self._read(sentences))]

    def perplexity(self, sentences: Iterable[Sentence]) -> Perplexity:
        """Over the sentences that have tokens, in bounded memory."""
        return self._scorer().perplexity(self._read(sentences))

    @overload
    def suggest(
        self, sentences: Iterable[Sentence], *, top: int = ..., probabilities: Literal[False] = ...
    ) -> list[list[list[str]]]: ...

    @overload
    def suggest(
        self, sentences: Iterable[Sentence], *, top: int = ..., probabilities: Literal[True]
    ) -> list[list[list[tuple[str, float]]]]: ...

    def suggest(
        self, sentences: Iterable[Sentence], *, top: int = 10, probabilities: bool = False
    ) -> list[list[list[str]]] | list[list[list[tuple[str, float]]]]:
        """For each token of each sentence, the likeliest words in its place, best first.

        The token itself plays no part. With `probabilities`, each word is a (word, probability).
        """
        check_number("top", top, whole=True)
        found = self._scorer().suggest(self._read(sentences), top)
        if probabilities:
            return list(found)
        return [[[word for word, _ in pairs] for pairs in sentence] for sentence in found]

    def _warm_up_sentences(self, warm_up: str | Iterable[Sentence] | None) -> Iterable[Words]:
        if warm_up is None:
            return ()
        if not isinstance(warm_up, str | os.PathLike):
            return as_words(warm_up, self._tokenizer)
        if warm_up != "auto":
            raise UsageError(f'warm_up must be "auto" or a list of sentences, got {warm_up!r}.')
        if self._tokenizer.choice == "chars":
            return [list(automatic.PROTEIN)]
        return [sentence.split() for sentence in automatic.TEXT]

    def _read(self, sentences: Iterable[Sentence]) -> Iterator[Words]:
        markers = self._engine.config.markers
        return (quote_markers(words, markers) for words in as_words(sentences, self._tokenizer))

    def _scorer(self) -> Scorer:
        if self._engine.softmax is None:
            raise ModelError(
                "This model has no softmax, so it gives vectors but can't score or suggest words. "
                "bilm-tf's weights files leave it out: put its softmax_weights.hdf5 and vocab.txt "
                "beside them, or use the training checkpoint with its vocab.txt, or a name that "
                "ends in -softmax. `polyseme pretrain CORPUS --from MODEL` trains a new one."
            )
        return Scorer(self._batcher, self._engine.softmax, self.n_layers)


class _Unpickled(Embedder):
    """Loads at its first use, since an error in unpickling leaves a `Pool` waiting for ever."""

    def __init__(self, origin: Origin, tokenizer: Tokenizer) -> None:
        self._origin, self._tokenizer = origin, tokenizer

    def __getattr__(self, name: str) -> Any:
        if name not in ("_engine", "_batcher", "_outline", "_model_tokenizer"):
            raise AttributeError(f"'Embedder' object has no attribute {name!r}")
        vars(self).update(vars(_load_again(self._origin)) | vars(self))
        return vars(self)[name]


@lru_cache(maxsize=2)  # a pool sends a pickle with every task
def _load_again(origin: Origin) -> Embedder:
    with open_checkpoint(origin.model, options=origin.options) as checkpoint:
        if origin.seed is not None:
            outline = replace(checkpoint, vocabulary=())
            checkpoint = replace(outline, tensors=initial_tensors(outline, origin.seed))
        embedder = Embedder(checkpoint, origin, warm_up=origin.warm_up)
    if embedder._origin.checksum != origin.checksum:
        raise ModelError(
            f"{origin.model or 'mini'} has changed since this embedder was loaded from it and "
            "pickled. Put the earlier model back, or load the new one with polyseme.load."
        )
    return embedder
