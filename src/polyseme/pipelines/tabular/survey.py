"""The first pass over a table: what each column holds, and so how to read it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from polyseme.classify.arrays import Array
from polyseme.classify.mixed import MOST_CATEGORIES
from polyseme.data.passage import ID_COLUMN
from polyseme.data.table import Hints, Table
from polyseme.data.table.chunks import Chunk
from polyseme.errors import DataError, UsageError, warn
from polyseme.pipelines.tabular.labels import (
    MOST_CLASSES,
    LabelReader,
    check_classes,
    find_twins,
    plain,
    warn_of_twins,
)
from polyseme.pipelines.tabular.schema import column_names
from polyseme.pipelines.tabular.words import count_words
from polyseme.report.plain import counted

Role = Literal["target", "number", "category", "text", "left out"]

_MOST_VALUES = 20_000  # that a column of text is followed for
_MOST_PHRASES = 30  # that are taken for categories, however often they recur
_CODE = re.compile(r"[0-9]+(\.[0-9]*[1-9][0-9]*)?")
_NUMBER_NAME = re.compile(r"(?i)^([0-9]+|#|n)$|(^|[\W_])(no|nr|num|number|row|serial)\.?$")
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^(index|key|row.?names?|unnamed: 0)$)|[a-z]I[dD]$"
)


@dataclass(frozen=True, kw_only=True)
class Roles:
    """What the user said of the columns, each by name or by number. Each field is a flag."""

    target: str
    text: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    drop: Sequence[str] = ()
    id: str | None = None
    label_map: Sequence[str] = ()

    def flagged(self) -> list[tuple[str, str]]:
        flags = ("text", "categorical", "numeric", "drop")
        return [
            ("target", self.target),
            *((flag, column) for flag in flags for column in getattr(self, flag)),
            *([("id", self.id)] if self.id else []),
        ]

    def hints(self) -> Hints:
        return Hints([column for _, column in self.flagged()])


class Reading(NamedTuple):
    """How one column is read."""

    name: str
    role: Role
    note: str
    categories: Sequence[str | float] = ()
    could_be_number: bool = False  # a category only because it has few values
    n_missing: int = 0


class Survey(NamedTuple):
    readings: list[Reading]
    has_header: bool
    classes: Counter[str]
    id: str | None
    with_commas: list[str]  # the columns that have decimal commas

    def names(self, *roles: Role) -> list[str]:
        return [reading.name for reading in self.readings if reading.role in roles]


def survey(table: Table, chunks: Iterable[Chunk], roles: Roles, *, has_vectors: bool) -> Survey:
    if not table.width:
        raise DataError(f"{table.name} is empty.")
    names, flags = column_names(table), _find_flagged(table, roles)
    if has_vectors and roles.id is None and (at := table.find_name(ID_COLUMN)) is not None:
        flags.setdefault(at, "id")
    target = next(at for at, flag in flags.items() if flag == "target")
    profiles = {
        at: _Profile(name, flags.get(at))
        for at, name in enumerate(names)
        if flags.get(at) in (None, "categorical", "numeric")
    }
    read_labels = LabelReader(roles.label_map)
    classes: Counter[str] = Counter()
    for chunk in chunks:
        classes.update(read_labels(chunk, target))
        if len(classes) > MOST_CLASSES:
            break
        for at, profile in profiles.items():
            profile.add(chunk, at)
    check_classes(classes, table.name, names[target])
    if read_labels.unused:
        raise UsageError(f"--label-map {read_labels.unused[0]!r} matches no label in {table.name}.")
    warn_of_twins(classes, table.name)

    said: dict[str, tuple[Role, str]] = {
        "target": ("target", f"{len(classes):,} classes"),
        "text": ("text", ""),
        "drop": ("left out", "by --drop"),
        "id": ("left out", "the id"),
    }
    readings = [
        profiles[at].reading(has_vectors) if at in profiles else Reading(name, *said[flags[at]])
        for at, name in enumerate(names)
    ]
    id_name = next((names[at] for at, flag in flags.items() if flag == "id"), None)
    with_commas = [names[at] for at, profile in profiles.items() if profile.mark == ","]
    return Survey(readings, bool(table.columns), classes, id_name, with_commas)


def _find_flagged(table: Table, roles: Roles) -> dict[int, str]:
    flags: dict[int, str] = {}
    for flag, given in roles.flagged():
        is_list = flag not in ("target", "id") and table.find(given) is None
        for column in given.split(",") if is_list else [given]:
            other = flags.setdefault(table.require(column.strip(), f"--{flag}"), flag)
            if other != flag:
                raise UsageError(f"The column {column!r} can't be both --{other} and --{flag}.")
    return flags


class _Profile:
    """What has been seen of one column, in bounded memory."""

    def __init__(self, name: str, flag: str | None) -> None:
        self._name, self._flag = name, flag
        self._n_rows = self._n_numbers = self._n_texts = 0
        self._values: dict[str | float, None] = {}
        self._is_complete = True
        self._n_followed = 0  # the filled cells that `_values` is of
        self._stray = ""  # where the first text is
        self._is_serial = self._is_prose = self._is_unique = False
        self._spellings: dict[str, str | float] = {}  # some cells as typed, and their categories
        self.mark: str | None = None

    def add(self, chunk: Chunk, at: int) -> None:
        values, self.mark = chunk.values(at), chunk.marks[at]
        numbers = values.numbers[~np.isnan(values.numbers)]
        cells = np.empty(0, dtype=object) if values.texts is None else values.texts
        texts = cells[rows := np.flatnonzero(pd.notna(cells))].tolist()
        if texts and not self._n_texts:
            self._stray = f"{chunk.where(rows[0])}: column {self._name!r} has {texts[0]!r:.60}"
            self._is_prose = fmean(map(count_words, texts[:1000])) >= 3
        self._n_rows += len(chunk)
        self._n_texts += len(texts)
        if self._is_complete:
            distinct = np.unique(numbers)
            if not self._n_numbers and len(distinct) > MOST_CATEGORIES:
                is_whole = bool((distinct % 1 == 0).all())
                self._is_unique = is_whole and len(distinct) > 0.5 * len(numbers)
                is_dense = float(np.ptp(distinct)) < 1.25 * len(distinct)
                is_dense |= bool(_NUMBER_NAME.search(self._name)) and _counts_up(numbers)
                self._is_serial = is_whole and len(distinct) == len(numbers) and is_dense
            self._n_followed += len(numbers) + len(texts)
            is_open = self._flag == "categorical" or self._n_texts
            if is_open or len(distinct) <= MOST_CATEGORIES:
                self._follow(chunk.texts(at), chunk.categories(at, values))
            else:
                self._values.update(dict.fromkeys(distinct[: MOST_CATEGORIES + 1].tolist()))
            most = _MOST_VALUES if self._n_texts else MOST_CATEGORIES
            self._is_complete = self._flag == "categorical" or len(self._values) <= most
        self._n_numbers += len(numbers)

    def _follow(self, cells: list[str], categories: Array) -> None:
        found = dict(zip(cells, categories.tolist(), strict=True))
        found = {cell: value for cell, value in found.items() if not pd.isna(value)}
        self._values.update(dict.fromkeys(found.values()))
        if len(self._spellings) < _MOST_VALUES:
            self._spellings.update(found)

    def _warn_of_spellings(self) -> None:
        texts = (value for value in self._values if isinstance(value, str))
        codes = (cell for cell in self._spellings if _CODE.fullmatch(cell))
        for twins, fate in (
            (find_twins(texts, plain), "are different categories"),
            (find_twins(codes, self._spellings.get), "are one category, as they are one number"),
        ):
            if twins:
                warn(f"In column {self._name!r}, {twins[0]!r} and {twins[1]!r} {fate}.")

    def reading(self, has_vectors: bool) -> Reading:
        n_filled, n_values = self._n_numbers + self._n_texts, len(self._values)
        n_missing = self._n_rows - n_filled
        missing = f"{n_missing:,} missing" if n_missing else ""
        as_id = Reading(self._name, "left out", "looks like an id")
        is_few = n_values <= MOST_CATEGORIES
        is_named_id = bool(_ID_NAME.search(self._name)) and self._flag is None
        if not n_filled:
            return Reading(self._name, "left out", "empty")
        if is_named_id and (self._is_unique or n_values > max(0.9 * self._n_followed, 2)):
            return as_id
        n_words = sum(isinstance(value, str) for value in self._values)
        is_mostly_numbers = (self._n_numbers > self._n_texts and not is_few) or (
            n_values - n_words > max(MOST_CATEGORIES, n_words)
        )
        if self._flag == "numeric" or (self._flag is None and is_mostly_numbers):
            if self._n_texts:
                raise DataError(
                    f"{self._stray} among its numbers. Correct it (an empty cell, ? or NA is a "
                    "missing value), or use --categorical or --drop."
                )
            if self._is_serial and self._flag is None:
                return as_id._replace(note="looks like an id (--numeric keeps it)")
            return Reading(self._name, "number", missing, n_missing=n_missing)
        share = n_values / self._n_followed
        is_prose = self._is_prose and self._flag is None
        if is_prose and (n_values > _MOST_PHRASES or share > (0.9 if is_few else 0.2)):
            if has_vectors:
                return Reading(self._name, "left out", "text (--text adds its words)")
            return Reading(self._name, "text", "")
        if self._flag is None and not is_few and (share > 0.9 or not self._is_complete):
            return as_id._replace(note="looks like an id (--categorical or --text keeps it)")
        self._warn_of_spellings()
        note = counted(n_values, "value") + (missing and f", {missing}")
        return Reading(
            self._name,
            "category",
            note + " (--text reads their words)" * is_prose,
            sorted(self._values, key=lambda value: (isinstance(value, str), value)),
            could_be_number=not self._n_texts and self._flag is None,
            n_missing=n_missing,
        )


def _counts_up(numbers: np.ndarray) -> bool:
    """As a serial number does after rows were taken out: rising all the way, in small steps."""
    steps = np.diff(numbers)
    return len(numbers) >= 30 and bool((steps > 0).all() and np.median(steps) <= 10)
