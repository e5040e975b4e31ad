"""One shard of an output: a stored file with a tensor for each sentence, named by its number."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from polyseme.data.outputs.embedded import EmbeddedSentence, TokenizedSentence
from polyseme.errors import DataError, ModelError, NewerFormatError
from polyseme.errors.arguments import argument
from polyseme.files import StoredFile, write_stored

FORMAT_VERSION = 1

_KIND = "shard of vectors"
_SENTENCES = "sentences"  # JSON, as a tensor of bytes, since a header's size is limited


class Shard(NamedTuple):
    name: str  # of its file
    n_sentences: int
    n_tokens: int


def write_shard(path: Path, embedded: Iterable[EmbeddedSentence]) -> None:
    rows = list(embedded)
    sentences = [row.sentence for row in rows]
    tensors = {str(number): row.vectors for number, row in enumerate(rows)}
    text = np.frombuffer(json.dumps(sentences, separators=(",", ":")).encode(), np.uint8)
    counts = {"n_sentences": len(rows), "n_tokens": sum(len(found.tokens) for found in sentences)}
    write_stored(
        path,
        {**tensors, _SENTENCES: text},
        kind=_KIND,
        format_version=FORMAT_VERSION,
        header=counts,
    )


def find_shard(path: Path) -> Shard | None:
    """None if it is missing or isn't whole."""
    try:
        with _opened(path) as file:
            return Shard(path.name, **file.header)
    except DataError:
        return None


def read_shard(path: Path) -> Iterator[EmbeddedSentence]:
    with _opened(path) as file:
        sentences = json.loads(file.read(_SENTENCES).tobytes())
        for number, (tokens, offsets, *rest) in enumerate(sentences):
            spans = None if offsets is None else [(start, end) for start, end in offsets]
            yield EmbeddedSentence(TokenizedSentence(tokens, spans, *rest), file.read(str(number)))


@contextmanager
def _opened(path: Path) -> Iterator[StoredFile]:
    try:
        with StoredFile(path, kind=_KIND, newest_version=FORMAT_VERSION) as file:
            yield file
    except NewerFormatError as error:
        raise DataError(str(error)) from error
    except (ModelError, ValueError, TypeError, RecursionError) as error:
        raise DataError(
            f"The shard {path} is missing or damaged. To make it again, repeat the run with "
            f"{argument('resume', True)}."
        ) from error
