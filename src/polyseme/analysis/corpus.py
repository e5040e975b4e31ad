"""What a Python caller may give as a corpus."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import count
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from polyseme.data.options import ReadOptions
from polyseme.data.tables.opening import is_frame
from polyseme.data.texts.passage import Passage
from polyseme.data.texts.source import Source
from polyseme.errors import UsageError
from polyseme.files import StrPath
from polyseme.text.reading import Sentence, checked

if TYPE_CHECKING:
    from pandas import DataFrame

Corpus: TypeAlias = "StrPath | Sequence[StrPath] | DataFrame | Iterable[Sentence] | Source"
TextFormat = Literal[
    "text", "csv", "tsv", "xlsx", "parquet", "jsonl", "fasttext", "conllu", "fasta"
]


@contextmanager
def open_corpus(
    corpus: Any, options: ReadOptions, *, finds_paragraphs: bool = False
) -> Iterator[Source | Iterable[Passage]]:
    """A string is a file's name. Sentences that are given count as lines."""
    if isinstance(corpus, Source):
        yield corpus
    elif isinstance(corpus, str | os.PathLike) or is_frame(corpus) or _names_files(corpus):
        with closing(Source(corpus, options, finds_paragraphs=finds_paragraphs)) as source:
            yield source
    elif options.given():
        raise UsageError("The corpus is a list of sentences, so leave out the options for files.")
    else:
        yield map(Passage, checked(corpus), count(1))


def _names_files(corpus: object) -> bool:
    """A list of paths, or of strings that all name existing files or folders."""
    if not isinstance(corpus, list | tuple) or not corpus:
        return False
    return any(isinstance(item, os.PathLike) for item in corpus) or all(
        isinstance(item, str) and item.strip("./") and os.path.exists(item) for item in corpus
    )
