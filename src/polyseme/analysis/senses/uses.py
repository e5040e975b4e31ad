"""The vectors of every use of some words, as studies of changing meanings need them."""

import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import tee
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyseme.analysis.corpus import Corpus, open_corpus
from polyseme.analysis.senses.search import Match, MatchedSentence, WordSearch
from polyseme.arrays import Floats
from polyseme.data.options import ReadOptions, TextFormat
from polyseme.data.outputs.embedded import storable
from polyseme.data.outputs.npz import add_array
from polyseme.data.spool import VectorSpool
from polyseme.embedder import as_embedder
from polyseme.embedder.embedder import Embedder
from polyseme.embedder.layers import Layers
from polyseme.errors import UsageError
from polyseme.errors.warnings import warn
from polyseme.files import OutputKind, StrPath, atomic_output, guard_outputs
from polyseme.progress import OnProgress, ignore_progress
from polyseme.report.table import TableResult
from polyseme.wording import counted

_PLACES = ("lines", "positions", "offsets", "ids", "files")


def _has_uses(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith("/positions.npy") for name in archive.namelist())


USES = OutputKind("a file of words' uses", (".npz",), _has_uses)


@dataclass(frozen=True)
class WordUses:
    """One word's uses, in the corpus's order."""

    vectors: Floats  # shaped as `embed`'s, with uses in place of tokens
    lines: NDArray[np.int64]  # from 1
    positions: NDArray[np.int64]  # among the tokens of the line or cell, from 0
    offsets: NDArray[np.int64]  # (n_uses, 2) into the line or cell; -1 where tokens were given
    ids: NDArray[np.str_]  # of the rows; empty strings where there are none
    files: NDArray[np.str_]  # empty strings unless the corpus has several


class Uses(TableResult, Mapping[str, WordUses]):
    """What `collect_uses` found. The vectors wait in a temporary file until they are asked for."""

    def __init__(self, words: Iterable[str], shape: tuple[int, ...]) -> None:
        self._spool = VectorSpool(shape)  # a row for each use
        self._places: dict[str, list[tuple[Any, ...]]] = {word: [] for word in words}

    def __getitem__(self, word: str) -> WordUses:
        places = self._places[word]
        *columns, ids, files = zip(*places, strict=True) if places else [()] * 7
        rows, lines, positions, starts, ends = (np.array(part, dtype=np.int64) for part in columns)
        vectors = np.ascontiguousarray(np.moveaxis(self._spool[rows], 0, -2))
        offsets = np.stack([starts, ends], axis=1)
        return WordUses(
            vectors, lines, positions, offsets, np.array(ids, str), np.array(files, str)
        )

    def __contains__(self, word: object) -> bool:
        return word in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    @property
    def counts(self) -> dict[str, int]:
        """The number of uses of each word."""
        return {word: len(places) for word, places in self._places.items()}

    def save(self, path: StrPath, *, overwrite: bool = False, comment: bytes = b"") -> None:
        """Write the vectors under each word, and their places under `WORD/lines` and so on.

        Args:
            path: a name that ends in .npz.
            overwrite: replace the file even if it holds something other than uses.
            comment: stored as the zip archive's comment.
        """
        guard_outputs((path, USES), overwrite=overwrite)
        with atomic_output(path) as draft, zipfile.ZipFile(draft, "w") as archive:
            archive.comment = comment
            for word in self:
                uses, name = self[word], storable(word)
                add_array(archive, name, uses.vectors)
                for field in _PLACES if any(uses.files) else _PLACES[:-1]:
                    add_array(archive, f"{name}/{field}", getattr(uses, field))

    def _add(self, found: MatchedSentence, match: Match, vector: NDArray[Any]) -> None:
        _, offsets, line, row_id, _ = found.sentence
        span = (offsets[match.start][0], offsets[match.stop - 1][1]) if offsets else (-1, -1)
        row, position = self._spool.append(vector[None]).start, found.n_before + match.start
        self._places[match.word].append((row, line, position, *span, row_id or "", found.file))

    def _caption(self) -> str:
        return f"{counted(len(self._spool), 'use')} of {counted(len(self), 'word')}."

    def _table(self) -> list[list[str]]:
        return [["Word", "Uses"], *([word, f"{count:,}"] for word, count in self.counts.items())]


def collect_uses(
    words: Iterable[str],
    corpus: Corpus,
    *,
    model: Embedder | StrPath | None = None,
    layers: Layers = "all",
    match_case: bool = False,
    split_sentences: bool = False,
    language: str = "en",
    column: str | int | None = None,
    paragraphs: bool | None = None,
    format: TextFormat | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    quoting: bool | None = None,
    sheet: str | None = None,
    skip_rows: int | None = None,
    progress: OnProgress = ignore_progress,
) -> Uses:
    """The vectors of all uses of each word or phrase. Only sentences that have one are embedded.

    Args:
        words: the words or phrases to look for.
        corpus: a file that `polyseme embed` reads, a folder or list of such files, a DataFrame,
            or sentences as for `Embedder.embed`.
        model: what `polyseme.load` takes or returns.
        layers: which layers to keep, as for `Embedder.embed`.
        match_case: tell "Bank" from "bank".
        split_sentences: split each line, cell or paragraph into sentences.
        language: the code of the corpus's language, for splitting sentences.
        column: a table's column of text: a name, or an index from 0.
        paragraphs: join the lines of a text file up to each blank line.
        format: the files' format. It and the next four are detected by default.
        encoding: the files' encoding.
        delimiter: what separates a table's cells.
        header: whether a table has a header.
        quoting: whether quotation marks enclose a table's cells.
        sheet: a workbook's sheet. By default the first.
        skip_rows: the number of rows to skip at the top of each file, not counting its header.
        progress: called as the work goes on.

    Returns:
        A mapping from each word to its uses, which have `vectors`, `lines`, `positions`, `offsets`,
        `ids` and `files`.
    """
    reading = ReadOptions.of(locals())
    words = list(dict.fromkeys([words] if isinstance(words, str) else words))
    if not words:
        raise UsageError("There are no words to look for.")
    if clashes := {f"{word}/{field}" for word in words for field in _PLACES}.intersection(words):
        raise UsageError(f"{min(clashes)!r} can't be listed, as it names another word's array.")
    elmo, split_language = as_embedder(model), language if split_sentences else None
    search = WordSearch(words, elmo, match_case=match_case, split_language=split_language)
    *n_layers, _, dim = elmo.embed([[]], layers=layers)[0].shape
    uses = Uses(words, (*n_layers, dim))
    with open_corpus(corpus, reading) as passages:
        sentences, ahead = tee(search.over(passages, progress))
        stream = elmo.stream((found.sentence.tokens for found in ahead), layers=layers)
        for found, vectors in zip(sentences, stream, strict=True):
            for match in found.matches:
                uses._add(found, match, vectors[..., match.start : match.stop, :].mean(axis=-2))
    if missing := search.describe_missing():
        warn(missing)
    return uses
