"""The options that say how to read a user's file. Every command shares them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, Self

from polyseme.errors import UsageError
from polyseme.errors.arguments import argument, check_number

TextFormat = Literal[
    "text", "csv", "tsv", "xlsx", "parquet", "jsonl", "fasttext", "conllu", "fasta"
]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Whatever is None or empty is detected. A column is a name, or an index from 0."""

    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None  # between cells, or between a FASTA header's fields
    header: bool | None = None
    quoting: bool | None = None
    sheet: str | None = None
    skip_rows: int | None = None  # at the top of the file, not counting the header
    decimal: str | None = None
    paragraphs: bool | None = None  # join lines of text up to each blank line
    text: tuple[str, ...] = ()  # the texts' columns
    target: str | None = None  # the labels' column
    id_column: str | None = None
    id_field: int | None = None  # of a FASTA header

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise UsageError(f"{argument('decimal')} must be . or , and not {self.decimal!r}.")
        if self.skip_rows is not None:
            check_number(argument("skip_rows"), self.skip_rows, least=0, below=10**9, whole=True)

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """From a public function's arguments, such as its `locals()`. `column` means `text`."""
        given: dict[str, Any] = {own.name: arguments.get(own.name) for own in fields(cls)}
        given["text"] = as_columns(arguments.get("column", given["text"]))
        for name in "target", "id_column":
            given[name] = as_column(given[name])
        return cls(**given)

    def given(self) -> dict[str, Any]:
        """The fields that are set."""
        return {name: value for name, value in vars(self).items() if value not in (None, ())}


def as_column(column: str | int | None) -> str | None:
    return None if column is None else str(column)


def as_columns(columns: str | int | Iterable[str | int] | None) -> tuple[str, ...]:
    if isinstance(columns, Iterable) and not isinstance(columns, str):
        return tuple(map(str, columns))
    return () if columns is None else (str(columns),)
