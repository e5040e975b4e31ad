"""Scoring a classifier on rows that have labels."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from polyseme.errors import DataError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn
from polyseme.metrics.classification import Confusion
from polyseme.pipelines.tabular.features import LabelledRows, RowSample
from polyseme.pipelines.tabular.fitted import FittedClassifier
from polyseme.pipelines.tabular.join import join_vectors
from polyseme.pipelines.tabular.labels import UNLABELLED, LabelReader
from polyseme.pipelines.tabular.reading import NewRows, open_rows
from polyseme.report.table import TableResult
from polyseme.text.labels import normalise_label
from polyseme.wording import counted, first_few


class Evaluation(TableResult):
    """How well a classifier did, on new rows or in cross-validation.

    Attributes:
        accuracy: the share of the rows that got their label.
        baseline: the accuracy of always guessing the commonest label.
        macro_f1: the mean of the classes' F1.
        n_rows: how many rows were scored. In a large table, cross-validation scores a sample.
        n_unlabelled: how many rows were left out for having no label.
        classes: for each label, its `precision`, `recall`, `f1` and `n_rows`.
    """

    def __init__(
        self,
        confusion: Confusion,
        sample: RowSample,
        *,
        name: str,
        n_unlabelled: int,
        n_learnt: int | None = None,  # for cross-validation
    ) -> None:
        self.confusion, self.sample, self.name = confusion, sample, name
        self.n_unlabelled, self.n_learnt, self.n_rows = n_unlabelled, n_learnt, confusion.n_rows
        summary = confusion.summary()
        self.accuracy: float = summary["accuracy"]
        self.baseline: float = summary["baseline"]
        self.macro_f1: float = summary["macro_f1"]
        self.classes = confusion.by_class()

    @property
    def measure(self) -> str:
        return "Accuracy" if self.n_learnt is None else "Cross-validated accuracy"

    def summary(self) -> dict[str, Any]:
        """The scores, as `--json` prints them.

        Returns:
            The attributes, as plain values.
        """
        return self.confusion.summary() | {"n_unlabelled": self.n_unlabelled}

    def _caption(self) -> str:
        rows = f" on {counted(self.n_rows, 'row')}"
        if self.n_learnt is not None:
            rows = f" on a sample of {self.n_rows:,} rows" * (self.n_rows < self.n_learnt)
        baseline = f"the majority baseline (always {self.confusion.majority()[0]})"
        return f"{self.measure} {self.accuracy:.1%}{rows}; {baseline} is {self.baseline:.1%}."

    def _table(self) -> list[list[str]]:
        return self.confusion.table()


def evaluate_rows(
    fitted: FittedClassifier, rows: NewRows, *, target: str | None, label_map: Sequence[str]
) -> Evaluation:
    classes = np.array(fitted.model.classes, dtype=object)
    read_labels = LabelReader([*label_map, *fitted.schema.label_map])
    matcher = _LabelMatcher(fitted.model.classes)
    confusion, sample, n_unlabelled = Confusion(), RowSample(), 0
    with open_rows(fitted, rows, needs_target=True, target=target) as opened:
        for chunk in opened.chunks:
            chunk, joined, _ = join_vectors(chunk, opened.join)
            labels = read_labels(chunk, opened.indices.target or 0)
            kept = np.flatnonzero(labels != UNLABELLED)
            n_unlabelled += len(chunk) - len(kept)
            labels = np.array(list(map(matcher.match, labels[kept])), dtype=object)
            features = opened.featurise(chunk.select(kept.tolist()), [v[kept] for v in joined])
            for block in fitted.model.blocks(len(kept)):
                scores, _ = fitted.score(features.select(block))
                confusion.add(labels[block], classes[scores.argmax(axis=1)])
            sample.add_rows(LabelledRows(features, labels, *np.zeros((2, len(labels)))))
        opened.finish("are left out")
    name = opened.table.name
    if not confusion.n_rows:
        raise DataError(f"{name} has no rows{' with a label' * bool(n_unlabelled)}.")
    if n_unlabelled:
        warn(f"{name}: leaving out {counted(n_unlabelled, 'row')} with no label.")
    matcher.report(name, confusion.n_rows)
    return Evaluation(confusion, sample, name=name, n_unlabelled=n_unlabelled)


class _LabelMatcher:
    """Reads a new label as the one class that it differs from by a typing slip, if there is one."""

    def __init__(self, classes: list[str]) -> None:
        self._classes = set(classes)
        self._alike: defaultdict[str, list[str]] = defaultdict(list)
        for label in classes:
            self._alike[normalise_label(label)].append(label)
        self._respelt: dict[str, str] = {}
        self._unknown: Counter[str] = Counter()

    def match(self, label: str) -> str:
        if label in self._classes:
            return label
        if len(alike := self._alike.get(normalise_label(label), [])) == 1:
            return self._respelt.setdefault(label, alike[0])
        self._unknown[label] += 1
        return label

    def report(self, name: str, n_rows: int) -> None:
        if self._respelt:
            pairs = (f"{label!r} as {found!r}" for label, found in islice(self._respelt.items(), 5))
            warn(f"{name}: reading {', '.join(pairs)}.")
        if not (n_unknown := self._unknown.total()):
            return
        advice = (
            f"({', '.join(repr(label) for label, _ in self._unknown.most_common(5))}). The classes "
            f"are {first_few(sorted(self._classes), 10)}; {argument('label_map')} renames a label."
        )
        if n_unknown == n_rows:
            raise DataError(f"{name} has only labels that training never saw {advice}")
        warn(f"{n_unknown:,} rows of {name} have new labels, and count as wrong {advice}")
