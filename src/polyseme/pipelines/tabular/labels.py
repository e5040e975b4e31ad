"""The target column. Labels are text, and stay as they were typed."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from polyseme.classify.arrays import Array
from polyseme.data.tables.chunks import Chunk
from polyseme.errors import DataError, UsageError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn
from polyseme.text.labels import near_duplicates

MOST_CLASSES = 10_000
UNLABELLED = ""
_FEW_ROWS = 10  # in which even distinct labels may be classes


class LabelReader:
    """`label_map` has entries `OLD=NEW`. Either side may have `=` in it, as `<=50K` has."""

    def __init__(self, label_map: Sequence[str]) -> None:
        for entry in label_map:
            if "=" not in entry:
                raise UsageError(
                    f"{argument('label_map')} takes OLD=NEW, once for each label; got {entry!r}."
                )
        self._map = list(label_map)
        self.unused = list(label_map)

    def __call__(self, chunk: Chunk, column: int) -> Array:
        """Each row's label, which is `UNLABELLED` for an empty cell or `?`."""
        cells = chunk.texts(column)
        labels = {cell: self._mapped(cell) for cell in dict.fromkeys(cells)}
        return np.array([labels[cell] for cell in cells], dtype=object)

    def _mapped(self, label: str) -> str:
        for entry in self._map:
            if entry.startswith(f"{label}=") and (new := entry[len(label) + 1 :].strip()):
                self.unused = [other for other in self.unused if other != entry]
                return new
        if label.startswith(("'=", "'+", "'-", "'@")):  # as a table of predictions spells it
            return label[1:]
        return UNLABELLED if label == "?" else label


def check_classes(counts: Counter[str], name: str, target: str, n_to_label: int = 0) -> None:
    advice = f"Check {argument('target')}."
    if not counts:
        raise DataError(f"{name} has no rows with a label in {target!r} to learn from.")
    if len(counts) == 1:
        raise DataError(
            f"{name}: the target {target!r} has only one class, {min(counts)!r}. A classifier "
            f"needs two or more. {advice} If a blank is the other answer, make a class of it "
            f"with {argument('label_map', '=no')}."
        )
    n_rows = counts.total()
    if len(counts) > MOST_CLASSES or (n_rows > _FEW_ROWS and 2 * len(counts) > n_rows + n_to_label):
        raise DataError(
            f"{name}: the target {target!r} has {len(counts):,} distinct values in {n_rows:,} "
            f"rows. Mostly unique values are ids or measurements, not classes. {advice}"
        )


def warn_of_near_duplicates(classes: Collection[str], name: str) -> None:
    if pairs := near_duplicates(classes):
        listed = "; ".join(f"{first!r} and {second!r}" for first, second in pairs[:10])
        warn(
            f"{name}: {listed} are different classes. To join two, use "
            f"{argument('label_map', '='.join(pairs[0][::-1]))}."
        )
