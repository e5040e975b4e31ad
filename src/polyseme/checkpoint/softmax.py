"""Giving a bilm-tf model the softmax and vocabulary that it was trained with."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyseme.arrays import Floats
from polyseme.checkpoint.bilm_tf import read_vocabulary
from polyseme.checkpoint.container import Checkpoint, LazyTensors, find_mismatch
from polyseme.checkpoint.datasets import Datasets, open_datasets
from polyseme.checkpoint.layout import find_index, find_softmax, find_vocabularies
from polyseme.checkpoint.tf_checkpoint import open_variables
from polyseme.errors import ModelError
from polyseme.errors.warnings import warn

_DATASETS = {"softmax.weight": "softmax/W", "softmax.bias": "softmax/b"}


def add_softmax(
    model: Checkpoint, weights: Datasets, softmax: Path | None, stack: ExitStack
) -> Checkpoint:
    """From the file `softmax`, or else from among the weights or beside them, if it is there."""
    if softmax is None and "softmax/W" in weights.shapes:
        return _with_softmax(model, weights)
    if softmax := softmax or find_softmax(weights.path):
        return _with_softmax(model, stack.enter_context(open_datasets(softmax)))
    # Weights are often dumped into the folder of their training. They don't depend on what else
    # lies there, so a checkpoint that is incomplete, or of another step, is passed over.
    with suppress(ModelError):
        if find_vocabularies(weights.path) and (index := find_index(weights.path.parent)):
            variables = open_variables(index)
            if _same_step(weights, variables):
                return _with_softmax(model, variables)
    return model


def _same_step(weights: Datasets, variables: Datasets) -> bool:
    """Every step moves the LSTMs' biases."""
    return all(
        name in variables.shapes and np.array_equal(weights.read(name), variables.read(name))
        for name in weights.shapes
        if name.endswith("LSTMCell/B")
    )


def _with_softmax(model: Checkpoint, source: Datasets) -> Checkpoint:
    if not (vocabularies := find_vocabularies(source.path)):
        warn(
            f"{source.path.name} has a softmax but no vocabulary, so it gives only vectors. To "
            "score or suggest words, put the vocabulary of its training beside it, as vocab.txt."
        )
        return model
    n_words = source.n_rows("softmax/W")
    expected = {"softmax/W": (n_words, model.config.lstm.projection_dim), "softmax/b": (n_words,)}
    found = {name: shape for name, shape in source.shapes.items() if name in expected}
    if mismatch := find_mismatch(expected, found):
        raise ModelError(f"{source.path} doesn't hold this model's softmax: {mismatch}.")
    path, vocabulary = _choose(vocabularies, n_words, source.path)
    try:
        outline = replace(model, vocabulary=vocabulary)
    except ValueError as error:
        raise ModelError(f"{path}: {error}.") from error

    def read(name: str) -> NDArray[Any]:
        if name in _DATASETS:
            return source.read(_DATASETS[name])
        return _zipf(n_words) if name == "softmax.prior" else model.tensors[name]

    def describe(name: str) -> str:
        return f"{source.path}: {_DATASETS.get(name, name)}"

    return replace(outline, tensors=LazyTensors(outline.shapes(), read, describe))


def _choose(paths: Sequence[Path], n_words: int, softmax: Path) -> tuple[Path, tuple[str, ...]]:
    """Of several vocabularies, the one of the right length."""
    lists = {path: read_vocabulary(path, n_words) for path in paths}
    fitting = {words: path for path, words in lists.items() if len(words) == n_words}
    if len(fitting) > 1:
        names = " and ".join(path.name for path in fitting.values())
        raise ModelError(f"Both {names} could be the vocabulary of {softmax}. Move one away.")
    if not fitting:
        raise ModelError(
            f"{paths[0]} contradicts {softmax}: it has {len(lists[paths[0]]):,} words, and the "
            f"softmax has {n_words:,}. Use the vocabulary that the model was trained with."
        )
    words, path = fitting.popitem()
    return path, words


def _zipf(n_words: int) -> Floats:
    """The files hold no counts. But a vocabulary is in order of falling frequency, and these are
    the log-frequencies that bilm-tf's sampler assumes for it."""
    shares = np.log1p(1 / np.arange(1, n_words + 1)) / np.log(n_words + 1)
    return np.asarray(np.log(shares), dtype=np.float32)
