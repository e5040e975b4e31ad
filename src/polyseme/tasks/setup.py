"""From a user's files and choices to a new model and what it learns from."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import torch

from polyseme.data.annotations.records import RecordOptions
from polyseme.data.word_vectors import read_word_vectors
from polyseme.embedder.record import BilmRecord
from polyseme.errors import DataError, UsageError, warn
from polyseme.files import StrPath
from polyseme.metrics.classification import natural_order
from polyseme.report.plain import counted
from polyseme.tasks.catalogue import TASKS
from polyseme.tasks.datasets import find_unknown, hold_out, read_examples, some_of
from polyseme.tasks.example import Example
from polyseme.tasks.frozen import FrozenBilm
from polyseme.tasks.inputs import ElmoUse
from polyseme.tasks.model import Blueprint, Model
from polyseme.tasks.settings import Settings, flag_of
from polyseme.tasks.vocabulary import Vocabulary, word_key

_OTHER_WORDS = 50_000  # of a file of vectors, that are kept for words that training lacks


@dataclass(frozen=True, kw_only=True)
class Data:
    task: str
    tokenizer: str
    train: list[Example]
    dev: list[Example]  # those that are scored
    labels: list[str]
    summary: str

    @classmethod
    def read(
        cls,
        name: str,
        paths: Sequence[StrPath],
        dev_paths: Sequence[StrPath],
        options: RecordOptions,
        tokenizer: str,
    ) -> Self:
        """Every file is read as the first was, if it is laid out like it."""
        if not paths:
            raise UsageError("Give at least one file to train on.")
        task, train, dev = TASKS[name], list[Example](), list[Example]()
        for examples, files in (train, paths), (dev, dev_paths):
            for path in files:
                examples += read_examples(task, path, options, tokenizer, True)
                options = replace(options, trained=train[0].layout)
        named = ", ".join(map(str, paths))
        _check_words(train, named)
        task.check(train, named)
        labels = {label for example in train for label in task.labels(example)}
        if unknown := find_unknown(task, dev, labels):
            if not task.has_rare_labels:
                raise DataError(f"{unknown} Correct it, or add examples of it to training.")
            warn(f"{unknown} It counts as wrong.")
        if dev:
            scored = some_of(task, dev)
            some = f"a sample of {len(scored):,} of " if len(scored) < len(dev) else ""
            how = f"dev is {some}{len(dev):,}"
        else:
            train, scored = hold_out(task, train)
            how = f"{len(scored):,} more are held out as dev, since there is no --dev"
        if not scored:
            warn("There are too few examples to hold any out, so the last model is kept.")
        of_labels = f" of {counted(len(labels), 'label')}" if labels else ""
        return cls(
            task=name,
            tokenizer=tokenizer,
            train=train,
            dev=scored,
            labels=sorted(labels, key=lambda label: (natural_order(label), label)),
            summary=f"{counted(len(train), 'example')}{of_labels}; {how}",
        )


def _check_words(examples: Sequence[Example], name: str) -> None:
    empty = [example for example in examples if not all(text.words for text in example.texts)]
    if len(empty) == len(examples):
        raise DataError(f"{name} has an empty text in every example. Check --text.")
    if empty:
        warn(f"{empty[0].where}: this example has an empty text ({len(empty):,} do).")


def new_model(
    data: Data,
    settings: Settings,
    bilm: FrozenBilm | None,
    record: BilmRecord | None,
    word_vectors: StrPath | None,
) -> Model:
    size = settings.size_for(TASKS[data.task])
    vocabulary, fixed = _words(data.train, word_vectors)
    use = None
    if bilm:
        use = ElmoUse(
            n_layers=bilm.shape[0],
            dim=bilm.shape[1],
            at=settings.elmo_at,
            layer_norm=settings.layer_norm,
            dropout=size.elmo_dropout,
            penalty=size.penalty,
        )
    blueprint = Blueprint(
        task=data.task,
        labels=data.labels,
        tokenizer=data.tokenizer,
        vocabulary=vocabulary,
        inputs=size.inputs if fixed is None else replace(size.inputs, word_dim=fixed.shape[1]),
        layers={**size.layers, **TASKS[data.task].measure(data.train)},
        dropout=size.dropout,
        elmo=use,
        bilm=record,
        layout=data.train[0].layout,
    )
    torch.manual_seed(settings.seed)
    model = Model(blueprint, fixed)
    model.bilm = bilm
    return model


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


def describe(model: Model, data: Data, settings: Settings) -> dict[str, Any]:
    """What a resumed run must share with its checkpoint, by the names of the flags."""

    def digest(examples: Sequence[Example]) -> str:
        found = hashlib.sha256()
        for texts, target, *_ in examples:
            found.update(ascii(([text.words for text in texts], target)).encode())
        return found.hexdigest()

    bilm, fixed = model.blueprint.bilm, model.inputs.fixed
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
