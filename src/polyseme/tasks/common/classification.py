"""What the tasks that give one label to their texts share."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from polyseme.data.annotations.labelled import read_labelled
from polyseme.data.annotations.records import Record, RecordOptions
from polyseme.errors import DataError
from polyseme.files import StrPath
from polyseme.metrics.classification import Confusion
from polyseme.tasks.common.config import TaskModelConfig
from polyseme.tasks.common.example import Example, Text
from polyseme.tasks.common.task import Json, Task, score_row

_FEW_ROWS = 10  # in which even distinct labels may be classes


class Classification(Task):
    """An example's target is its label."""

    metric = "accuracy"

    def read(self, path: StrPath, options: RecordOptions, *, needs_label: bool) -> Iterator[Record]:
        return read_labelled(path, options, n_texts=len(self.text_names), needs_label=needs_label)

    def labels(self, example: Example) -> Mapping[str, str]:
        return {str(example.target): example.where}

    def check(self, examples: Sequence[Example], name: str) -> None:
        counts = Counter(label for example in examples for label in self.labels(example))
        if len(counts) == 1:
            raise DataError(f"{name} has only the label {min(counts)!r}. Check --target.")
        if len(examples) > _FEW_ROWS and 2 * len(counts) > len(examples):
            raise DataError(
                f"{name} has {len(counts):,} distinct labels in {len(examples):,} rows, so they "
                "aren't classes. Check --target."
            )

    def pieces(self, example: Example) -> list[Example]:
        return [example._replace(texts=tuple(map(Text.truncated, example.texts)))]

    def decode(self, scores: Any, pieces: Sequence[Example], config: TaskModelConfig) -> list[Any]:
        """From (batch, n_labels) logits to probabilities."""
        odds = np.exp(scores - scores.max(axis=1, keepdims=True), dtype=np.float64)
        return list((odds / odds.sum(axis=1, keepdims=True)).tolist())

    def answer(self, example: Example, predictions: Any, config: TaskModelConfig) -> Json:
        shares = dict(zip(config.labels, predictions[0], strict=True))
        rounded = {label: round(share, 4) for label, share in shares.items()}
        return {"label": max(shares, key=shares.__getitem__), "probabilities": rounded}

    def score(self, examples: Sequence[Example], answers: Sequence[Json]) -> Json:
        confusion = Confusion()
        confusion.add((str(e.target) for e in examples), (answer["label"] for answer in answers))
        return {"score": confusion.accuracy, **confusion.summary()}

    def table(self, scores: Json) -> list[list[str]]:
        return [["Label", "Precision", "Recall", "F1", "Rows"]] + [
            score_row(name, row, row["n_rows"]) for name, row in scores["classes"].items()
        ]
