"""An input file of any format, as a stream of passages."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from polyseme.data import conllu, jsonl
from polyseme.data.fasta import FASTA_SUFFIXES, HeaderId, fasta_files, read_fasta
from polyseme.data.passage import TEXT_COLUMNS, Passage
from polyseme.data.table import Hints, table_format
from polyseme.data.table.delimited import read_delimited
from polyseme.data.table.texts import read_texts
from polyseme.errors import DataError, UsageError, check_choice
from polyseme.files import StrPath, TextFile, format_suffix

_TABLE_OPTIONS = ("column", "id_column", "delimiter", "header", "quoting")
# Each format, and the options that mean something for it.
FORMATS = {
    "text": (),
    "jsonl": ("column", "id_column"),
    "csv": _TABLE_OPTIONS,
    "tsv": _TABLE_OPTIONS,
    "conllu": ("column",),
    "fasta": ("id_field", "id_column", "delimiter"),
}
_SUFFIXES = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys(FASTA_SUFFIXES, "fasta"),
    **{".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".conllu": "conllu"},
}
# How a file begins, for stdin and for names that don't tell.
_OPENINGS = {
    "fasta": re.compile(r"\s*>.*\n\s*(?:[A-Z*-]{2,}|[A-Za-z*-]{20,})\s*$", re.MULTILINE),
    "conllu": conllu.OPENING,
    "jsonl": jsonl.OPENING,
}
_OPENING_LINES = 20


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Whatever is None is guessed. Each field is a flag of `polyseme embed`."""

    format: str | None = None
    encoding: str | None = None
    column: str | None = None
    id_column: str | None = None
    id_field: int | None = None
    delimiter: str | None = None
    header: bool | None = None
    quoting: bool | None = None


class Source:
    """The passages of a file, of a folder's FASTA files, or of stdin if `path` is `-`.

    It can be read once. The first passage is read at once, so that most mistakes show before a
    model is loaded. `column_flag` is what messages call the option `column`.
    """

    def __init__(
        self, path: StrPath, options: ReadOptions, *, column_flag: str = "--column"
    ) -> None:
        self._column_flag = column_flag
        is_folder = os.fspath(path) != "-" and os.path.isdir(path)
        if is_folder and options.format not in (None, "fasta"):
            raise UsageError(f"{path} is a folder, and only FASTA is read from one. Give a file.")
        if options.format is None and table_format(path) in ("xlsx", "parquet"):
            raise UsageError(f"This command can't read a table like {path}. Save it as CSV.")
        self.paths: Sequence[StrPath] = fasta_files(path) if is_folder else [path]
        self._open(0, options)
        self.name = str(path) if is_folder else self._file.name
        try:
            self._passages = self._start(self.paths[0], options)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._lines.close()

    def __iter__(self) -> Iterator[Passage]:
        return self._passages

    def fraction_read(self) -> float | None:
        fraction = self._file.fraction_read()
        return None if fraction is None else (self._n_finished + fraction) / len(self.paths)

    def _open(self, index: int, options: ReadOptions) -> None:
        self._n_finished = index
        self._file = TextFile(self.paths[index], encoding=options.encoding)
        self._lines = self._file.__iter__()

    def _read_fasta(self, lines: Iterator[str], options: ReadOptions) -> Iterator[Passage]:
        header_id = HeaderId(options.id_column, options.id_field, options.delimiter)
        yield from read_fasta(lines, self._file.name, header_id)
        for index in range(1, len(self.paths)):
            self._open(index, options)
            yield from read_fasta(self._lines, self._file.name, header_id)

    def _start(self, path: StrPath, options: ReadOptions) -> Iterator[Passage]:
        lines = self._lines
        opening = list(islice(lines, _OPENING_LINES))
        self.format = options.format or _guess_format(path, "".join(opening), options)
        check_choice("--format", self.format, FORMATS)
        for option in (*_TABLE_OPTIONS, "id_field"):
            if getattr(options, option) is not None and option not in FORMATS[self.format]:
                flags = {"column": self._column_flag, "id_column": "--id", "id_field": "--id-field"}
                flag = flags.get(option, f"--{option}")
                raise UsageError(
                    f"{flag} doesn't apply to {self.name}, which is read as {self.format}. "
                    "If that is wrong, use --format."
                )
        passages = self._read(chain(opening, lines), options)
        return chain(list(islice(passages, 1)), passages)

    def _read(self, lines: Iterator[str], options: ReadOptions) -> Iterator[Passage]:
        column, id_column = options.column, options.id_column
        match self.format:
            case "text":
                return (Passage(line.rstrip("\n"), n) for n, line in enumerate(lines, start=1))
            case "jsonl":
                return jsonl.read_jsonl(
                    lines,
                    self.name,
                    column=column,
                    id_column=id_column,
                    column_flag=self._column_flag,
                )
            case "conllu":
                return conllu.read_conllu(lines, self.name, column=column)
            case "fasta":
                return self._read_fasta(lines, options)
        table = read_delimited(
            lines,
            self.name,
            Hints([name for name in (column, id_column) if name], TEXT_COLUMNS),
            delimiter=options.delimiter,
            likely_delimiter="\t" if self.format == "tsv" else None,
            header=options.header,
            quoting=options.quoting,
        )
        return read_texts(table, column=column, id_column=id_column, column_flag=self._column_flag)


def _guess_format(path: StrPath, opening: str, options: ReadOptions) -> str:
    suffix = format_suffix(path)
    if suffix == ".json" and opening.lstrip().startswith("["):
        raise DataError(
            f"{path} is one JSON array, and polyseme reads JSON Lines, with a value on each line. "
            "`jq -c '.[]'` converts it. If each line is a list of tokens, use --format jsonl."
        )
    if suffix in _SUFFIXES:
        return _SUFFIXES[suffix]
    for name, pattern in _OPENINGS.items():
        if pattern.match(opening):
            return name
    return "text" if options.column is None and options.delimiter is None else "csv"
