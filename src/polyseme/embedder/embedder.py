"""The public face of a biLM."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, Literal, overload

import numpy as np

from polyseme.arrays import Floats
from polyseme.checkpoint import Checkpoint, State
from polyseme.checkpoint.fingerprint import softmax_fingerprint
from polyseme.checkpoint.initial import untrained
from polyseme.embedder.batching import Batcher, Words, ignore_count
from polyseme.embedder.layers import POOLS, LayerChoice, Layers, Pool, resolve_layers
from polyseme.embedder.origin import Origin
from polyseme.embedder.runtime import RuntimeOptions, start_back_end
from polyseme.embedder.scoring import Perplexity, WordScorer
from polyseme.embedder.sentence_map import SentenceMap
from polyseme.embedder.spec import ModelSpec
from polyseme.embedder.warm_up import warm_up_words
from polyseme.errors import ModelError, UsageError
from polyseme.errors.arguments import argument, check_choice, check_number
from polyseme.progress import ignore_progress
from polyseme.text import Sentence, Token, Tokenizer, as_words, quote_markers


class Embedder:
    """Turns sentences into vectors. Make one with `load`.

    A sentence is a string, which is tokenised, or a list of tokens, which is taken as it is. Its
    vectors depend on nothing but itself, and one embedder is safe to share between threads. It
    can be sent to other processes: a pickle holds the model's place and hash, not its weights.

    Layer 0 has no context, and each layer above it is an LSTM layer's output. `layers` chooses:

    - "all", or a list of indices: those layers, along the first axis of a result.
    - "top", or one index: that layer.
    - "average", "sum" or "concat": all the layers, combined into one vector.
    - "sentence", only with mean pooling: the model's sentence vector. That is its sentence map
      applied to the pooled layers, or their average if the model has no map.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        runtime: RuntimeOptions,
        *,
        tokenizer: Tokenizer | None = None,
        warm_up: str | Iterable[Sentence] | State | None = None,
        spec: ModelSpec | None = None,
    ) -> None:
        """`spec` is the pinned spec of the checkpoint, without which a pickle can't find it."""
        self._engine = start_back_end(
            checkpoint, device=runtime.device, precision=runtime.precision, threads=runtime.threads
        )
        self._outline = replace(checkpoint, tensors={}, vocabulary=())
        self._tokenizer = tokenizer or Tokenizer(checkpoint.tokenizer)
        self._sentence_map = (
            SentenceMap(checkpoint, runtime.threads) if checkpoint.has_sentence_map else None
        )
        state, sentences = (warm_up, None) if isinstance(warm_up, State) else (None, warm_up)
        self._warm_up = warm_up_words(sentences, self._tokenizer)
        self._batcher = Batcher(self._engine, self._read(self._warm_up), state)
        self.spec = spec or ModelSpec()
        self._runtime = runtime
        self._softmax_fingerprint = softmax_fingerprint(checkpoint) if checkpoint.vocabulary else ""
        self._seed: int | None = None  # of the random weights, in an untrained embedder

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
        spec = replace(
            self.spec,
            tokenizer=None,
            warm_up=self._warm_up,
            softmax_fingerprint=self._softmax_fingerprint,
        )
        runtime = replace(self._runtime, progress=ignore_progress)
        return _Unpickled, ((spec, runtime, self._seed), self._tokenizer)

    def untrained(self, *, seed: int = 0) -> "Embedder":
        """The same model with the random weights that training starts from, as a control.

        Args:
            seed: decides the weights.

        Returns:
            An embedder of the same shape and settings, with no softmax and no sentence map.
        """
        check_number("seed", seed, least=0, whole=True)
        control = Embedder(
            untrained(self._outline, seed),
            self._runtime,
            tokenizer=self._tokenizer,
            warm_up=self._warm_up,
            spec=self.spec,
        )
        control._seed, control._softmax_fingerprint = seed, ""
        return control

    def tokenize(self, text: str) -> list[Token]:
        """Split a text as `embed` would.

        Args:
            text: one string.

        Returns:
            Its tokens, each with its `text`, and its `start` and `end` in the string.
        """
        if not isinstance(text, str):
            raise UsageError(f"tokenize takes one string, got {type(text).__name__}.")
        return self._tokenizer(text)

    def embed(self, sentences: Iterable[Sentence], *, layers: Layers = "all") -> list[Floats]:
        """Compute a vector for each token.

        Args:
            sentences: strings or lists of tokens.
            layers: which layers to give, as the class describes.

        Returns:
            An array for each sentence: (n_layers + 1, n_tokens, dim) with all layers.
        """
        choice = LayerChoice(resolve_layers(layers, None, self._outline), self.n_layers)
        return self._batcher.embed(list(self._read(sentences)), choice, None)

    def stream(
        self,
        sentences: Iterable[Sentence],
        *,
        layers: Layers = "all",
        pool: Pool | None = None,
        on_tokens: Callable[[int], None] = ignore_count,
    ) -> Iterator[Floats]:
        """Embed any number of sentences lazily, in bounded memory.

        Args:
            sentences: strings or lists of tokens.
            layers: which layers to give, as the class describes.
            pool: "mean" or "max" drops the token axis, and gives zeros for an empty sentence.
            on_tokens: called with the number of tokens that have just been embedded.

        Returns:
            An array for each sentence, in input order.
        """
        layers = resolve_layers(layers, pool, self._outline)
        sentence_map = self._sentence_map if layers == "sentence" else None
        choice = LayerChoice("concat" if sentence_map else layers, self.n_layers)

        def embed(window: list[Words]) -> Iterable[Floats]:
            found = self._batcher.embed(window, choice, pool, on_tokens)
            if sentence_map is None:
                return found
            mapped = sentence_map(np.array(found))
            mapped[[not words for words in window]] = 0
            return map(np.copy, mapped)

        windows = self._batcher.windows(self._read(sentences), choice, pool)
        return (vectors for window in windows for vectors in embed(window))

    def encode(
        self, texts: Iterable[Sentence], *, layers: Layers | None = None, pool: Pool = "mean"
    ) -> Floats:
        """Compute one vector for each text. Compare them by cosine.

        Args:
            texts: strings or lists of tokens. An empty one gives zeros.
            layers: which layers to pool, as the class describes. By default "sentence", or
                "average" with max pooling.
            pool: "mean" or "max", over the text's tokens.

        Returns:
            An array of (n_texts, dim), or wider where several layers are joined.
        """
        check_choice(argument("pool"), pool, POOLS)
        layers = resolve_layers(layers, pool, self._outline)
        n_outputs = 1 if layers == "sentence" else LayerChoice(layers, self.n_layers).n_outputs
        rows = (vectors.ravel() for vectors in self.stream(texts, layers=layers, pool=pool))
        return np.fromiter(rows, dtype=np.dtype((np.float32, n_outputs * self.dim)))

    def score(self, sentences: Iterable[Sentence]) -> list[Floats]:
        """Find how likely each token is, under the full softmax.

        Args:
            sentences: strings or lists of tokens.

        Returns:
            Natural-log probabilities of (2, n_tokens + 1) for each sentence. Row 0 predicts the
            tokens in order and then `</S>`; row 1 predicts them in reverse and then `<S>`. A word
            outside the vocabulary gets the probability of `<UNK>`.
        """
        return [found for _, found in self._scorer().score(self._read(sentences))]

    def perplexity(self, sentences: Iterable[Sentence]) -> Perplexity:
        """Measure how well the model predicts a text, in bounded memory.

        Args:
            sentences: strings or lists of tokens. Empty ones are skipped.

        Returns:
            The perplexity in each direction and in both, with the counts behind it.
        """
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
        """Find the likeliest words in each token's place, from the other tokens alone.

        Args:
            sentences: strings or lists of tokens.
            top: how many words to give for each place.
            probabilities: give each word as a pair of the word and its probability.

        Returns:
            For each token of each sentence, its words, best first.
        """
        check_number(argument("top"), top, whole=True)
        found = self._scorer().suggest(self._read(sentences), top)
        if probabilities:
            return list(found)
        return [[[word for word, _ in pairs] for pairs in sentence] for sentence in found]

    def _read(self, sentences: Iterable[Sentence]) -> Iterator[Words]:
        markers = self._engine.config.markers
        return (quote_markers(words, markers) for words in as_words(sentences, self._tokenizer))

    def _scorer(self) -> WordScorer:
        if self._engine.softmax is None:
            raise ModelError(
                "This model has no softmax, so it gives vectors but can't score or suggest words. "
                "bilm-tf's weights files leave it out: put its softmax_weights.hdf5 and vocab.txt "
                "beside them, or use the training checkpoint with its vocab.txt, or a name that "
                "ends in -softmax. `polyseme pretrain CORPUS --from MODEL` trains a new one."
            )
        return WordScorer(self._batcher, self._engine.softmax, self.n_layers)


class _Unpickled(Embedder):
    """Loads at its first use, because an error in unpickling leaves a `Pool` waiting for ever."""

    def __init__(
        self, source: tuple[ModelSpec, RuntimeOptions, int | None] | Origin, tokenizer: Tokenizer
    ) -> None:
        self._source, self._tokenizer = source, tokenizer

    def __reduce__(self) -> tuple[Any, ...]:
        return _Unpickled, (self._source, self._tokenizer)

    def __getattr__(self, name: str) -> Any:
        from polyseme.embedder.loading import load_cached

        if not name.startswith("__") and "_engine" not in vars(self):
            if isinstance(self._source, Origin):
                self._source = self._source.upgrade()
            spec, runtime, seed = self._source
            loaded = load_cached(spec, runtime)
            loaded = loaded if seed is None else loaded.untrained(seed=seed)
            vars(self).update(vars(loaded) | vars(self))
        return object.__getattribute__(self, name)
