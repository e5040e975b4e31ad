"""Writing a table that is safe to open in a spreadsheet."""

import csv
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from polyseme.data.table.numbers import readings
from polyseme.errors import UsageError
from polyseme.files import atomic_output

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": ",", "": ","}
_FORMULA_STARTS = ("=", "+", "-", "@")


def as_text(cell: str) -> str:
    """With an apostrophe before anything that a spreadsheet would run as a formula."""
    is_formula = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula and not readings(cell) else cell


def check_table_output(path: Path) -> None:
    if path.suffix.lower() not in (*_DELIMITERS, ".jsonl"):
        raise UsageError(f"Can't write a table as {path.suffix}. Use .csv, .tsv or .jsonl.")


def write_table(path: Path | None, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """In UTF-8, in the format of the suffix. With no path, CSV goes to stdout."""
    suffix = path.suffix.lower() if path else ".csv"
    with _opened(path) as file:
        if suffix == ".jsonl":
            for row in rows:
                print(
                    json.dumps(dict(zip(header, row, strict=True)), ensure_ascii=False), file=file
                )
            return
        writer = csv.writer(file, delimiter=_DELIMITERS[suffix], lineterminator="\n")
        writer.writerow(map(as_text, header))
        for row in rows:
            writer.writerow([as_text(cell) if isinstance(cell, str) else cell for cell in row])


@contextmanager
def _opened(path: Path | None) -> Iterator[IO[str]]:
    how: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
    if path is None:
        sys.stdout.reconfigure(**how)  # type: ignore[union-attr]
        yield sys.stdout
        return
    with atomic_output(path) as draft, draft.open("w", **how) as file:
        yield file
