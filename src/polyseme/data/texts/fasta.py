"""FASTA: a `>header` line, then a sequence on any number of lines. A3M is a form of it."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from polyseme.data.formats import id_argument
from polyseme.data.options import ReadOptions
from polyseme.data.texts.passage import Passage
from polyseme.errors import DataError, UsageError
from polyseme.errors.arguments import argument
from polyseme.files import format_suffix

_NOT_A_RESIDUE = re.compile(r"[^A-Za-z*.-]")
# HH-suite adds records of predicted structure to an alignment.
_ANNOTATION = re.compile(r">(?:ss_pred|ss_conf|ss_dssp|sa_dssp|aa_pred|aa_dssp)(?!\S)")


def read_fasta(lines: Iterable[str], name: str, options: ReadOptions) -> Iterator[Passage]:
    """The gaps of an A3M or A2M alignment are removed, which leaves each protein as it is."""
    _check_id_options(options)
    header, start, pieces = "", 0, list[str]()
    is_annotation = False
    gaps = str.maketrans("", "", "-." * (format_suffix(name) in (".a3m", ".a2m")))
    for number, raw in enumerate(chain(lines, [">"]), start=1):
        line = raw.strip()
        if line.startswith(">"):
            if start and not is_annotation:
                found = _find_id(header, options, f"{name}:{start}")
                yield Passage("".join(pieces).translate(gaps), start, found)
            header, start, pieces = line[1:].lstrip(), number, []
            is_annotation = bool(_ANNOTATION.match(line))
        elif line and not is_annotation and not line.startswith((";", "#")):
            if not start:
                raise DataError(
                    f"{name}:{number}: expected a FASTA header, starting with >, found "
                    f"{line[:30]!r}. For one sequence on each line, use "
                    f"{argument('format', 'text')} and {argument('tokenizer', 'chars')}."
                )
            residues = "".join(line.split())
            if stray := _NOT_A_RESIDUE.search(residues):
                raise DataError(
                    f"{name}:{number}: {stray[0]!r} is not a residue. A sequence has only letters, "
                    "and a header starts a line with >."
                )
            pieces.append(residues.upper())


def _check_id_options(options: ReadOptions) -> None:
    whole, field = argument("id_column", "header", flag="--id"), argument("id_field")
    if options.id_column not in (None, "header"):
        raise UsageError(
            f"FASTA has no column {options.id_column!r} for {id_argument()}. {whole} makes the "
            f"whole header the id, and {field} one of its fields."
        )
    if options.id_column and options.id_field is not None:
        raise UsageError(f"Give {whole} or {field}, not both.")
    if options.delimiter is not None and (options.id_field is None or not options.delimiter):
        raise UsageError(
            f"For FASTA, {argument('delimiter')} is what separates a header's fields. Give it a "
            f"character, and choose a field with {field}."
        )


def _find_id(header: str, options: ReadOptions, where: str) -> str:
    """By default the header's first word; otherwise all of it, or the first word of a field."""
    if options.id_column:
        return header
    word = next(iter(header.split()), "")
    if options.id_field is None:
        return word
    delimiter = options.delimiter or "|"
    try:
        return header.split(None if delimiter == " " else delimiter)[options.id_field].split()[0]
    except IndexError:
        raise DataError(
            f"{where}: the header {word!r} has nothing in field {options.id_field}. "
            f"{argument('id_field')} counts the fields between each {delimiter!r}, from 0."
        ) from None
