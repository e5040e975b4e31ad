"""Which of a model's layers a user wants, and in what shape."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Literal, get_args

import numpy as np

from polyseme.arrays import Floats
from polyseme.checkpoint import Checkpoint
from polyseme.errors import UsageError
from polyseme.errors.arguments import argument, check_choice

LayerName = Literal["all", "top", "average", "sum", "concat", "sentence"]
Layers = LayerName | int | Sequence[int]
Pool = Literal["mean", "max"]

POOLS = get_args(Pool)
_NAMES = get_args(LayerName)


def resolve_layers(
    layers: Layers | None, pool: str | None, model: Checkpoint, default: Layers | None = None
) -> Layers:
    """Check a choice of layers, and return it as plain JSON.

    With no choice, mean pooling uses the model's sentence map. Where there is none to use, the
    layers are `default`, or else their average if they are pooled, and all of them if not.
    """
    if pool is not None:
        check_choice(argument("pool"), pool, POOLS)
    has_map = model.has_sentence_map and pool == "mean"
    if layers is None:
        return "sentence" if has_map else default or ("average" if pool else "all")
    if isinstance(layers, str) and layers == "sentence":
        if pool != "mean":
            raise UsageError(
                f"{argument('layers', layers)} gives one vector for each text, so it needs "
                f"{argument('pool', 'mean')}."
            )
        return "sentence" if has_map else "average"
    if isinstance(layers, Iterable) and not isinstance(layers, str):
        layers = list(layers)
    LayerChoice(layers, model.config.lstm.n_layers)
    if isinstance(layers, str):
        return layers
    return list(map(int, layers)) if isinstance(layers, Sequence) else int(layers)


class LayerChoice:
    def __init__(self, layers: Layers, n_layers: int) -> None:
        """`n_layers` counts the LSTM layers, so the indices run from 0 to `n_layers`."""
        self._name = layers if isinstance(layers, str) else None
        self._keeps_axis = self._name == "all"
        if self._name in _NAMES:
            self._indices = [n_layers] if self._name == "top" else list(range(n_layers + 1))
        elif self._name is None and isinstance(layers, Iterable):
            self._indices = [check_index(index, n_layers) for index in layers]
            self._keeps_axis = True
        else:
            self._indices = [check_index(layers, n_layers)]
        if not self._indices:
            raise UsageError(f"{argument('layers')} is empty. Give at least one index.")
        self._takes_all = self._indices == list(range(n_layers + 1))
        self.changes_nothing = self._takes_all and self._keeps_axis
        self.n_outputs = 1 if self._name in ("average", "sum") else len(self._indices)

    def select(self, layers: Floats) -> Floats:
        """From (n_layers + 1, n_tokens, dim) to (n_outputs, n_tokens, dim)."""
        if self._name not in ("average", "sum"):
            return layers if self._takes_all else layers[self._indices]
        total: Floats = layers.sum(axis=0, keepdims=True)
        if self._name == "average":
            total /= len(layers)
        return total

    def allocate(self, *shape: int) -> tuple[Floats, Floats]:
        """An empty result as the user gets it, and a view of it as (n_outputs, *shape)."""
        if self._keeps_axis:
            result = np.empty((self.n_outputs, *shape), dtype=np.float32)
            return result, result
        *outer, dim = shape
        result = np.empty((*outer, self.n_outputs * dim), dtype=np.float32)
        return result, result.reshape(*outer, self.n_outputs, dim).swapaxes(0, -2)


def check_index(index: object, n_layers: int) -> int:
    if isinstance(index, bool) or not isinstance(index, Integral):
        raise UsageError(
            f"{argument('layers')} must be {', '.join(_NAMES)}, an index or a list of indices; "
            f"got {index!r}."
        )
    if not -n_layers - 1 <= int(index) <= n_layers:
        raise UsageError(f"This model has layers 0 to {n_layers}, so there is no layer {index}.")
    return int(index) % (n_layers + 1)
