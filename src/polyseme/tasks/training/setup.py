"""A new, untrained model for a user's data and settings."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch

from polyseme.data.word_vectors import read_word_vectors
from polyseme.embedder.record import BilmRecord
from polyseme.errors import DataError
from polyseme.files import StrPath
from polyseme.tasks.catalogue import TASKS
from polyseme.tasks.common.bilm import FrozenBilm
from polyseme.tasks.common.config import ElmoConfig, TaskModelConfig
from polyseme.tasks.common.example import Example
from polyseme.tasks.common.vocabulary import Vocabulary, word_key
from polyseme.tasks.nn.module import TaskModule
from polyseme.tasks.training.data import TrainingData
from polyseme.tasks.training.settings import TrainingSettings, flag_of

_OTHER_WORDS = 50_000  # of a file of vectors, that are kept for words that training lacks


def new_model(
    data: TrainingData,
    settings: TrainingSettings,
    bilm: FrozenBilm | None,
    record: BilmRecord | None,
    word_vectors: StrPath | None,
) -> TaskModule:
    size = settings.size_for(TASKS[data.task])
    vocabulary, fixed = _words(data.train, word_vectors)
    use = None
    if bilm:
        use = ElmoConfig(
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
        elmo=use,
        bilm=record,
        layout=data.train[0].layout,
    )
    torch.manual_seed(settings.seed)
    return TaskModule(config, fixed)


def _words(
    examples: Sequence[Example], path: StrPath | None
) -> tuple[Vocabulary, torch.Tensor | None]:
    """The vocabulary, and its vectors from a file, if there is one."""
    vocabulary = Vocabulary.of(dict.fromkeys(t.words for e in examples for t in e.texts))
    if path is None:
        return vocabulary, None
    found = read_word_vectors(path, vocabulary.word_ids, n_others=_OTHER_WORDS, key=word_key)
    if found.keys().isdisjoint(vocabulary.words):
        raise DataError(f"{path} has none of training's words. Is it another language's?")
    vocabulary = replace(vocabulary, words=list(dict.fromkeys([*vocabulary.words, *found])))
    zeros = np.zeros_like(next(iter(found.values())))
    table = np.stack([zeros, *(found.get(word, zeros) for word in vocabulary.words)])
    return vocabulary, torch.from_numpy(table).half()


def describe(model: TaskModule, data: TrainingData, settings: TrainingSettings) -> dict[str, Any]:
    """What a resumed run must share with its checkpoint, by the names of the flags."""

    def digest(examples: Sequence[Example]) -> str:
        found = hashlib.sha256()
        for texts, target, *_ in examples:
            found.update(ascii(([text.words for text in texts], target)).encode())
        return found.hexdigest()

    bilm, fixed = model.config.bilm, model.inputs.fixed
    free = ("learning_rate", "patience")
    description = {
        "task": data.task,
        "--elmo": bilm and bilm.fingerprint,
        "--warm-up": bilm and bilm.warm_up,
        "--tokenizer": data.tokenizer,
        "--train": digest(data.train),
        "--dev": digest(data.dev),
        "--word-vectors": None if fixed is None else hashlib.sha256(fixed.numpy().data).hexdigest(),
        **{flag_of(name): value for name, value in asdict(settings).items() if name not in free},
    }
    return dict(json.loads(json.dumps(description)))  # as it will be read back
