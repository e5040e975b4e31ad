"""A new, untrained model for a user's data and settings."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch

from polyseme.data.texts.word_vectors import read_word_vectors
from polyseme.embedder import ModelSpec
from polyseme.errors import DataError
from polyseme.errors.arguments import argument
from polyseme.files import StrPath
from polyseme.tasks.catalogue import TASKS
from polyseme.tasks.common.bilm import FrozenBilm
from polyseme.tasks.common.config import ElmoConfig, TaskModelConfig
from polyseme.tasks.common.example import Example
from polyseme.tasks.common.vocabulary import TaskVocabulary, is_storable, word_key
from polyseme.tasks.module import TaskModule
from polyseme.tasks.training.data import TrainingData
from polyseme.tasks.training.settings import TrainingSettings

_OTHER_WORDS = 50_000  # of a file of vectors, that are kept beside training's words
_VERSION = "version"  # a key of a run's description, which release 0.1 didn't write


def new_model(
    data: TrainingData,
    settings: TrainingSettings,
    bilm: FrozenBilm | None,
    spec: ModelSpec | None,
    word_vectors: StrPath | None,
    earlier: dict[str, Any] | None = None,
) -> tuple[TaskModule, dict[str, Any]]:
    """The model, and what a resumed run must share with this one, by the names of the flags.

    Args:
        earlier: that description, of the run that is being resumed.
    """
    is_first_format = earlier is not None and _VERSION not in earlier
    size = settings.size_for(TASKS[data.task])
    vocabulary, fixed = _vocabulary(data.train, word_vectors, is_first_format)
    elmo = None
    if bilm:
        elmo = ElmoConfig(
            n_layers=bilm.shape[0],
            dim=bilm.shape[1],
            at=settings.elmo_at,
            layer_norm=settings.layer_norm,
            dropout=size.elmo_dropout,
            penalty=size.penalty,
        )
    config = TaskModelConfig(
        task=data.task,
        labels=data.labels,
        tokenizer=data.tokenizer,
        vocabulary=vocabulary,
        inputs=size.inputs if fixed is None else replace(size.inputs, word_dim=fixed.shape[1]),
        layers={**size.layers, **TASKS[data.task].data_options(data.train)},
        dropout=size.dropout,
        elmo=elmo,
        bilm=spec,
        layout=data.train[0].layout,
        is_balanced=settings.balance,
    )
    flags = {
        "--lambda" if name == "penalty" else f"--{name.replace('_', '-')}": value
        for name, value in asdict(settings).items()
        if name not in ("learning_rate", "patience")  # which a resumed run may change
    }
    description = {
        "task": data.task,
        "--elmo": spec and spec.fingerprint,
        "--warm-up": spec and spec.warm_up_id(),
        "--tokenizer": data.tokenizer,
        "--train": _digest(data.train),
        "--dev": _digest(data.dev),
        "--word-vectors": None if fixed is None else hashlib.sha256(fixed.numpy().data).hexdigest(),
        **flags,
        **({} if is_first_format else {_VERSION: 2}),
    }
    torch.manual_seed(settings.seed)
    return TaskModule(config, fixed), json.loads(json.dumps(description))  # as it is read back


def first_difference(description: dict[str, Any], earlier: dict[str, Any]) -> str | None:
    """The name of a setting that a resumed run doesn't share with its checkpoint."""
    warm_up = ModelSpec(warm_up=earlier.get("--warm-up")).warm_up_id()  # release 0.1 kept its text
    earlier = earlier | {"--warm-up": warm_up}
    for key, value in description.items():
        if earlier.get(key) != value:
            name = "penalty" if key == "--lambda" else key.lstrip("-").replace("-", "_")
            return argument(name, flag=key)
    return None


def _vocabulary(
    examples: Sequence[Example], path: StrPath | None, is_first_format: bool
) -> tuple[TaskVocabulary, torch.Tensor | None]:
    """The vocabulary, and its vectors from a file, if there is one."""
    if is_first_format:
        sentences = dict.fromkeys(text.words for example in examples for text in example.texts)
        vocabulary = TaskVocabulary.of_first_format(sentences)
    else:  # a paragraph with all its questions is one row, and so is a text that is repeated
        rows: dict[tuple[str, ...], set[str]] = {}
        for first, *others in (example.texts for example in examples):
            rows.setdefault(first.words, set(first.words)).update(*(own.words for own in others))
        vocabulary = TaskVocabulary.of(rows.values())
    if path is None:
        return vocabulary, None
    found = read_word_vectors(path, vocabulary.word_ids, n_others=_OTHER_WORDS, key=word_key)
    if found.keys().isdisjoint(word_key(w) for e in examples for t in e.texts for w in t.words):
        raise DataError(f"{path} has none of training's words. Is it another language's?")
    extra = list(found) if is_first_format else sorted(filter(is_storable, found))
    vocabulary = replace(vocabulary, words=list(dict.fromkeys([*vocabulary.words, *extra])))
    zeros = np.zeros_like(next(iter(found.values())))
    table = np.stack([zeros, *(found.get(word, zeros) for word in vocabulary.words)])
    return vocabulary, torch.from_numpy(table).half()


def _digest(examples: Sequence[Example]) -> str:
    found = hashlib.sha256()
    for texts, target, *_ in examples:
        found.update(ascii(([text.words for text in texts], target)).encode())
    return found.hexdigest()
