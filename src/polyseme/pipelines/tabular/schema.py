"""Which columns a classifier reads, and finding them in another table."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from polyseme.classify.stored import stored_as
from polyseme.data.columns import fold
from polyseme.data.tables import Hints, Table
from polyseme.data.tables.chunks import Chunk, Values
from polyseme.errors import DataError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn
from polyseme.pipelines.tabular.options import option_name
from polyseme.pipelines.tabular.words import Vocabulary
from polyseme.wording import first_few

Category = str | float

PREDICTION, PROBABILITY = "prediction", "probability_"  # the columns that `predict` adds
UNTICKED = ""  # the category of a blank in a column of tick boxes


@stored_as("Column")
@dataclass(frozen=True)
class Column:
    name: str
    kind: Literal["number", "category", "text"]
    categories: list[Category] = field(default_factory=list)  # some of which may be buckets
    has_decimal_comma: bool = False
    has_percent_signs: bool | None = None  # None in a classifier of version 1
    n_buckets: int = 0  # for the categories that are stored as hashes
    keeps_na: bool = False  # `NA`, `null` and the like are categories
    is_ordinal: bool = False  # a new number counts as the nearest of the categories
    fill: float | None = None  # if set, a discriminant takes missing cells, and this for a number


class ColumnIndices(NamedTuple):
    """Where a classifier's columns are in one table."""

    columns: dict[str, int]
    target: int | None
    id: int | None


def read_values(chunk: Chunk, at: int, *, keeps_na: bool) -> Values:
    return chunk.values(at, missing=("", "?")) if keeps_na else chunk.values(at)


def display_name(name: str) -> str:
    return f"column {name}" if name.isdigit() else name


def column_names(table: Table) -> list[str]:
    """A distinct name for every column: a nameless one goes by its number."""
    seen: Counter[str] = Counter()
    names = []
    for at, name in enumerate(table.columns or [""] * table.width):
        name = name or str(at)
        names.append(f"{name}.{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return names


@stored_as("Schema")
@dataclass(frozen=True, kw_only=True)
class Schema:
    names: list[str]  # of all the training table's columns
    has_header: bool
    target: str
    columns: list[Column]  # the features
    id: str | None  # what joins a row to its vector; None for the row's number
    label_map: list[str]
    vocabulary: Vocabulary = field(default_factory=Vocabulary)

    @property
    def tabular(self) -> list[Column]:
        return [column for column in self.columns if column.kind != "text"]

    @property
    def texts(self) -> list[Column]:
        return [column for column in self.columns if column.kind == "text"]

    def own_indices(self) -> ColumnIndices:
        """Those in the training table."""
        at = {name: index for index, name in enumerate(self.names)}
        return ColumnIndices(at, at[self.target], at.get(self.id or ""))

    def with_commas(self, indices: ColumnIndices) -> list[int]:
        """Where the columns are that had decimal commas in training."""
        return [indices.columns[found.name] for found in self.columns if found.has_decimal_comma]

    def hints(self, *named: str | None) -> Hints:
        usual = [name for name in self.names if self.has_header and not name.isdigit()]
        return Hints(
            [name for name in named if name], usual, is_likely=False, keeps_empty_rows=True
        )

    def locate(
        self,
        table: Table,
        *,
        needs_target: bool = False,
        target: str | None = None,
        id_column: str | None = None,
    ) -> ColumnIndices:
        """`target` and `id_column` name this table's, where they aren't called as in training."""
        features = [column.name for column in self.columns]
        wanted = features + [self.target] * (needs_target and target is None)
        wanted += [self.id] if self.id is not None and id_column is None else []
        found = (self._by_name(table, wanted) or self._by_position(table, wanted)) if wanted else {}
        target_at = table.require(target, argument("target")) if target else found.get(self.target)
        id_at = (
            table.require(id_column, option_name("id_column"))
            if id_column
            else found.get(self.id or "")
        )
        return ColumnIndices({name: found[name] for name in features}, target_at, id_at)

    def _by_name(self, table: Table, wanted: list[str]) -> dict[str, int] | None:
        if not table.columns:
            return None
        exact = {name: at for at, name in enumerate(column_names(table))}
        loose = {fold(name): at for name, at in exact.items()}
        found = {name: exact.get(name, loose.get(fold(name), -1)) for name in wanted}
        lacking = [name for name, at in found.items() if at < 0]
        is_numbered = table.columns == [str(at) for at in range(table.width)]
        if lacking and self.has_header and not is_numbered:
            fix = f" {argument('target')} names another." if self.target in lacking else ""
            raise DataError(
                f"{table.name} has no column {first_few(lacking, 10)}, which the "
                f"classifier needs. Its columns are {table.listed()}.{fix}"
            )
        for name in set(wanted).intersection(table.columns):
            if table.columns.count(name) > 1 and f"{name}.1" not in self.names:
                raise DataError(f"{table.name} has several columns called {name!r}. Keep one.")
        return None if lacking else found

    def _by_position(self, table: Table, wanted: list[str]) -> dict[str, int]:
        for names in (
            self.names,
            [name for name in self.names if name != self.target],
            [name for name in self.names if name in wanted],
        ):
            if len(names) == table.width and set(wanted) <= set(names):
                if self.has_header and table.width > 1:
                    warn(
                        f"{table.name} has no header with the classifier's columns, so they are "
                        "taken to be in the order of training."
                    )
                return {name: at for at, name in enumerate(names)}
        raise DataError(
            f"{table.name} has {table.width} columns, and the training table had "
            f"{len(self.names)}. Give the same columns in the same order, or a header with "
            f"{first_few(wanted, 10)}."
        )
