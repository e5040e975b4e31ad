"""The formats of tables and texts, and how a file's format is detected."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from polyseme.data import jsonl
from polyseme.data.columns import has_name
from polyseme.data.options import ReadOptions
from polyseme.data.texts import conllu
from polyseme.errors import DataError, UsageError
from polyseme.errors.arguments import argument, check_choice
from polyseme.errors.warnings import warn
from polyseme.files import StrPath, format_suffix
from polyseme.wording import counted

OPENING_LINES = 20  # that a format is detected from


class Format(NamedTuple):
    suffixes: tuple[str, ...]
    options: tuple[str, ...]  # the fields of ReadOptions that apply to it
    opening: re.Pattern[str] | None = None  # how a file begins, where its name doesn't tell


_COLUMNS = ("text", "id_column")
_DELIMITED = (*_COLUMNS, "encoding", "delimiter", "header", "quoting", "skip_rows")
# A folder is read in the first of these formats that it has files of.
FORMATS = {
    "fasta": Format(
        (".fasta", ".fa", ".faa", ".fas", ".fsa", ".fna", ".pep", ".a3m", ".a2m"),
        ("encoding", "id_column", "id_field", "delimiter"),
        re.compile(r"\s*>.*\n\s*(?:[A-Z*-]{2,}|[A-Za-z*-]{20,})\s*$", re.MULTILINE),
    ),
    "parquet": Format((".parquet", ".pq"), _COLUMNS),
    "conllu": Format((".conllu",), ("encoding", "text"), conllu.OPENING),
    "text": Format((".txt", ".text"), ("encoding", "skip_rows", "paragraphs")),
    "jsonl": Format((".jsonl", ".ndjson", ".json"), (*_COLUMNS, "encoding"), jsonl.OPENING),
    "csv": Format((".csv",), _DELIMITED),
    "tsv": Format((".tsv", ".tab"), _DELIMITED),
    "xlsx": Format(
        (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), (*_COLUMNS, "sheet", "header", "skip_rows")
    ),
    "fasttext": Format(
        (), (*_COLUMNS, "encoding"), re.compile(r"\s*__label__\S|\s*\S.*\s__label__\S+ *\n")
    ),
}
TABLE_FORMATS = ("csv", "tsv", "xlsx", "parquet", "jsonl", "fasttext")
BINARY_FORMATS = ("xlsx", "parquet")

# Tables, CoNLL-U and FASTA are often saved as .txt, so that suffix tells nothing.
_BY_SUFFIX = {suffix: name for name in FORMATS.keys() - {"text"} for suffix in FORMATS[name][0]}
_DELIMITER = re.compile("[,;\t|]")


def named_format(path: StrPath, options: ReadOptions) -> str | None:
    """The format that the options or the file's name give. A folder may be a Parquet table."""
    if options.format is None and os.path.isdir(path):
        return "parquet" if _files_in(path, FORMATS["parquet"].suffixes) else None
    return options.format or _BY_SUFFIX.get(format_suffix(path))


def detect_format(
    path: StrPath, options: ReadOptions, opening: Sequence[str], names: Collection[str] = ()
) -> str:
    """A file's format, which is "text" if nothing shows that it is anything else.

    Args:
        opening: its first lines.
        names: column names that would show the first line to be a header.
    """
    if named := named_format(path, options):
        return named
    start = "".join(opening)
    for name, known in FORMATS.items():
        if known.opening and known.opening.match(start):
            return name
    lines = [line for line in opening if line.strip()]
    is_told = options.text or options.delimiter
    if (len(lines) > 1 or is_told) and all("\t" in line.lstrip("\t") for line in lines):
        return "tsv" if is_told or any("\t" in line.strip() for line in lines) else "text"
    return "csv" if is_told or (lines and _has_header(lines, names)) else "text"


def _has_header(lines: Sequence[str], names: Collection[str]) -> bool:
    """Prose too may have such a name between its commas."""
    cells = _DELIMITER.split(lines[0].replace('"', ""))
    has_phrase = any(len(cell.split()) > 1 and not has_name([cell], names) for cell in cells)
    is_ragged = any(line.count(",") < lines[0].count(",") for line in lines[1:2])
    return has_name(cells, names) and not (", " in lines[0] and (has_phrase or is_ragged))


def check_options(
    options: ReadOptions, format: str, name: object, *, text_argument: str = "text"
) -> None:
    """Refuse an option that the format has no use for, since the format may be wrong."""
    check_choice(argument("format"), format, FORMATS)
    for option in options.given():
        if option not in (*FORMATS[format].options, "format", "decimal", "target"):
            own = {"text": argument(text_argument), "id_column": id_argument()}
            raise UsageError(
                f"{own.get(option, argument(option))} doesn't apply to {name}, which is read as "
                f"{format}. If that is wrong, use {argument('format')}."
            )


def id_argument() -> str:
    return argument("id_column", flag="--id")


def folder_files(folder: StrPath, options: ReadOptions) -> list[Path]:
    """The files to read in a folder and below it: those of one format, in order of their paths."""
    if options.format:
        check_choice(argument("format"), options.format, FORMATS)
    everything = _files_in(folder)
    for name in [options.format] if options.format else FORMATS:
        if name == "text" and options.text:
            continue
        if found := [path for path in everything if format_suffix(path) in FORMATS[name].suffixes]:
            break
    else:  # such as the 1 Billion Word Benchmark's, whose names end in numbers
        name, found = "text", [path for path in everything if not _has_named_suffix(path)]
    if not found:
        raise DataError(
            f"Can't read {folder}: this folder has no files of {options.format or 'text'}. "
            "Name the files themselves."
        )
    if name == "parquet":  # Dask numbers its parts without leading zeros
        found.sort(key=lambda path: re.sub("[0-9]+", lambda run: run[0].zfill(20), str(path)))
    elif name != "fasta" and (others := sorted(set(everything).difference(found))):
        warn(
            f"{folder}: reading {counted(len(found), f'{name} file')}, and leaving out "
            f"{counted(len(others), 'other file')}, such as {others[0].name}."
        )
    return found


def _has_named_suffix(path: Path) -> bool:
    return format_suffix(path) != ".md" and bool(re.fullmatch(r"\.[a-z]\w*", format_suffix(path)))


def _files_in(folder: StrPath, suffixes: Collection[str] | None = None) -> list[Path]:
    """Hidden files are left out, and so are the unfinished parts that Spark leaves."""
    return [
        path
        for path in sorted(Path(folder).rglob("*"))
        if (suffixes is None or format_suffix(path) in suffixes)
        and not path.is_dir()
        and not any(part.startswith((".", "_temporary")) for part in path.relative_to(folder).parts)
    ]
