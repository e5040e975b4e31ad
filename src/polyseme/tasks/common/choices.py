"""The types of the public functions' choices."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from polyseme.data.options import ReadOptions, as_column, as_columns

TaskName = Literal["ner", "tag", "sentiment", "entailment", "qa", "srl", "coref"]
TokenizerName = Literal["words", "whitespace", "chars", "zh"]
Format = Literal[
    "csv", "tsv", "xlsx", "parquet", "jsonl", "fasttext", "text", "conllu", "fasta",
    "conll", "brat", "webanno", "trees", "squad", "document",
]  # fmt: skip
Columns = str | int | Sequence[str | int] | None

_AS_GIVEN = ("format", "encoding", "delimiter", "header", "quoting", "sheet", "skip_rows")


def read_options(arguments: Mapping[str, Any]) -> ReadOptions:
    """From the `locals()` of a function that takes the arguments for reading a file."""
    return ReadOptions(
        text=as_columns(arguments["text"]),
        target=as_column(arguments["target"]),
        **{name: arguments[name] for name in _AS_GIVEN},
    )
