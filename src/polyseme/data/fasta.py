"""FASTA: a `>header` line, then a sequence on any number of lines."""

import re
from collections.abc import Iterable, Iterator

from polyseme.data.passage import Passage
from polyseme.errors import DataError

_NOT_A_RESIDUE = re.compile(r"[^A-Za-z*.-]")


def read_fasta(lines: Iterable[str], name: str, *, id_field: int | None) -> Iterator[Passage]:
    """The id is the header's first word, or else its field number `id_field` between `|`s."""
    header: Passage | None = None
    pieces: list[str] = []
    for number, raw in enumerate(lines, start=1):
        line = raw.strip()
        if line.startswith(">"):
            if header:
                yield header._replace(content="".join(pieces))
            header, pieces = Passage("", number, _find_id(line[1:], id_field, name, number)), []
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


def _find_id(header: str, field: int | None, name: str, number: int) -> str:
    word = next(iter(header.split()), "")
    if field is None:
        return word
    try:
        return header.split("|")[field].split()[0]
    except IndexError:
        raise DataError(
            f"{name}:{number}: the header {word!r} has nothing in field {field}. "
            "--id-field counts the fields between |s, from 0."
        ) from None
