"""Reading and checking what a task model learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

from polyseme.data.annotations.records import UNKNOWN_LAYOUT
from polyseme.data.options import ReadOptions
from polyseme.errors import DataError, UsageError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn
from polyseme.files import StrPath
from polyseme.metrics.classification import natural_order
from polyseme.tasks.catalogue import TASKS
from polyseme.tasks.common.datasets import find_unknown, hold_out, read_examples, sample_dev
from polyseme.tasks.common.example import Example
from polyseme.text.labels import near_duplicates
from polyseme.wording import counted


@dataclass(frozen=True, kw_only=True)
class TrainingData:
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
        options: ReadOptions,
        tokenizer: str,
    ) -> Self:
        """Every file is read as the first was, if it is laid out like it."""
        if not paths:
            raise UsageError("Give at least one file to train on.")
        task, train, dev = TASKS[name], list[Example](), list[Example]()
        for examples, files in (train, paths), (dev, dev_paths):
            for path in files:
                layout = train[0].layout if train else UNKNOWN_LAYOUT
                examples += read_examples(task, path, options, tokenizer, True, layout)
        named = ", ".join(map(str, paths))
        _check_words(train, named)
        labels = dict(chain.from_iterable(task.labels(e).items() for e in reversed(train)))
        for first, second in near_duplicates(sorted(labels)):
            warn(
                f"The labels {first!r} ({labels[first]}) and {second!r} ({labels[second]}) are "
                "different classes. If they are meant as one, spell them alike."
            )
        task.check(train, named)
        if unknown := find_unknown(task, dev, labels):
            if not task.has_rare_labels:
                raise DataError(f"{unknown} Correct it, or add examples of it to training.")
            warn(f"{unknown} It counts as wrong.")
        if dev:
            scored = sample_dev(task, dev)
            some = f"a sample of {len(scored):,} of " if len(scored) < len(dev) else ""
            how = f"dev is {some}{len(dev):,}"
        else:
            train, scored = hold_out(task, train)
            how = f"{len(scored):,} more held out as dev, since there is no {argument('dev')}"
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
        raise DataError(f"{name} has an empty text in every example. Check {argument('text')}.")
    if empty:
        warn(f"{empty[0].where}: this example has an empty text ({len(empty):,} do).")
