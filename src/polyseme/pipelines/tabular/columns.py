"""Deciding whether a column holds numbers, categories, text or ids."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from polyseme.arrays import Doubles
from polyseme.classify.arrays import Array
from polyseme.classify.mixed import MOST_CATEGORIES
from polyseme.data.tables.chunks import Chunk
from polyseme.errors import DataError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn
from polyseme.pipelines.tabular.options import FitOptions
from polyseme.pipelines.tabular.schema import Category, read_values
from polyseme.pipelines.tabular.words import TermCounter, count_words
from polyseme.text.labels import near_duplicates
from polyseme.wording import counted

Role = Literal["target", "number", "category", "text", "left out"]

_MOST_VALUES = 20_000  # that are counted in a column that isn't numeric
_MOST_PHRASES = 30  # that are taken for categories, however often they recur
_LEAST_REPEATS = 5  # of each number, on average, for naive Bayes to count the numbers apart
_CODE = re.compile(r"[0-9]+(\.[0-9]*[1-9][0-9]*)?")
_YEAR, _LETTERS = re.compile(r"\b(19|20)[0-9]{2}\b"), re.compile(r"\b[^\W\d]+")
_NUMBER_NAME = re.compile(r"(?i)^([0-9]+|#|n)$|(^|[\W_])(no|nr|num|number|row|serial)\.?$")
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^(index|key|row.?names?|unnamed: 0)$)|[a-z]I[dD]$"
)


@dataclass(frozen=True)
class ColumnProfile:
    index: int
    name: str
    role: Role
    note: str = ""
    is_named: bool = False  # the user said what it holds
    categories: dict[Category, int] = field(default_factory=dict)  # with their counts
    is_numeric: bool = False  # a category only because a few numbers recur
    is_tick_box: bool = False
    keeps_na: bool = False
    has_decimal_comma: bool = False
    has_percent_signs: bool = False
    n_missing: int = 0
    mean: float = 0.0
    terms: TermCounter | None = None


class ColumnProfiler:
    """What has been seen of one column, in bounded memory. `option` is the one that names it."""

    def __init__(
        self, index: int, name: str, option: str | None, options: FitOptions, *, has_vectors: bool
    ) -> None:
        self._index, self._name = index, name
        self._has_vectors, self._is_kept = has_vectors, option == "only"
        self._option = option = None if self._is_kept else option
        self._counts_all = option == "categorical" or options.method == "categorical-nb"
        wants_words = options.features != "elmo" and (option == "text" or not has_vectors)
        self._terms = TermCounter() if wants_words else None
        self._n_rows = self._n_numbers = self._n_texts = 0
        self._total = 0.0
        self._values: Counter[Category] = Counter()
        self._is_complete = True  # whether `_values` has all of them
        self._n_counted = 0  # the filled cells that `_values` is of
        self._first_text = ""  # where it is, for a message
        self._is_serial = self.is_prose = self._is_unique = False
        self._spellings: dict[str, Category] = {}  # some cells as typed, and their categories
        self._has_comma = self._has_percent = False

    def add(self, chunk: Chunk) -> None:
        if self._option != "text":
            self._add_values(chunk)
        if self._terms and (self._option == "text" or self.is_prose):
            self._terms.add(chunk.texts(self._index))

    def _add_values(self, chunk: Chunk) -> None:
        at = self._index
        values = read_values(chunk, at, keeps_na=self._option == "categorical")
        self._has_comma |= chunk.marks[at] == ","
        self._has_percent |= chunk.has_percentages(at)
        numbers = values.numbers[~np.isnan(values.numbers)]
        if values.texts is not None:
            texts = values.texts[rows := np.flatnonzero(pd.notna(values.texts))].tolist()
            if not self._n_texts:
                cell = f"column {self._name!r} has {texts[0]!r:.60}"
                self._first_text = f"{chunk.where(rows[0])}: {cell}"
                self.is_prose = not self._option and _is_prose(texts[:1000], is_kept=self._is_kept)
            self._n_texts += len(texts)
        if self._is_complete:
            distinct = np.unique(numbers)
            if not self._n_numbers and len(distinct) > MOST_CATEGORIES:
                self._look_for_ids(numbers, distinct)
            if self._counts_all or self._n_texts or len(distinct) <= MOST_CATEGORIES:
                self._count(chunk.texts(at), chunk.categories(at, values))
            else:
                self._values.update(distinct[: MOST_CATEGORIES + 1].tolist())
                self._n_counted += len(numbers)
            most = _MOST_VALUES if self._n_texts else MOST_CATEGORIES
            self._is_complete = self._counts_all or len(self._values) <= most
        self._n_rows += len(chunk)
        self._n_numbers += len(numbers)
        self._total += float(numbers.sum())

    def _look_for_ids(self, numbers: Doubles, distinct: Doubles) -> None:
        if distinct[0] % 1 or (distinct % 1).any():
            return
        self._is_unique = len(distinct) > 0.5 * len(numbers)
        is_dense = float(np.ptp(distinct)) < 1.25 * len(distinct)
        is_dense |= bool(_NUMBER_NAME.search(self._name)) and _counts_up(numbers)
        self._is_serial = len(distinct) == len(numbers) and is_dense

    def _count(self, cells: list[str], categories: Array) -> None:
        rows = np.flatnonzero(pd.notna(categories)).tolist()
        self._values.update(values := categories[rows].tolist())
        self._n_counted += len(rows)
        if len(self._spellings) < _MOST_VALUES:
            self._spellings.update(zip((cells[row] for row in rows), values, strict=True))

    def profile(self) -> ColumnProfile:
        option, n_values = self._option, len(self._values)
        if option == "text":
            return self._as("text")
        if not n_values:
            return self._as("left out", "empty")
        is_few, share = n_values <= MOST_CATEGORIES, n_values / self._n_counted
        is_unique = self._is_unique or (share > 0.9 and n_values > 2)
        may_be_id = option is None and not self._is_kept
        if may_be_id and is_unique and _ID_NAME.search(self._name):
            return self._as("left out", "looks like an id")
        n_words = sum(isinstance(value, str) for value in self._values)
        is_mostly_numbers = (self._n_numbers > self._n_texts and not is_few) or (
            n_values - n_words > max(MOST_CATEGORIES, n_words)
        )
        are_few_rows = not n_words and n_values > 2 and share * _LEAST_REPEATS > 1
        if option == "numeric" or (option is None and (is_mostly_numbers or are_few_rows)):
            return self._as_numbers()
        if self.is_prose and (n_values > _MOST_PHRASES or share > (0.9 if is_few else 0.2)):
            if self._has_vectors:
                return self._as("left out", f"text ({argument('text')} adds its words)")
            return self._as("text")
        if may_be_id and not is_few and (share > 0.9 or not self._is_complete):
            keepers = f"{argument('categorical')} or {argument('text')}"
            return self._as("left out", f"looks like an id or a date ({keepers} keeps it)")
        return self._as_categories()

    def _as_numbers(self) -> ColumnProfile:
        if self._n_texts:
            raise DataError(
                f"{self._first_text} among its numbers. Correct it (an empty cell, ? or NA is a "
                f"missing value), or use {argument('categorical')} or {argument('drop')}."
            )
        if self._is_serial and self._option is None and not self._is_kept:
            return self._as("left out", f"looks like an id ({argument('numeric')} keeps it)")
        n_missing = self._n_rows - self._n_numbers
        return self._as("number", f"{n_missing:,} missing" if n_missing else "", n_missing)

    def _as_categories(self) -> ColumnProfile:
        words = (value for value in self._values if isinstance(value, str))
        codes = (cell for cell in self._spellings if _CODE.fullmatch(cell))
        for pairs, effect in (
            (near_duplicates(words), "are different categories"),
            (near_duplicates(codes, self._spellings.get), "are one number, and so one category"),
        ):
            if pairs:
                warn(f"In column {self._name!r}, {pairs[0][0]!r} and {pairs[0][1]!r} {effect}.")
        n_missing = self._n_rows - self._n_counted
        if len(self._values) == 1 and n_missing:
            return self._as("category", "one value, or blank", is_tick_box=True)
        note = counted(len(self._values), "value") + f", {n_missing:,} missing" * bool(n_missing)
        note += f" ({argument('text')} reads their words)" * self.is_prose
        return self._as("category", note, n_missing)

    def _as(
        self, role: Role, note: str = "", n_missing: int = 0, *, is_tick_box: bool = False
    ) -> ColumnProfile:
        return ColumnProfile(
            self._index,
            self._name,
            role,
            note,
            is_named=self._option is not None or self._is_kept,
            categories=self._values,
            is_numeric=not (self._n_texts or is_tick_box or self._option == "categorical"),
            is_tick_box=is_tick_box,
            keeps_na=self._option == "categorical",
            has_decimal_comma=self._has_comma,
            has_percent_signs=self._has_percent,
            n_missing=n_missing,
            mean=self._total / max(self._n_numbers, 1),
            terms=self._terms,
        )


def _is_prose(texts: list[str], *, is_kept: bool) -> bool:
    """Three words or more on average, and not dates such as `Monday, 5 March 2024`.

    Shorter texts count if they vary and some are longer, as a survey's answers do and names don't.
    """
    if all(_YEAR.search(text) and len(_LETTERS.findall(text)) <= 4 for text in texts):
        return False
    lengths = np.array(list(map(count_words, texts)))
    is_varied = 2 * len(set(texts)) > len(texts) > MOST_CATEGORIES
    return bool(lengths.mean() >= 3 or (is_varied and (is_kept or (lengths >= 4).mean() >= 0.1)))


def _counts_up(numbers: Doubles) -> bool:
    """As a serial number does after rows were taken out: rising all the way, in small steps."""
    steps = np.diff(numbers)
    return len(numbers) >= 30 and bool((steps > 0).all() and np.median(steps) <= 10)
