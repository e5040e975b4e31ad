"""A corpus's stored vectors for a search, and the checks that they fit the model and the texts."""

import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from polyseme.analysis.corpus import Passages, name_of, with_file_names
from polyseme.arrays import Floats
from polyseme.checkpoint.catalogue import saved_entry
from polyseme.data.outputs.reading import read_blocks, read_record
from polyseme.data.outputs.record import TextHashes
from polyseme.data.tables.table import SAMPLE_ROWS
from polyseme.data.texts.passage import Content, Passage
from polyseme.data.texts.source import Source
from polyseme.embedder import Embedder, ModelSpec, RuntimeOptions, load_spec
from polyseme.errors import DataError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import collected_warnings, warn
from polyseme.files import StrPath, TextFile

TextsByRow = dict[int, tuple[Passage, str]]  # each with the name of its file

_MOST_HASHED = 100_000  # rows; hashing takes several times as long as the search
_N_RECHECKED = 10
_LEAST_COSINE = 0.98  # between a text's vectors in two precisions


class StoredVectors:
    def __init__(self, path: StrPath) -> None:
        self._path, self._record = Path(path), read_record(path)
        self._settings: dict[str, Any] = self._record.settings if self._record else {"pool": "mean"}
        self._dim = self._n_rows = 0
        if self._settings.get("pool") is None:
            raise DataError(
                f"{path} has a vector for each token, and one for each text is needed. Embed "
                f"again with {argument('pool', 'mean')}."
            )

    def complete(self, given: ModelSpec) -> ModelSpec:
        """With the recorded settings where the user gave none. A file can't name an address."""
        entry = saved_entry(str(self._settings.get("model")))
        return replace(
            given,
            model=given.model or (entry.name if entry else None),
            tokenizer=given.tokenizer or self._settings.get("tokenizer"),
            warm_up=given.warm_up or ("auto" if self._settings.get("warm_up") == "auto" else None),
        )

    def load_model(self, model: Embedder | StrPath | None) -> Embedder:
        if not isinstance(model, Embedder):
            model = load_spec(self.complete(ModelSpec(model=model)), RuntimeOptions())
        if self._record is None:
            warn(f"{self._path} doesn't say which model and texts it was made from.")
            return model
        spec, settings = model.spec, self._settings
        if spec.fingerprint != settings.get("fingerprint"):
            raise DataError(
                f"{self._path} was made by another biLM, {settings.get('model')} (hash "
                f"{settings.get('fingerprint')!s:.12}). Name it with {argument('model')}, or "
                "embed the corpus again."
            )
        for name, value in {"tokenizer": spec.tokenizer, "warm_up": spec.warm_up_id()}.items():
            if value != settings.get(name):
                raise DataError(
                    f"{self._path} was embedded with another {argument(name)} "
                    f"({settings.get(name)!s:.16}). Use the same, or embed the corpus again."
                )
        return model

    def encode(self, elmo: Embedder, texts: Sequence[Content]) -> Floats:
        """With the layers and the pooling of the stored vectors."""
        found = elmo.encode(texts, layers=self._settings.get("layers"), pool=self._settings["pool"])
        self._dim = found.shape[1]
        return found

    def blocks(self, n_rows: int) -> Iterator[Floats]:
        """Call `encode` first."""
        for vectors in read_blocks(self._path, n_rows):
            if vectors.shape[1] != self._dim:
                raise DataError(
                    f"{self._path} has vectors of {vectors.shape[1]:,} values, and the model "
                    f"gives {self._dim:,}. Embed the corpus again with {argument('pool', 'mean')}."
                )
            self._n_rows += len(vectors)
            yield vectors

    def read_texts(self, corpus: Passages, rows: Collection[int]) -> TextsByRow:
        """The texts of these rows, once all the blocks have been read."""
        is_large = self._n_rows > _MOST_HASHED
        passages = with_file_names(corpus)
        if is_large and isinstance(corpus, Source) and (first := next(passages, None)):
            if texts := _read_by_lines(corpus, first[0].line, self._n_rows, rows):
                return texts
            passages = chain([first], passages)
        texts, hashes, n_texts = {}, TextHashes(), 0
        for n_texts, found in enumerate(passages, start=1):
            if n_texts - 1 in rows:
                texts[n_texts - 1] = found
            if not is_large:
                hashes.add([as_text(found[0].content)])
        if n_texts != self._n_rows:
            raise DataError(
                f"{self._path} has {self._n_rows:,} vectors, and {name_of(corpus)} has "
                f"{n_texts:,} texts. Embed it as it is now, without splitting its sentences."
            )
        if self._record and not is_large and hashes.in_order != self._record.texts_in_order:
            raise self._other_texts(name_of(corpus))
        return texts

    def check_matches(
        self,
        elmo: Embedder,
        matches: Mapping[int, Passage],
        vectors: Mapping[int, Floats],
        name: str,
    ) -> None:
        """Embed some of the matches again, where the corpus was too large to hash."""
        if self._record and self._n_rows > _MOST_HASHED:
            rows = sorted(matches)[-_N_RECHECKED:]
            now = self.encode(elmo, [matches[row].content for row in rows])
            for new, old in zip(now, map(vectors.__getitem__, rows), strict=True):
                if new @ old <= _LEAST_COSINE * np.linalg.norm(new) * np.linalg.norm(old):
                    raise self._other_texts(name)

    def _other_texts(self, name: str) -> DataError:
        return DataError(
            f"{self._path} was made from other texts than {name} has, or from the same in another "
            f"order. Check {argument('column')}, or embed the corpus as it is now."
        )


def as_text(content: Content) -> str:
    return content if isinstance(content, str) else " ".join(content)


def _read_by_lines(
    source: Source, first_line: int, n_rows: int, rows: Collection[int]
) -> TextsByRow:
    """Parse only these rows, if the file has a line for each row. Otherwise find none."""
    paths, options = source.paths, source._options
    has_lines = source.format in ("text", "csv", "tsv", "jsonl") and not options.paragraphs
    if not (has_lines and len(paths) == 1 and Path(paths[0]).is_file()):
        return {}
    kept = sorted({*range(min(SAMPLE_ROWS, n_rows)), *rows})  # the first tell a table's dialect
    numbers = [*range(1, first_line), *(first_line + row for row in kept)]
    with collected_warnings(), tempfile.TemporaryDirectory() as folder:
        lines = iter(TextFile(paths[0], encoding=options.encoding))
        with (excerpt := Path(folder, "excerpt")).open("w", encoding="utf-8") as file:
            for last, number in pairwise([0, *numbers]):
                file.writelines(islice(lines, number - last - 1, number - last))
        if sum(1 for _ in lines) != n_rows - 1 - kept[-1]:
            return {}
        found = list(Source(excerpt, replace(options, format=source.format, encoding="utf-8")))
    if len(found) != len(kept):
        return {}
    pairs = zip(kept, found, strict=True)
    return {row: (passage._replace(line=first_line + row), "") for row, passage in pairs}
