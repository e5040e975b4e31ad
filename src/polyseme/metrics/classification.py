"""Accuracy, precision and recall, from a confusion matrix that is filled as rows go by."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple


def natural_order(label: str) -> list[str]:
    """A key that puts 2 before 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split("([0-9]+)", label)]


class ClassScores(NamedTuple):
    precision: float  # zero for a class that is never predicted
    recall: float
    f1: float
    n_rows: int


class Confusion:
    def __init__(self) -> None:
        self.counts: Counter[tuple[str, str]] = Counter()  # by true and predicted label

    def add(self, truths: Iterable[str], predictions: Iterable[str]) -> None:
        self.counts.update(zip(truths, predictions, strict=True))

    @property
    def n_rows(self) -> int:
        return self.counts.total()

    @property
    def labels(self) -> list[str]:
        return sorted({label for pair in self.counts for label in pair}, key=natural_order)

    @property
    def accuracy(self) -> float:
        return sum(self.counts[label, label] for label in self.labels) / self.n_rows

    def by_class(self) -> dict[str, ClassScores]:
        true: Counter[str] = Counter()
        predicted: Counter[str] = Counter()
        for (truth, prediction), count in self.counts.items():
            true[truth] += count
            predicted[prediction] += count
        return {
            label: ClassScores(
                self.counts[label, label] / max(predicted[label], 1),
                self.counts[label, label] / max(true[label], 1),
                2 * self.counts[label, label] / (predicted[label] + true[label]),
                true[label],
            )
            for label in self.labels
        }

    def majority(self) -> tuple[str, float]:
        """The commonest true label, and the accuracy of always giving it."""
        label, scores = max(self.by_class().items(), key=lambda pair: pair[1].n_rows)
        return label, scores.n_rows / self.n_rows

    def table(self) -> list[list[str]]:
        """A header, and a row for each class."""
        return [["Class", "Precision", "Recall", "F1", "Rows"]] + [
            [label, *(f"{share:.1%}" for share in scores[:3]), f"{scores.n_rows:,}"]
            for label, scores in self.by_class().items()
        ]

    def summary(self) -> dict[str, Any]:
        classes = self.by_class()
        return {
            "accuracy": self.accuracy,
            "baseline": self.majority()[1],
            "macro_f1": sum(scores.f1 for scores in classes.values()) / len(classes),
            "n_rows": self.n_rows,
            "classes": {label: scores._asdict() for label, scores in classes.items()},
        }
