"""What the tasks that give one label to their texts share."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from polyseme.data.annotations.labelled import read_labelled
from polyseme.data.annotations.records import UNKNOWN_LAYOUT, Layout, Record
from polyseme.data.options import ReadOptions
from polyseme.errors import DataError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn
from polyseme.files import StrPath
from polyseme.metrics.classification import Confusion
from polyseme.tasks.common.batches import Arrays
from polyseme.tasks.common.calibration import LogitScaling, fit_temperature
from polyseme.tasks.common.config import TaskModelConfig
from polyseme.tasks.common.example import Example, Text
from polyseme.tasks.common.task import PREDICTION, Json, NetworkRunner, Task, class_table
from polyseme.wording import counted

_FEW_ROWS = 10  # in which even distinct labels may be classes


class Classification(Task):
    """An example's target is its label, and its prediction a logit for each label."""

    metric = "accuracy"
    answer_keys = ("label", "probabilities")

    def read(
        self,
        path: StrPath,
        options: ReadOptions,
        *,
        needs_label: bool,
        trained: Layout = UNKNOWN_LAYOUT,
    ) -> Iterator[Record]:
        n_texts = len(self.text_names)
        return read_labelled(
            path,
            options,
            n_texts=n_texts,
            needs_label=needs_label,
            trained=trained,
            leaves_out_undecided=n_texts == 2,
        )

    def labels(self, example: Example) -> Mapping[str, str]:
        return {str(example.target): example.where}

    def check(self, examples: Sequence[Example], name: str) -> None:
        counts = Counter(label for example in examples for label in self.labels(example))
        if len(counts) == 1:
            raise DataError(
                f"{name} has only the label {min(counts)!r}. Check {argument('target')}."
            )
        if len(examples) > _FEW_ROWS and 2 * len(counts) > len(examples):
            raise DataError(
                f"{name} has {len(counts):,} distinct labels in {len(examples):,} rows, so they "
                f"aren't classes. Check {argument('target')}."
            )
        if single := [e for e in examples if counts[str(e.target)] == 1]:  # a row of totals, say
            listed = (
                f"{e.where} has {str(e.target)!r} for {e.texts[0].source[:30]!r}"
                for e in single[-5:]
            )
            warn(f"Only one row has each of {counted(len(single), 'label')}: {'; '.join(listed)}.")

    def pieces(self, example: Example) -> list[Example]:
        return [example._replace(texts=tuple(map(Text.truncated, example.texts)))]

    def decode(self, scores: Arrays, pieces: Sequence[Example], runner: NetworkRunner) -> list[Any]:
        return list(scores["logits"])

    def combine(self, pieces: Sequence[Example], decoded: list[Any], runner: NetworkRunner) -> Any:
        return decoded[0]

    def calibrate(
        self, examples: Sequence[Example], predictions: Sequence[Any], config: TaskModelConfig
    ) -> LogitScaling:
        ids = {label: number for number, label in enumerate(config.labels)}
        truths = np.array([ids[str(example.target)] for example in examples])
        weights = 1 / np.bincount(truths)[truths] if config.is_balanced else np.ones(len(truths))
        return fit_temperature(np.array(predictions), truths, weights)

    def columns(self, answer: Json) -> Json:
        shares = {f"probability_{label}": p for label, p in answer["probabilities"].items()}
        return {PREDICTION: answer["label"], **shares}

    def answer(self, example: Example, prediction: Any, config: TaskModelConfig) -> Json:
        shares = (config.calibration or LogitScaling()).softmax(prediction)
        probabilities = dict(zip(config.labels, shares, strict=True))
        return {"label": config.labels[prediction.argmax()], "probabilities": probabilities}

    def score(self, examples: Sequence[Example], answers: Sequence[Json]) -> Json:
        confusion = Confusion()
        confusion.add((str(e.target) for e in examples), (answer["label"] for answer in answers))
        return {"score": confusion.accuracy, **confusion.summary()}

    def table(self, scores: Json) -> list[list[str]]:
        return class_table(scores, "Label", "Rows")
