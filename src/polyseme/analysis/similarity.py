"""The texts of a corpus that are nearest to a query, by the cosine of their sentence vectors."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, tee
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from polyseme.analysis.corpus import (
    Corpus,
    Passages,
    name_of,
    open_corpus,
    report_rows,
    with_file_names,
)
from polyseme.analysis.stored_vectors import StoredVectors, TextsByRow, as_text
from polyseme.arrays import Floats
from polyseme.data.options import ReadOptions, TextFormat
from polyseme.data.texts.passage import Content
from polyseme.embedder import Embedder, as_embedder
from polyseme.errors import DataError, UsageError
from polyseme.errors.arguments import argument, check_number
from polyseme.files import StrPath
from polyseme.progress import OnProgress, Progress, ignore_progress
from polyseme.report.table import format_table
from polyseme.text.reading import Sentence, checked
from polyseme.wording import printable, shortened

if TYPE_CHECKING:
    from pandas import DataFrame

_BLOCK_ROWS = 2048
_BLOCK_SCORES = 1 << 22


class SimilarText(NamedTuple):
    query: str
    rank: int  # from 1
    score: float
    text: str
    id: str
    line: int
    file: str


@dataclass(frozen=True, repr=False)
class SimilarTexts:
    """What `similar` found. It prints as a list for each query."""

    _found: list[list[SimilarText]]

    @cached_property
    def matches(self) -> "DataFrame":
        """A row for each match, best first for each query.

        The columns are `query`, `rank`, `score`, `text`, `id` (the row's own, or else its number
        from 0), `line` (from 1) and `file` (empty unless the corpus has several).
        """
        import pandas as pd

        return pd.DataFrame(self.summary()["matches"], columns=SimilarText._fields)

    def summary(self) -> dict[str, Any]:
        """The matches, for JSON.

        Returns:
            What `polyseme similar --json` prints.
        """
        return {"matches": [match._asdict() for matches in self._found for match in matches]}

    def __repr__(self) -> str:
        parts = []
        for matches in self._found:
            rows = [
                [
                    f"{match.score:.3f}",
                    f"{match.file} {match.line}".lstrip(),
                    match.id,
                    shortened(match.text),
                ]
                for match in matches
            ]
            title = f"Nearest to: {printable(shortened(matches[0].query))}\n"
            table = format_table([["Score", "Line", "Id", "Text"], *rows], n_left=4)
            parts.append(title * (len(self._found) > 1) + table)
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        return self.matches.to_html(index=False)


def similar(
    queries: str | Iterable[Sentence],
    corpus: Corpus,
    *,
    top: int = 10,
    model: Embedder | StrPath | None = None,
    vectors: StrPath | None = None,
    column: str | int | None = None,
    id_column: str | int | None = None,
    paragraphs: bool | None = None,
    format: TextFormat | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    quoting: bool | None = None,
    sheet: str | None = None,
    skip_rows: int | None = None,
    progress: OnProgress = ignore_progress,
) -> SimilarTexts:
    """Find the texts that are most like a query. The corpus is read once, in bounded memory.

    Args:
        queries: one text, or several.
        corpus: a file that `polyseme embed` reads, a folder or list of such files, a DataFrame,
            or sentences as for `Embedder.embed`.
        top: how many texts to list for each query.
        model: what `polyseme.load` takes or returns. By default the model that made `vectors`,
            or else the default model.
        vectors: what `polyseme embed --pool` wrote for this corpus, so that it needn't be
            embedded again. An .npy file is quickest.
        column: a table's column of text: a name, or an index from 0.
        id_column: a table's column of ids. By default the one called `id`, if any.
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
        The nearest texts, with their cosines as scores. Its `matches` is a DataFrame.

    Examples:
        >>> similar("My card is lost.", "tickets.csv", column="Message", top=3).matches
    """
    reading = ReadOptions.of(locals())
    check_number(argument("top"), top, whole=True)
    asked = list(checked([queries] if isinstance(queries, str) else queries))
    if not asked:
        raise UsageError("There is no query. Give a text to look for.")
    n_rows = int(np.clip(_BLOCK_SCORES // len(asked), 64, _BLOCK_ROWS))
    stored = None if vectors is None else StoredVectors(vectors)
    elmo = stored.load_model(model) if stored else as_embedder(model)
    wanted = stored.encode(elmo, asked) if stored else elmo.encode(asked)
    if not (lengths := np.linalg.norm(wanted, axis=1, keepdims=True)).all():
        raise UsageError(f"Query {lengths.argmin() + 1} is empty. Give a text to look for.")

    nearest = _NearestRows(wanted / lengths, top)
    with open_corpus(corpus, reading) as passages:
        if stored is None:
            texts = _embed_and_search(passages, elmo, nearest, n_rows, progress)
        else:
            for block in stored.blocks(n_rows):
                nearest.add(block)
                progress(Progress("Searching", nearest.n_rows, None, "rows"))
            texts = stored.read_texts(passages, {-row for heap in nearest.heaps for _, row in heap})
            rows = {-row: texts[-row][0] for _, row in nearest.heaps[0]}
            stored.check_matches(elmo, rows, nearest.first_vectors, name_of(passages))
        if not texts:
            raise DataError(f"{name_of(passages)} has no texts to search.")
    pairs = zip(asked, nearest.heaps, strict=True)
    return SimilarTexts([_as_matches(query, heap, texts) for query, heap in pairs])


class _NearestRows:
    """For each query, a heap of scores and negated row numbers. Of equal rows, the first stays."""

    def __init__(self, queries: Floats, top: int) -> None:
        self._queries, self._top = queries, top
        self._floors = np.full((len(queries), 1), -2, np.float32)  # which a row must exceed
        self.heaps: list[list[tuple[float, int]]] = [[] for _ in queries]
        self.first_vectors: dict[int, Floats] = {}  # of the first query's rows
        self.n_rows = 0

    def add(self, vectors: Floats) -> set[int]:
        """Take the next rows, and return the numbers of those that may be among the best."""
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        if not np.isfinite(lengths).all():
            row = self.n_rows + np.isfinite(lengths).argmin()
            raise DataError(f"The vector of row {row} has NaN or infinity in it. Embed it again.")
        scores = (self._queries @ vectors.T / np.maximum(lengths, 1e-30)).round(6).clip(-1, 1)
        scores[:, lengths == 0] = -2  # empty texts
        entered = set()
        for query in np.flatnonzero((scores > self._floors).any(axis=1)):
            own, heap = scores[query], self.heaps[query]
            rows = np.flatnonzero(own > self._floors[query])
            for at in rows[np.argsort(-own[rows], kind="stable")[: self._top]].tolist():
                entered.add(row := self.n_rows + at)
                push = heapq.heappush if len(heap) < self._top else heapq.heappushpop
                push(heap, (float(own[at]), -row))
                if not query:
                    self.first_vectors[row] = vectors[at].copy()
            if len(heap) == self._top:
                self._floors[query] = heap[0][0]
        self.n_rows += len(vectors)
        return entered


def _embed_and_search(
    passages: Passages, elmo: Embedder, nearest: _NearestRows, n_rows: int, progress: OnProgress
) -> TextsByRow:
    rows, ahead = tee(with_file_names(passages))
    vectors = elmo.stream((passage.content for passage, _ in ahead), layers="sentence", pool="mean")
    texts: TextsByRow = {}
    while block := dict(enumerate(islice(rows, n_rows), start=nearest.n_rows)):
        entered = nearest.add(np.stack(list(islice(vectors, len(block)))))
        texts |= {row: block[row] for row in entered}
        report_rows(progress, "Embedding", nearest.n_rows, passages)
    return texts


def _as_matches(
    query: Content, heap: list[tuple[float, int]], texts: TextsByRow
) -> list[SimilarText]:
    matches = []
    for rank, (score, row) in enumerate(sorted(heap, reverse=True), start=1):
        (content, line, own_id), file = texts[-row]
        matches.append(
            SimilarText(
                query=as_text(query),
                rank=rank,
                score=round(score, 6),
                text=as_text(content),
                id=str(-row) if own_id is None else own_id,
                line=line,
                file=file,
            )
        )
    return matches
