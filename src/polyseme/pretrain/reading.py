"""From users' files to a corpus, and to held-out sentences."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from polyseme.data.options import ReadOptions
from polyseme.data.texts.sentences import read_words
from polyseme.data.texts.source import Source
from polyseme.errors import DataError
from polyseme.files import StrPath
from polyseme.pretrain.corpus import HELDOUT_TOKENS, Corpus, Words, write_corpus
from polyseme.pretrain.settings import Settings
from polyseme.progress import OnProgress, Progress, estimated_total
from polyseme.text import Tokenizer

_PASSAGES_PER_REPORT = 2000


class TrainingText(NamedTuple):
    corpus: Corpus
    heldout: list[Words]  # of the held-out file, if there is one
    tokenizer: str  # the one that the model will have


def read_text(
    paths: Sequence[StrPath],
    settings: Settings,
    cache: Path,
    *,
    usual_tokenizer: str,
    holds_out: bool,
    progress: OnProgress,
) -> TrainingText:
    """The corpus is tokenised into `cache`, unless that is up to date."""
    options = ReadOptions.of(settings)
    with closing(Source(paths, options)) as source:
        is_fasta = source.format == "fasta"
        tokenizer = settings.get("tokenizer") or ("chars" if is_fasta else usual_tokenizer)
        splitter = "whitespace" if settings.get("pretokenized") and not is_fasta else tokenizer
        splits = settings.get("split_sentences") and not is_fasta
        language = settings.get("language", "en") if splits else None

        heldout = []
        if path := settings.get("heldout"):
            with closing(Source(path, options)) as other:
                heldout = _first_sentences(read_words(other, Tokenizer(splitter), language), path)
        files = list(map(_fingerprint, source.paths))
        origin = repr((files, options, splitter, language, holds_out))
        with suppress(DataError):
            if all(files) and (cached := Corpus(cache)).origin == origin:
                return TrainingText(cached, heldout, tokenizer)
        passages = _reported(read_words(source, Tokenizer(splitter), language), source, progress)
        write_corpus(cache, passages, origin=origin, holds_out=holds_out)
    return TrainingText(Corpus(cache), heldout, tokenizer)


def _first_sentences(passages: Iterator[list[Words]], path: StrPath) -> list[Words]:
    """Enough for a steady figure, and few enough to be quick."""
    sentences, room = [], HELDOUT_TOKENS
    for words in chain.from_iterable(passages):
        sentences.append(words[:room])
        if (room := room - len(words)) <= 0:
            break
    if not sentences:
        raise DataError(f"The held-out file {path} is empty: it has no tokens.")
    return sentences


def _reported(
    passages: Iterator[list[Words]], source: Source, progress: OnProgress
) -> Iterator[list[Words]]:
    n_tokens = 0
    for number, sentences in enumerate(passages):
        n_tokens += sum(map(len, sentences))
        if number % _PASSAGES_PER_REPORT == 0:
            total = estimated_total(n_tokens, source.fraction_read() or 0)
            progress(Progress("Reading", n_tokens, total, "tokens"))
        yield sentences
    if not n_tokens:
        raise DataError(f"The corpus is empty: there are no tokens in {source.name}.")


def _fingerprint(path: StrPath) -> tuple[object, ...] | None:
    """None for a pipe. A missing file is reported now, and not after those before it are read."""
    if path == "-":
        return None
    try:
        found = os.stat(path)
    except OSError as error:
        raise DataError(f"Can't read {path}: {error.strerror}.") from error
    is_file = stat.S_ISREG(found.st_mode)
    return (os.path.abspath(path), found.st_size, found.st_mtime_ns) if is_file else None
