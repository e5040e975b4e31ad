"""From users' files to a corpus, and to held-out sentences."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from polyseme.data.sentences import read_words
from polyseme.data.source import ReadOptions, Source
from polyseme.errors import DataError
from polyseme.files import StrPath
from polyseme.pretrain.corpus import HELDOUT_TOKENS, Corpus, Words, write_corpus
from polyseme.progress import OnProgress, Progress
from polyseme.text import Tokenizer

_SENTENCES_PER_REPORT = 2000


@dataclass(frozen=True, kw_only=True)
class Reader:
    tokenizer: str
    split_language: str | None  # split passages into sentences, by this language's rules
    options: ReadOptions

    def corpus(
        self,
        first: Source,
        paths: Sequence[StrPath],
        cache: Path,
        *,
        holds_out: bool,
        progress: OnProgress,
    ) -> Corpus:
        """`first` is the first path, already open. `cache` is used again if it is up to date."""
        fingerprints = list(map(_fingerprint, paths))
        origin = {"files": fingerprints, "reader": asdict(self), "holds_out": holds_out}
        with suppress(DataError):
            if all(fingerprints) and (cached := Corpus(cache)).origin == origin:
                return cached
        sentences = self._read_all(first, paths, progress)
        write_corpus(cache, sentences, origin=origin, holds_out=holds_out)
        return Corpus(cache)

    def heldout(self, path: StrPath) -> list[Words]:
        """The file's first sentences: enough for a steady figure, and few enough to be quick."""
        sentences, room = [], HELDOUT_TOKENS
        with closing(Source(path, self.options)) as source:
            for words in read_words(source, Tokenizer(self.tokenizer), self.split_language):
                sentences.append(words[:room])
                if (room := room - len(words)) <= 0:
                    break
        if not sentences:
            raise DataError(f"The held-out file {path} is empty: it has no tokens.")
        return sentences

    def _read_all(
        self, first: Source, paths: Sequence[StrPath], progress: OnProgress
    ) -> Iterator[Words]:
        tokenizer, n_tokens = Tokenizer(self.tokenizer), 0
        for index, path in enumerate(paths):
            with closing(Source(path, self.options) if index else first) as source:
                for number, words in enumerate(read_words(source, tokenizer, self.split_language)):
                    n_tokens += len(words)
                    if number % _SENTENCES_PER_REPORT == 0:
                        done = (index + (source.fraction_read() or 0)) / len(paths)
                        total = round(n_tokens / done) if done else None
                        progress(Progress("Reading", n_tokens, total, "tokens"))
                    yield words
        if not n_tokens:
            names = ", ".join(map(str, paths))
            raise DataError(f"The corpus is empty: there are no tokens in {names}.")


def _fingerprint(path: StrPath) -> list[object] | None:
    """None for a pipe. A missing file is reported now, and not after those before it are read."""
    if path == "-":
        return None
    try:
        found = os.stat(path)
    except OSError as error:
        raise DataError(f"Can't read {path}: {error.strerror}.") from error
    is_file = stat.S_ISREG(found.st_mode)
    return [os.path.abspath(path), found.st_size, found.st_mtime_ns] if is_file else None
