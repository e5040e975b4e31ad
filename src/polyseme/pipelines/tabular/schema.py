"""Which columns a classifier reads, and finding them in another table."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from polyseme.classify.stored import storable
from polyseme.data.table import Hints, Table
from polyseme.data.table.table import fold
from polyseme.errors import DataError, first_few, warn

Kind = Literal["number", "category", "text"]


@storable
@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    categories: list[str | float] = field(default_factory=list)  # if each is to be a 0/1 column
    has_decimal_comma: bool = False


class Places(NamedTuple):
    """Where things are in one table."""

    columns: dict[str, int]
    target: int | None
    id: int | None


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


@storable
@dataclass(frozen=True, kw_only=True)
class Schema:
    names: list[str]  # of all the training table's columns
    has_header: bool
    target: str
    columns: list[Column]  # the features
    id: str | None  # what joins a row to its vector; None for the row's number
    label_map: list[str]

    @property
    def tabular(self) -> list[Column]:
        return [column for column in self.columns if column.kind != "text"]

    @property
    def texts(self) -> list[Column]:
        return [column for column in self.columns if column.kind == "text"]

    def with_commas(self, places: Places) -> list[int]:
        """Where the columns are that had decimal commas in training."""
        return [places.columns[found.name] for found in self.columns if found.has_decimal_comma]

    def hints(self, *named: str | None) -> Hints:
        usual = [name for name in self.names if self.has_header and not name.isdigit()]
        return Hints([name for name in named if name], usual, is_likely=False)

    def locate(
        self,
        table: Table,
        *,
        needs_target: bool = False,
        target: str | None = None,
        id_column: str | None = None,
    ) -> Places:
        """`target` and `id_column` name this table's, where they aren't called as in training."""
        features = [column.name for column in self.columns]
        wanted = features + [self.target] * (needs_target and target is None)
        wanted += [self.id] if self.id is not None and id_column is None else []
        found = (self._by_name(table, wanted) or self._by_position(table, wanted)) if wanted else {}
        target_at = table.require(target, "--target") if target else found.get(self.target)
        id_at = table.require(id_column, "--id") if id_column else found.get(self.id or "")
        return Places({name: found[name] for name in features}, target_at, id_at)

    def _by_name(self, table: Table, wanted: list[str]) -> dict[str, int] | None:
        if not table.columns:
            return None
        exact = {name: at for at, name in enumerate(column_names(table))}
        loose = {fold(name): at for name, at in exact.items()}
        found = {name: exact.get(name, loose.get(fold(name), -1)) for name in wanted}
        lacking = [name for name, at in found.items() if at < 0]
        is_numbered = table.columns == [str(at) for at in range(table.width)]
        if lacking and self.has_header and not is_numbered:
            fix = " --target names another." if self.target in lacking else ""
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
