"""What the tasks that give one label to their texts share."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from polyseme.data.annotations.labelled import read_labelled
from polyseme.data.annotations.records import Record, RecordOptions
from polyseme.errors import DataError
from polyseme.files import StrPath
from polyseme.metrics.classification import Confusion
from polyseme.tasks.example import Example, Text
from polyseme.tasks.inputs import Encoded
from polyseme.tasks.task import Json, Network, Task, score_row

_FEW_ROWS = 10  # in which even distinct labels may be classes


class Labeller(Network):
    def __init__(self, labels: Sequence[str]) -> None:
        super().__init__()
        self._ids = {label: number for number, label in enumerate(labels)}
        self._log_shares = torch.zeros(len(labels))

    def balance(self, lessons: Sequence[Example]) -> None:
        """The shares join the logits in training alone, so the logits needn't learn them."""
        counts = Counter(lesson.target for lesson in lessons)
        self._log_shares = torch.tensor([max(counts[label], 1) for label in self._ids]).log()

    @abstractmethod
    def forward(self, texts: Sequence[Encoded], pieces: Sequence[Example]) -> Tensor:
        """(batch, n_labels) logits."""

    def loss(self, texts: Sequence[Encoded], pieces: Sequence[Example]) -> Tensor:
        logits = self(texts, pieces).float()
        logits = logits + self._log_shares.to(logits.device)
        truths = torch.tensor([self._ids[piece.target] for piece in pieces], device=logits.device)
        return nn.functional.cross_entropy(logits, truths, reduction="sum")

    def predict(self, texts: Sequence[Encoded], pieces: Sequence[Example]) -> list[list[float]]:
        return list(self(texts, pieces).double().softmax(dim=1).tolist())


class Labelling(Task):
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
        return [example._replace(texts=tuple(map(Text.fitted, example.texts)))]

    def answer(self, example: Example, predictions: Sequence[Any], labels: Sequence[str]) -> Json:
        shares = dict(zip(labels, predictions[0], strict=True))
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
