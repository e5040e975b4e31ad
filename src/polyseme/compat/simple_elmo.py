"""The interface of the simple-elmo package, on the engine. None of that package's code is used."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from polyseme.arrays import Floats
from polyseme.checkpoint import Linear, open_checkpoint
from polyseme.compat.stateful import RowStates, Tokens, as_token_lists, in_batches, run_rows
from polyseme.embedder.layers import LayerChoice
from polyseme.engine import Engine
from polyseme.engine.softmax import best_rows
from polyseme.errors import ModelError, UsageError
from polyseme.errors.arguments import check_choice, check_number
from polyseme.files import StrPath
from polyseme.text import BEGIN, END
from polyseme.text.reading import checked

__all__ = ["ElmoModel"]

_Layers = Literal["average", "top", "all"]

_MOST_LOGITS = 1 << 24


class LoadError(SystemExit, ModelError):
    """simple-elmo's callers expect a bad path to end the program."""


class ElmoModel:
    """Call `load` first. `vector_size`, `n_layers`, `batch_size` and `max_chars` are then set."""

    def __init__(self) -> None:
        self.vector_size: int | None = None
        self.n_layers: int | None = None  # with layer 0
        self.batch_size: int | None = None
        self.max_chars: int | None = None
        self._engine: Engine | None = None
        self._softmax: Linear | None = None
        self._vocabulary: tuple[str, ...] = ()
        self._session: tuple[object, RowStates] = None, RowStates()

    def load(
        self, directory: StrPath, max_batch_size: int = 32, limit: int = 100, full: bool = False
    ) -> str:
        """Load a model.

        Args:
            directory: anything that `polyseme.load` takes.
            max_batch_size: the number of sentences in a batch.
            limit: not used, since the engine caches the words that it meets.
            full: load the softmax too, for `get_elmo_substitutes`.

        Returns:
            A message that says it is loaded.
        """
        check_number("max_batch_size", max_batch_size, least=1, whole=True)
        try:
            with open_checkpoint(directory) as checkpoint:
                if full and not checkpoint.vocabulary:
                    raise ModelError(
                        f"{directory} has no softmax, which full=True needs. Give the folder of a "
                        "TensorFlow checkpoint with its vocabulary, or leave out full=True."
                    )
                engine = Engine(replace(checkpoint, vocabulary=()))
                self._softmax = checkpoint.linear("softmax") if full else None
        except ModelError as error:
            raise LoadError(str(error)) from error
        config = engine.config
        self._engine, self._vocabulary = engine, checkpoint.vocabulary if full else ()
        self._session = None, RowStates()
        self.vector_size, self.n_layers = config.dim, config.lstm.n_layers + 1
        self.batch_size = max_batch_size
        self.max_chars = config.cnn.max_characters if config.cnn else None
        return "The model is now loaded."

    def get_elmo_vectors(
        self,
        texts: Iterable[Tokens],
        warmup: bool = True,
        layers: _Layers = "average",
        session: object = None,
    ) -> NDArray[np.float64]:
        """Embed each token.

        Args:
            texts: sentences, each a list of tokens.
            warmup: run the first batch once beforehand, for the state that it leaves.
            layers: the mean of the layers, the top one, or all of them.
            session: a call starts from zeros, unless this is the same object as the last call's.

        Returns:
            (n_texts, longest, dim), zero at padding. With all layers, those are the second axis.
        """
        sentences, choice = as_token_lists(texts), self._choose(layers)
        shape = len(sentences), choice.n_outputs, max(map(len, sentences), default=0)
        padded = np.zeros((*shape, self._loaded().config.dim))
        for row, vectors in zip(padded, self._embed(sentences, warmup, session), strict=True):
            row[:, : vectors.shape[1]] = choice.select(vectors)
        return padded if layers == "all" else padded[:, 0]

    def get_elmo_vector_average(
        self,
        texts: Iterable[Tokens],
        warmup: bool = True,
        layers: _Layers = "average",
        session: object = None,
    ) -> NDArray[np.float64]:
        """Embed each text as the mean of its tokens.

        Args:
            texts: sentences, each a list of tokens.
            warmup: run the first batch once beforehand, for the state that it leaves.
            layers: the mean of the layers, the top one, or all of them.
            session: a call starts from zeros, unless this is the same object as the last call's.

        Returns:
            (n_texts, dim), or (n_texts, n_layers, dim). A text's values, over all its layers, are
            scaled to unit length. An empty text gets zeros.
        """
        sentences, choice = as_token_lists(texts), self._choose(layers)
        means = np.zeros((len(sentences), choice.n_outputs, self._loaded().config.dim))
        for row, vectors in zip(means, self._embed(sentences, warmup, session), strict=True):
            total = choice.select(vectors).sum(axis=1, dtype=np.float64)
            row[:] = total / (np.linalg.norm(total) or 1)
        return means if layers == "all" else means[:, 0]

    def get_elmo_substitutes(
        self, data: Iterable[str], topn: int = 3, nodelimiters: bool = True
    ) -> list[list[dict[str, Any]]]:
        """Find the words that each direction of the biLM expects in each word's place.

        Args:
            data: sentences, with spaces between their tokens. Each starts from zeros.
            topn: the number of candidates.
            nodelimiters: never offer `<S>` or `</S>`.

        Returns:
            For each word of each sentence: `word`, `forward` and `backward`. Each direction has
            `candidates`, `candidate_words` and `logp`, best first.
        """
        engine = self._loaded()
        if self._softmax is None:
            raise UsageError("Substitutes need the softmax: load the model with full=True.")
        check_number("topn", topn, least=1, whole=True)
        banned = [self._vocabulary.index(word) for word in (BEGIN, END) if nodelimiters]
        sentences = (text.split() if isinstance(text, str) else text for text in checked(data))
        found = []
        for batch in in_batches(sentences, self.batch_size or 1):
            tops = [row[-1] for row in run_rows(engine, RowStates(), batch)]
            half = engine.config.lstm.projection_dim
            # A word is predicted from the outputs at its neighbours, which may be the markers.
            left = np.concatenate([top[:-2, :half] for top in tops])
            right = np.concatenate([top[2:, half:] for top in tops])
            forward, backward = (self._best(self._softmax, x, topn, banned) for x in (left, right))
            found += [
                [{"word": w, "forward": next(forward), "backward": next(backward)} for w in words]
                for words in batch
            ]
        return found

    def _loaded(self) -> Engine:
        if self._engine is None:
            raise UsageError("This ElmoModel has no model yet. Call load(directory) first.")
        return self._engine

    def _choose(self, layers: _Layers) -> LayerChoice:
        check_choice("layers", layers, ("average", "top", "all"))
        return LayerChoice(layers, self._loaded().config.lstm.n_layers)

    def _embed(self, sentences: list[list[str]], warmup: bool, session: object) -> Iterator[Floats]:
        if session is not None and session is not self._session[0]:
            self._session = session, RowStates()
        states = RowStates() if session is None else self._session[1]
        engine, batch_size = self._loaded(), self.batch_size or 1
        if warmup:
            run_rows(engine, states, sentences[:batch_size])
        batches = (run_rows(engine, states, batch) for batch in in_batches(sentences, batch_size))
        return (row[:, 1:-1] for row in chain.from_iterable(batches))

    def _best(
        self, softmax: Linear, contexts: Floats, top: int, banned: list[int]
    ) -> Iterator[dict[str, Any]]:
        n_words = len(self._vocabulary)
        top, n_rows = min(top, n_words - len(banned)), max(_MOST_LOGITS // n_words, 1)
        for start in range(0, len(contexts), n_rows):
            for logits in contexts[start : start + n_rows] @ softmax.weight.T + softmax.bias:
                logits[banned] = -np.inf
                ids = best_rows(logits, top).tolist()
                yield {
                    "candidates": ids,
                    "candidate_words": [self._vocabulary[row] for row in ids],
                    "logp": [round(logit, 4) for logit in logits[ids].tolist()],  # not normalised
                }
