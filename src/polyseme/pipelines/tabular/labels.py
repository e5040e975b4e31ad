"""The target column. Labels are text, and stay as they were typed."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

from polyseme.data.table.chunks import Chunk
from polyseme.data.table.numbers import readings
from polyseme.errors import DataError, UsageError, warn

MOST_CLASSES = 10_000
_FEW_ROWS = 10  # in which even distinct labels may be classes


class LabelReader:
    """`label_map` has entries `OLD=NEW`. Either side may have `=` in it, as `<=50K` has."""

    def __init__(self, label_map: Sequence[str]) -> None:
        for entry in label_map:
            if "=" not in entry:
                raise UsageError(f"--label-map takes OLD=NEW, once for each label; got {entry!r}.")
        self._map = list(label_map)
        self.unused = list(label_map)

    def __call__(self, chunk: Chunk, column: int) -> list[str]:
        cells = chunk.texts(column)
        labels = {cell: self._mapped(cell) for cell in dict.fromkeys(cells)}
        for cell, label in labels.items():
            if label in ("", "?") and label == cell:
                raise DataError(
                    f"{chunk.where(cells.index(cell))}: the target is missing. Fill it in, remove "
                    f"the row, or make a class of it with --label-map '{cell}=unknown'."
                )
        return [labels[cell] for cell in cells]

    def _mapped(self, label: str) -> str:
        for entry in self._map:
            if entry.startswith(f"{label}=") and (new := entry[len(label) + 1 :].strip()):
                self.unused = [other for other in self.unused if other != entry]
                return new
        return label


def check_classes(counts: Counter[str], name: str, target: str) -> None:
    if not counts:
        raise DataError(f"{name} has no rows to learn from.")
    if len(counts) == 1:
        raise DataError(
            f"{name}: the target {target!r} has only one class, {min(counts)!r}. A classifier "
            "needs two or more. Check --target."
        )
    n_rows = counts.total()
    if len(counts) > MOST_CLASSES or (n_rows > _FEW_ROWS and 2 * len(counts) > n_rows):
        raise DataError(
            f"{name}: the target {target!r} has {len(counts):,} distinct values in {n_rows:,} "
            "rows. Mostly unique values are ids or measurements, not classes. Check --target."
        )


def find_twins(texts: Iterable[str], key: Callable[[str], object]) -> tuple[str, str] | None:
    """The first two texts with the same key."""
    seen: dict[object, str] = {}
    pairs = ((seen.setdefault(key(text), text), text) for text in texts)
    return next((pair for pair in pairs if pair[0] != pair[1]), None)


def plain(text: str) -> str:
    """Without what is likely to be a slip: case, the width of letters, a full stop or `.0`."""
    text = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
    return text.rstrip("0").rstrip(".") if "." in text and readings(text) else text


def warn_of_twins(classes: Collection[str], name: str) -> None:
    if twins := find_twins(classes, plain):
        warn(
            f"{name}: {twins[0]!r} and {twins[1]!r} are different classes. To join them, use "
            f"--label-map '{twins[1]}={twins[0]}'."
        )


def respell(label: str, classes: Collection[str]) -> str:
    """The one class that differs from an unknown label only in case, a full stop or `.0`."""
    alike = [name for name in classes if plain(name) == plain(label)]
    return alike[0] if label not in classes and len(alike) == 1 else label
