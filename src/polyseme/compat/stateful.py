"""How the older tools run a biLM: each row of a batch goes on from where that row last ended."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from itertools import islice
from typing import Any

import numpy as np

from polyseme.arrays import Floats
from polyseme.checkpoint import State
from polyseme.engine import BackEnd
from polyseme.errors import UsageError
from polyseme.errors.arguments import argument, check_number
from polyseme.text import BEGIN, END, Batch

Tokens = Iterable[str]  # a string is read letter by letter


def as_array(values: Any) -> Floats:
    """From an array, or a tensor on any device."""
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)


class RowStates:
    """The state of every row that has been used, in NumPy's arrays or in PyTorch's tensors.

    Callers save, move and clear `_states`, so it is laid out as AllenNLP has it: the hidden state
    and then the cells, each (n_layers, n_rows, 2 * width), with the forward half first.
    """

    stateful = True

    @property
    def _states(self) -> tuple[Any, ...] | None:
        """Tensors, as in AllenNLP, if the program has imported PyTorch. Otherwise arrays."""
        kept, torch = vars(self).get("_states"), sys.modules.get("torch")
        return tuple(map(torch.as_tensor, kept)) if kept and torch else kept

    @_states.setter
    def _states(self, states: tuple[Any, ...] | None) -> None:
        vars(self)["_states"] = states

    def reset_states(self, mask: Any = None) -> None:
        """Forget every row's state, or that of the rows where `mask` is true."""
        if mask is None or self._states is None:
            self._states = None
            return
        flags = np.asarray(mask.tolist() if hasattr(mask, "tolist") else mask, dtype=bool)
        if flags.shape != ((n_rows := self._states[0].shape[1]),):
            raise UsageError(
                f"The state has a batch size of {n_rows}, so the mask needs that many flags; "
                f"it has shape {flags.shape}."
            )
        self._states = tuple(part * 1 for part in self._states)  # a copy, in either library
        for part in self._states:
            part[:, flags.nonzero()[0].tolist()] = 0

    def recall(self, zeros: Sequence[Any], place: Callable[[Any], Any] = as_array) -> None:
        """Fill a batch's zero `State` with what its rows last left. `place` converts an array."""
        if self.stateful and self._states is not None:
            for first, kept in zip(zeros, reversed(self._states), strict=True):
                rows = place(kept[:, : first.shape[2]])
                halves = rows.reshape(*rows.shape[:2], 2, -1).swapaxes(1, 2).swapaxes(0, 1)
                first[:, :, : rows.shape[1]] = halves

    def remember(
        self,
        last: Sequence[Any],
        join: Callable[[Any, int], Any] = np.concatenate,
        place: Callable[[Any], Any] = as_array,
    ) -> None:
        """Keep a batch's last `State`. The rows beyond that batch stay as they were."""
        parts = [join(tuple(directions), 2) for directions in reversed(last)]
        if self._states is not None:
            pairs = zip(parts, self._states, strict=True)
            parts = [join((new, place(old[:, new.shape[1] :])), 1) for new, old in pairs]
        self._states = tuple(parts)


def run_rows(engine: BackEnd, states: RowStates, sentences: Sequence[list[str]]) -> list[Floats]:
    """(n_layers + 1, n_tokens + 2, dim) for each sentence, with its markers."""
    if not sentences:
        return []
    batch = Batch.of([[BEGIN, *words, END] for words in sentences])
    first = State.zeros(engine.config.lstm, batch.n_rows)
    states.recall(first)
    layers, last = engine.run(batch, first)
    states.remember(last)
    return np.split(layers, batch.offsets[1:-1], axis=1)


def as_token_lists(sentences: Iterable[Tokens]) -> list[list[str]]:
    return list(_checked(sentences))


def in_batches(sentences: Iterable[Tokens], batch_size: int) -> Iterator[list[list[str]]]:
    """Lazily, and in order."""
    check_number(argument("batch_size"), batch_size, least=1, whole=True)
    remaining = _checked(sentences)
    return iter(lambda: list(islice(remaining, batch_size)), [])


def _checked(sentences: Iterable[Tokens]) -> Iterator[list[str]]:
    if isinstance(sentences, str | bytes) or not isinstance(sentences, Iterable):
        raise UsageError(f"Expected a list of sentences, each of tokens; got {sentences!r:.60}.")
    return (_as_tokens(sentence, index) for index, sentence in enumerate(sentences))


def _as_tokens(sentence: Tokens, index: int) -> list[str]:
    if isinstance(sentence, Mapping | Set) or not isinstance(sentence, Iterable):
        raise UsageError(f"Sentence {index} must be a list of strings, got {sentence!r:.60}.")
    tokens = list(sentence)
    for token in tokens:
        if not isinstance(token, str):
            raise UsageError(f"Sentence {index} has a token that is not a string: {token!r:.60}.")
    return list(map(str, tokens))  # NumPy's strings become plain ones
