"""Input of any format, as a stream of passages."""

import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from typing import TYPE_CHECKING, cast

from polyseme.data import formats
from polyseme.data.options import ReadOptions
from polyseme.data.tables import Hints, Table, open_table
from polyseme.data.tables.opening import is_frame, read_table_lines
from polyseme.data.texts.conllu import read_conllu
from polyseme.data.texts.fasta import read_fasta
from polyseme.data.texts.fields import read_column, read_json_texts
from polyseme.data.texts.passage import TEXT_COLUMNS, Passage
from polyseme.data.texts.plain import read_plain
from polyseme.errors import DataError, UsageError
from polyseme.errors.arguments import argument
from polyseme.files import StrPath, TextFile, format_suffix

if TYPE_CHECKING:
    from pandas import DataFrame


class Source:
    """The passages of a file, a folder, several of those, a DataFrame, or stdin for `-`.

    It can be read once. The first passage is read at once, so that most mistakes show before a
    model is loaded.

    Args:
        text_argument: the caller's name for `options.text`, for messages.
        finds_paragraphs: read wrapped prose by paragraphs, unless the options say otherwise.
    """

    format: str  # of the file that is being read
    current_name: str  # of that file

    def __init__(
        self,
        source: "StrPath | Sequence[StrPath] | DataFrame",
        options: ReadOptions,
        *,
        text_argument: str = "column",
        finds_paragraphs: bool = False,
    ) -> None:
        self._options, self._text_argument = options, text_argument
        self._finds_paragraphs = finds_paragraphs
        self._hints = Hints(
            named=[*options.text, *filter(None, [options.id_column])],
            usual=TEXT_COLUMNS,
            keeps_empty_rows=True,
        )
        self._reader: TextFile | Table | None = None
        self._n_finished = 0
        self.paths: list[StrPath] = []
        if is_frame(source):
            self._passages = self._read_table(source)
            self.name = "the DataFrame"
        else:
            given = [source] if isinstance(source, str | os.PathLike) else source
            self._passages = self._read_all(cast("Sequence[StrPath]", given))
        self._first = list(islice(self._passages, 1))

    def close(self) -> None:
        self._passages.close()

    def __iter__(self) -> Iterator[Passage]:
        first, self._first = self._first, []
        return chain(first, self._passages)

    def fraction_read(self) -> float | None:
        fraction = self._reader.fraction_read() if isinstance(self._reader, TextFile) else None
        if len(self.paths) < 2:
            return fraction
        return (self._n_finished + (fraction or 0)) / len(self.paths)

    def _read_all(self, given: Sequence[StrPath]) -> Generator[Passage]:
        if not given:
            raise UsageError("The list of files to read is empty.")
        names = ["stdin" if os.fspath(path) == "-" else str(path) for path in given]
        self.name = names[0] + (f" and {len(names) - 1} more" if names[1:] else "")
        parts: list[StrPath] = []  # a folder of Parquet files is one table
        for path in given:
            is_folder = os.fspath(path) != "-" and os.path.isdir(path)
            files = formats.folder_files(path, self._options) if is_folder else [path]
            is_table = formats.named_format(files[0], self._options) == "parquet"
            parts += [path] if is_table else files
            self.paths += files
            if len(given) > 1 and os.fspath(path) != "-" and not os.path.exists(path):
                raise DataError(f"Can't read {path}: No such file or directory.")
        for path in parts:
            if formats.named_format(path, self._options) in formats.BINARY_FORMATS:
                yield from self._read_table(path)
            else:
                yield from self._read_text_file(path)
            self._n_finished = min(self._n_finished + 1, len(self.paths) - 1)

    def _read_table(self, source: "StrPath | DataFrame") -> Generator[Passage]:
        with open_table(source, self._options, self._hints) as table:
            self._start(table, table.format)
            yield from read_column(table, self._options, self._text_argument)

    def _read_text_file(self, path: StrPath) -> Iterator[Passage]:
        options, file = self._options, TextFile(path, encoding=self._options.encoding)
        with closing(file.__iter__()) as rest:
            opening = list(islice(rest, formats.OPENING_LINES))
            self._start(file, self._detect(path, opening))
            formats.check_options(
                options, self.format, file.name, text_argument=self._text_argument
            )
            lines, name = chain(opening, rest), file.name
            match self.format:
                case "text":
                    yield from read_plain(lines, options, finds_paragraphs=self._finds_paragraphs)
                case "jsonl":
                    yield from read_json_texts(lines, name, options, self._text_argument)
                case "conllu":
                    yield from read_conllu(lines, name, column=next(iter(options.text), None))
                case "fasta":
                    yield from read_fasta(lines, name, options)
                case _:
                    table = read_table_lines(lines, name, self.format, options, self._hints)
                    yield from read_column(table, options, self._text_argument)

    def _detect(self, path: StrPath, opening: list[str]) -> str:
        start = "".join(opening).lstrip()
        if format_suffix(path) == ".json" and not self._options.format and start.startswith("["):
            raise DataError(
                f"{path} is one JSON array, and polyseme reads JSON Lines, with a value on each "
                "line. `jq -c '.[]'` converts it. If each line is a list of tokens, use "
                f"{argument('format', 'jsonl')}."
            )
        # A list of words may begin with "text", and that line needs its vector too.
        is_word = start.partition("\n")[0].strip().isalpha()
        return formats.detect_format(path, self._options, opening, () if is_word else TEXT_COLUMNS)

    def _start(self, reader: TextFile | Table, format: str) -> None:
        if self._reader and (format == "fasta") != (self.format == "fasta"):
            raise DataError(
                f"Only one of {self.current_name} and {reader.name} is FASTA. Proteins and text "
                "need different models, so read them separately."
            )
        self._reader, self.format, self.current_name = reader, format, reader.name
