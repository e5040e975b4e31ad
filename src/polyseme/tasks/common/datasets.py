"""Reading a task's files, and dividing them for training."""

import math
import random
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Literal

from polyseme.data.annotations.records import UNKNOWN_LAYOUT, Layout
from polyseme.data.options import ReadOptions
from polyseme.errors import DataError
from polyseme.files import StrPath
from polyseme.files.pipes import rereadable
from polyseme.tasks.common.example import Example, ExampleTokenizer
from polyseme.tasks.common.task import Task
from polyseme.wording import first_few

Format = Literal[
    "csv", "tsv", "xlsx", "parquet", "jsonl", "fasttext", "text", "conllu", "fasta",
    "conll", "brat", "webanno", "trees", "squad", "document",
]  # fmt: skip
Columns = str | int | Sequence[str | int] | None

_HELD_OUT = 0.1


def read_examples(
    task: Task,
    path: StrPath,
    options: ReadOptions,
    tokenizer: str,
    needs_label: bool,
    trained: Layout = UNKNOWN_LAYOUT,
) -> Iterator[Example]:
    n_examples, tokenise = 0, ExampleTokenizer(tokenizer)
    with rereadable(path) as file:
        for record in task.read(file, options, needs_label=needs_label, trained=trained):
            n_examples += 1
            yield tokenise(record._replace(cells=None) if needs_label else record)
        if needs_label and not n_examples:
            raise DataError(f"{file} is empty: it has no labelled examples.")


def find_unknown(task: Task, examples: Sequence[Example], labels: Collection[str]) -> str | None:
    """A message about the first label that training doesn't have."""
    known = set(labels)
    for example in examples:
        for label, where in task.labels(example).items():
            if label not in known:
                listed = first_few(sorted(known), 10)
                return f"{where}: the label {label!r} is not one of training's ({listed})."
    return None


def hold_out(task: Task, examples: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    """Training and dev examples. Groups stay whole, and every label stays in training."""
    alike: dict[object, list[Example]] = {}
    for example in examples:
        alike.setdefault(task.group_key(example), []).append(example)
    random.Random(0).shuffle(groups := list(alike.values()))
    left = Counter(label for example in examples for label in task.labels(example))
    kept, held, n_tokens = list[Example](), list[Example](), 0
    most = math.ceil(_HELD_OUT * len(examples))
    for group in groups:
        own = Counter(label for example in group for label in task.labels(example))
        has_room = len(held) + len(group) <= most and n_tokens < task.dev_tokens
        if has_room and all(left[label] > count for label, count in own.items()):
            left -= own
            held += group
            n_tokens += sum(example.n_tokens for example in group)
        else:
            kept += group
    return kept, held


def sample_dev(task: Task, examples: Sequence[Example]) -> list[Example]:
    """As many dev examples as can be scored often."""
    chosen, n_tokens = [], 0
    for example in random.Random(0).sample(examples, len(examples)):
        chosen.append(example)
        if (n_tokens := n_tokens + example.n_tokens) >= task.dev_tokens:
            break
    return chosen
