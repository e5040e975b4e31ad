"""Writing a table that is safe to open in a spreadsheet."""

import csv
import json
import math
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from polyseme.data.tables import typed_output
from polyseme.data.tables.numbers import readings
from polyseme.data.tables.typed import ABSENT, cell_text
from polyseme.files import OutputKind, atomic_output
from polyseme.files.limits import LONGEST_TEXT

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": ",", "": ","}
_TYPED = {".xlsx": typed_output.write_workbook, ".parquet": typed_output.write_parquet}
_FORMULA_STARTS = ("=", "+", "-", "@")
# A spreadsheet may split at any of these, whichever the file uses. `csv` quotes only the file's.
_NEEDS_QUOTES = re.compile('[",;\t\r\n]')
_TEXT_FILE: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}


def table_output(name: str, has_header: Callable[[list[str]], bool]) -> OutputKind:
    """A table that `write_table` wrote, and that no spreadsheet has saved since."""

    def recognises(path: Path) -> bool:
        if path.suffix.lower() in _TYPED:
            return has_header(typed_output.own_header(path))
        with path.open("rb") as file:
            line = file.readline(LONGEST_TEXT).decode()
        if (suffix := path.suffix.lower()) == ".jsonl":
            return isinstance(record := json.loads(line), dict) and has_header(list(record))
        header = next(csv.reader([line], delimiter=_DELIMITERS[suffix]))
        return has_header(header) and not (line.startswith("\ufeff") or line.endswith("\r\n"))

    return OutputKind(name, (*_TYPED, ".jsonl", *_DELIMITERS), recognises)


def write_table(
    path: Path | None,
    header: Sequence[str],
    rows: Iterable[Sequence[Any]],
    *,
    is_held_back: bool = False,
) -> None:
    """In the format of the suffix, and in UTF-8 if that is text.

    With no path, CSV goes to stdout: as it comes, or if `is_held_back`, once all of it is there.
    """
    suffix = path.suffix.lower() if path else ".csv"
    if path and suffix in _TYPED:
        with atomic_output(path) as draft:
            _TYPED[suffix](draft, header, rows)
        return
    with _opened(path, is_held_back=is_held_back) as file:
        if suffix == ".jsonl":
            for row in rows:
                cells = zip(header, row, strict=True)
                record = {key: _as_json(cell) for key, cell in cells if cell is not ABSENT}
                print(json.dumps(record, ensure_ascii=False, default=cell_text), file=file)
            return
        print(_DELIMITERS[suffix].join(map(_as_csv, header)), file=file)
        for row in rows:
            print(_DELIMITERS[suffix].join(map(_as_csv, row)), file=file)


def _as_csv(value: Any) -> str:
    """With an apostrophe before anything that a spreadsheet would run as a formula."""
    cell = cell_text(value)
    is_formula = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(_FORMULA_STARTS)
    if is_formula and not readings(cell):
        cell = f"'{cell}"
    return '"{}"'.format(cell.replace('"', '""')) if _NEEDS_QUOTES.search(cell) else cell


def _as_json(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def _opened(path: Path | None, *, is_held_back: bool) -> Iterator[IO[str]]:
    if path is not None:
        with atomic_output(path) as draft, draft.open("w", **_TEXT_FILE) as file:
            yield file
        return
    sys.stdout.reconfigure(**_TEXT_FILE)  # type: ignore[union-attr]
    if not is_held_back:
        yield sys.stdout
        return
    with tempfile.TemporaryFile("w+", **_TEXT_FILE) as held:
        yield held
        held.seek(0)
        shutil.copyfileobj(held, sys.stdout)
