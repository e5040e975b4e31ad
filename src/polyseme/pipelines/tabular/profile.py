"""The first pass over a table: what each column holds, and so how to read it."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from polyseme.classify.arrays import Array, Indices
from polyseme.data.reservoir import Reservoir
from polyseme.data.tables import Table
from polyseme.data.tables.chunks import Chunk
from polyseme.data.tables.table import MISSING
from polyseme.data.texts.passage import ID_COLUMN
from polyseme.errors import DataError, UsageError
from polyseme.errors.arguments import argument
from polyseme.pipelines.tabular.columns import (
    ColumnProfile,
    ColumnProfiler,
    Role,
)
from polyseme.pipelines.tabular.labels import (
    MOST_CLASSES,
    UNLABELLED,
    LabelReader,
    check_classes,
    warn_of_near_duplicates,
)
from polyseme.pipelines.tabular.options import FitOptions, option_name
from polyseme.pipelines.tabular.schema import PREDICTION, PROBABILITY, column_names, read_values
from polyseme.pipelines.tabular.sheet import CONFIDENCE, EARLIER, earlier_columns

_SAMPLE_ROWS, _SAMPLE_CELLS = 10_000, 2_000_000
_OUTPUT_NAME = re.compile(rf"(?s)(?:input_)*(?:{PREDICTION}|input_{CONFIDENCE}|{PROBABILITY}(.+))")
_LEAST_PATTERNS = 20
_LEAST_UNLABELLED = 10  # rows, to show that a column is filled in only along with a label

LabelledChunk = tuple[Chunk, Array]


@dataclass(frozen=True, kw_only=True)
class TableProfile:
    name: str
    has_header: bool
    columns: list[ColumnProfile]
    classes: Counter[str]
    n_unlabelled: int
    id: str | None
    sample: list[LabelledChunk]

    @property
    def n_rows(self) -> int:
        return self.classes.total() + self.n_unlabelled

    def with_roles(self, *roles: Role) -> list[ColumnProfile]:
        return [column for column in self.columns if column.role in roles]

    def sampled_labels(self) -> Array:
        return np.concatenate([labels for _, labels in self.sample])

    def sampled_cells(self, column: ColumnProfile) -> Array:
        at = column.index
        parts = [
            chunk.categories(at, read_values(chunk, at, keeps_na=column.keeps_na))
            for chunk, _ in self.sample
        ]
        return np.concatenate(parts)

    def repeats_by_chance(self, indices: Sequence[int]) -> bool:
        """Whether these columns take so few values that different cases often have equal rows."""
        if len(indices) > 100 and not self.repeats_by_chance(indices[:100]):
            return False  # more columns can only add values
        columns = [
            [cell for chunk, _ in self.sample for cell in chunk.columns[at]] for at in indices
        ]
        log_n_possible = sum(math.log(len(set(cells))) for cells in columns)
        n_distinct = len(set(zip(*columns, strict=True)))
        return n_distinct < _LEAST_PATTERNS or log_n_possible < math.log(len(columns[0]) / 10)


def profile_table(
    table: Table, chunks: Iterable[Chunk], options: FitOptions, *, has_vectors: bool
) -> TableProfile:
    """Only the rows that have a label count."""
    if not table.width:
        raise DataError(f"{table.name} is empty.")
    names, named = column_names(table), _find_named(table, options)
    if has_vectors and not options.id_column and (at := table.find_name(ID_COLUMN)) is not None:
        named.setdefault(at, "id_column")
    target = next(at for at, option in named.items() if option == "target")
    earlier = earlier_columns(names)
    if target == earlier.get("nearest_example"):
        raise UsageError(f"{names[target]!r} holds no labels. Give {argument('target')} by name.")
    profilers = {
        at: ColumnProfiler(at, name, named.get(at), options, has_vectors=has_vectors)
        for at, name in enumerate(names)
        if named.get(at) not in ("target", "drop", "id_column")
        and (at in named or at in earlier.values() or not options.only)
    }
    read_labels, n_unlabelled = LabelReader(options.label_map), 0
    classes: Counter[str] = Counter()
    n_filled: Counter[int] = Counter()  # among the rows to label, by column
    sample = Reservoir(_SAMPLE_CELLS, _take)
    for chunk in chunks:
        labels = read_labels(chunk, target)
        if len(rows := np.flatnonzero(labels != UNLABELLED)) < len(chunk):
            n_unlabelled += len(chunk) - len(rows)
            for at in profilers if options.is_labelling else ():
                cells = compress(chunk.texts(at), labels == UNLABELLED)
                n_filled[at] += sum(cell not in MISSING for cell in cells)
            chunk, labels = _take((chunk, labels), rows)
        classes.update(labels.tolist())
        if len(classes) > MOST_CLASSES:
            break
        sample.add((chunk, labels), len(chunk), max(table.width, _SAMPLE_CELLS / _SAMPLE_ROWS))
        for profiler in profilers.values():
            profiler.add(chunk)
    n_to_label = n_unlabelled * options.is_labelling
    check_classes(classes, table.name, names[target], n_to_label)
    if read_labels.unused:
        entry = argument("label_map", read_labels.unused[0])
        raise UsageError(f"{entry} matches no label in {table.name}.")
    warn_of_near_duplicates(classes, table.name)

    def profile(at: int, name: str) -> ColumnProfile:
        if at == target:
            return ColumnProfile(at, name, "target", f"{len(classes):,} classes")
        if at not in profilers:
            notes = {"drop": f"by {argument('drop')}", "id_column": "the id"}
            note = notes.get(named.get(at, ""), f"by {argument('only')}")
            return ColumnProfile(at, name, "left out", note)
        is_users_review = at == earlier.get("review") and profilers[at].is_prose
        if at not in named and at in earlier.values() and not is_users_review:
            return ColumnProfile(at, name, "left out", EARLIER)
        if at not in named and _is_output(name, names, classes):
            return ColumnProfile(at, name, "left out", "an earlier prediction")
        if at not in named and options.only:
            return ColumnProfile(at, name, "left out", f"by {argument('only')}")
        found = profilers[at].profile()
        if at not in named and n_to_label >= _LEAST_UNLABELLED and n_filled[at] <= n_to_label / 100:
            return ColumnProfile(at, name, "left out", "blank in the rows to label")
        return replace(found, n_missing=found.n_missing + n_to_label - n_filled[at])

    return TableProfile(
        name=table.name,
        has_header=bool(table.columns),
        columns=[profile(at, name) for at, name in enumerate(names)],
        classes=classes,
        n_unlabelled=n_unlabelled,
        id=next((names[at] for at, option in named.items() if option == "id_column"), None),
        sample=sample.batches(),
    )


def _take(labelled: LabelledChunk, rows: Indices) -> LabelledChunk:
    chunk, labels = labelled
    return chunk.select(rows.tolist()), labels[rows]


def _is_output(name: str, names: Collection[str], classes: Collection[str]) -> bool:
    """Whether `predict` wrote this column. `probability_of_rain` alone is the user's."""
    found = _OUTPUT_NAME.fullmatch(name)
    return bool(found and (found[1] is None or found[1] in classes or PREDICTION in names))


def _find_named(table: Table, options: FitOptions) -> dict[int, str]:
    """The option that names each column, by the column's index."""
    named: dict[int, str] = {}
    for option, given in options.named_columns():
        is_list = option not in ("target", "id_column") and table.find(given) is None
        for column in given.split(",") if is_list else [given]:
            at = table.require(column.strip(), option_name(option))
            if named.get(at) == "only" and option in ("text", "categorical", "numeric"):
                del named[at]
            if (other := named.setdefault(at, option)) != option:
                raise UsageError(
                    f"The column {column!r} can't be both {option_name(other)} and "
                    f"{option_name(option)}."
                )
    return named
