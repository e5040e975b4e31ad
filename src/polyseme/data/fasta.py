"""FASTA: a `>header` line, then a sequence on any number of lines."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from polyseme.data.passage import Passage
from polyseme.errors import DataError, UsageError
from polyseme.files import StrPath, format_suffix

FASTA_SUFFIXES = (".fasta", ".fa", ".faa", ".fas", ".fsa", ".fna", ".pep")

_NOT_A_RESIDUE = re.compile(r"[^A-Za-z*.-]")


@dataclass(frozen=True)
class HeaderId:
    """Which part of a header is the id: by default, its first word."""

    part: str | None = None  # "header" for all of it
    field: int | None = None  # the first word of this field, counting from 0
    delimiter: str | None = None  # between fields; by default, |

    def __post_init__(self) -> None:
        if self.part not in (None, "header"):
            raise UsageError(
                f"FASTA has no column {self.part!r}. --id header makes the whole header the id, "
                "and --id-field N one of its fields."
            )
        if self.part and self.field is not None:
            raise UsageError("Give --id header or --id-field, not both.")
        if self.delimiter is not None and (self.field is None or not self.delimiter):
            raise UsageError(
                "For FASTA, --delimiter is what separates a header's fields. Give it a character, "
                "and choose a field with --id-field."
            )

    def find(self, header: str, where: str) -> str:
        if self.part:
            return header
        word = next(iter(header.split()), "")
        if self.field is None:
            return word
        delimiter = self.delimiter or "|"
        try:
            return header.split(None if delimiter == " " else delimiter)[self.field].split()[0]
        except IndexError:
            raise DataError(
                f"{where}: the header {word!r} has nothing in field {self.field}. "
                f"--id-field counts the fields between each {delimiter!r}, from 0."
            ) from None


def fasta_files(folder: StrPath) -> list[Path]:
    """Those in a folder and below it that aren't hidden, in the order of their paths."""
    found = [
        path
        for path in sorted(Path(folder).rglob("*"))
        if format_suffix(path) in FASTA_SUFFIXES
        and not path.is_dir()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]
    if not found:
        raise DataError(
            f"Can't read {folder}: it is a directory with no FASTA files "
            f"({', '.join(FASTA_SUFFIXES)}). For any other format, give one file."
        )
    return found


def read_fasta(lines: Iterable[str], name: str, header_id: HeaderId) -> Iterator[Passage]:
    header: Passage | None = None
    pieces: list[str] = []
    for number, raw in enumerate(lines, start=1):
        line = raw.strip()
        if line.startswith(">"):
            if header:
                yield header._replace(content="".join(pieces))
            found = header_id.find(line[1:].lstrip(), f"{name}:{number}")
            header, pieces = Passage("", number, found), []
        elif line and not line.startswith(";"):
            if header is None:
                raise DataError(
                    f"{name}:{number}: expected a FASTA header, starting with >, found "
                    f"{line[:30]!r}. For one sequence a line, use --format text --tokenizer chars."
                )
            residues = "".join(line.split())
            if stray := _NOT_A_RESIDUE.search(residues):
                raise DataError(
                    f"{name}:{number}: {stray[0]!r} is not a residue. A sequence has only letters, "
                    "and a header starts a line with >."
                )
            pieces.append(residues.upper())
    if header:
        yield header._replace(content="".join(pieces))
