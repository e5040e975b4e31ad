"""What a Python caller may give as a corpus."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import count, repeat
from typing import TYPE_CHECKING, Any, TypeAlias

from polyseme.data.options import ReadOptions
from polyseme.data.tables.opening import is_frame
from polyseme.data.texts.passage import Passage
from polyseme.data.texts.source import Source
from polyseme.errors import UsageError
from polyseme.files import StrPath
from polyseme.progress import OnProgress, Progress, estimated_total
from polyseme.text.reading import Sentence, checked

if TYPE_CHECKING:
    from pandas import DataFrame

Corpus: TypeAlias = "StrPath | Sequence[StrPath] | DataFrame | Iterable[Sentence] | Source"
Passages = Source | Iterable[Passage]


@contextmanager
def open_corpus(
    corpus: Any, options: ReadOptions, *, finds_paragraphs: bool = False
) -> Iterator[Passages]:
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


def name_of(corpus: Passages) -> str:
    return corpus.name if isinstance(corpus, Source) else "the corpus"


def with_file_names(corpus: Passages) -> Iterator[tuple[Passage, str]]:
    """Each passage with its file's name, which is empty unless the corpus has several."""
    if isinstance(corpus, Source) and len(corpus.paths) > 1:
        return ((passage, corpus.current_name) for passage in corpus)
    return zip(corpus, repeat(""))


def report_rows(progress: OnProgress, task: str, n_rows: int, corpus: Passages) -> None:
    fraction = corpus.fraction_read() if isinstance(corpus, Source) else None
    progress(Progress(task, n_rows, estimated_total(n_rows, fraction), "rows"))


def _names_files(corpus: object) -> bool:
    """A list of paths, or of strings that all name existing files or folders."""
    if not isinstance(corpus, list | tuple) or not corpus:
        return False
    return any(isinstance(item, os.PathLike) for item in corpus) or all(
        isinstance(item, str) and item.strip("./") and os.path.exists(item) for item in corpus
    )
