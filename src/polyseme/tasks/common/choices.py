"""The types of the public functions' choices."""

from collections.abc import Sequence
from typing import Literal

TaskName = Literal["ner", "tag", "sentiment", "entailment", "qa", "srl", "coref"]
Format = Literal[
    "csv", "tsv", "xlsx", "parquet", "jsonl", "fasttext", "text", "conllu", "fasta",
    "conll", "brat", "webanno", "trees", "squad", "document",
]  # fmt: skip
Columns = str | int | Sequence[str | int] | None
