"""brat's standoff format: a text in `X.txt`, and its annotations in `X.ann`."""

import os
import re
from itertools import pairwise
from pathlib import Path

from polyseme.data.annotations.offsets import AnnotatedText, GivenSpan
from polyseme.data.annotations.records import Faults
from polyseme.errors import DataError
from polyseme.files import StrPath, TextFile

_TEXT_BOUND = re.compile(r"T\S*\s+(\S+) +(\d{1,18} \d{1,18}(?:;\d{1,18} \d{1,18})*)(?:\s(.*))?")


def annotation_files(path: StrPath) -> list[Path]:
    """The file itself, or those in a folder and below it."""
    found = sorted(Path(path).rglob("*")) if os.path.isdir(path) else [Path(path)]
    return [file for file in found if file.suffix.lower() == ".ann"]


def _read_text(path: Path, encoding: str | None) -> str:
    if not (source := path.with_suffix(".txt")).exists():
        raise DataError(f"{path} has brat's annotations, and their text belongs in {source}.")
    text = TextFile(source, encoding=encoding).read()
    # Reading turns CRLF into LF, and brat's offsets count both characters.
    return text.replace("\n", "\r\n") if b"\r\n" in source.read_bytes() else text


def read_document(path: Path, encoding: str | None, faults: Faults) -> AnnotatedText:
    """Only text-bound annotations are read: relations, attributes and notes are no entities."""
    lines = list(TextFile(path, encoding=encoding))
    text, spans = _read_text(path, encoding), []
    for number, line in enumerate(map(str.strip, lines), start=1):
        where = f"{path}:{number}"
        if not line.startswith("T"):
            continue
        if not (match := _TEXT_BOUND.fullmatch(line)):
            raise DataError(
                f"{where}: expected a line such as 'T1 PER 0 3 Ada', found {line!r:.40}."
            )
        label, offsets, quoted = match.groups()
        parts = [tuple(map(int, part.split())) for part in offsets.split(";")]
        # brat divides a span at each line end, and joins the parts' texts with spaces.
        if all(text[before[1] : after[0]].isspace() for before, after in pairwise(parts)):
            spans.append(GivenSpan(parts[0][0], parts[-1][1], label, quoted, where))
            continue
        faults.add(where, "an entity has gaps. Each of its parts is read as an entity")
        for start, stop in parts:
            spans.append(GivenSpan(start, stop, label, quoted and quoted[: stop - start], where))
            quoted = quoted and quoted[stop - start + 1 :]
    return AnnotatedText(text, spans)
