"""Writing a task model's predictions: as JSON Lines, as a table, or in CoNLL's columns."""

import csv
import json
import pickle
import sys
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

from polyseme.data.annotations.coreference import FILLERS
from polyseme.data.tables.output import write_table
from polyseme.data.tables.typed import ABSENT, cell_text
from polyseme.files import OutputKind, atomic_output
from polyseme.tasks.catalogue import TASKS
from polyseme.tasks.common.example import Example
from polyseme.tasks.common.task import PREDICTION, Json, Task
from polyseme.tasks.coref.task import as_conll

Answers = Iterable[tuple[Example, Json]]

_TABLES = {".csv": ",", ".tsv": "\t"}
_JSON_LINES = (".jsonl", ".ndjson", "")
_CHECKED_LINES = 1000  # of an existing file, to tell whether it is an earlier output
_OWN_KEYS = {"id", "input", "tokens", "tags"}  # that a line may have beside its answer


def as_line(example: Example, answer: Json) -> Json:
    """With the row's `id`, and its cells as `input` if it has more than its texts and id."""
    cells = _given_cells(example)
    line = answer if example.id is None else {"id": example.id, **answer}
    has_more = len(cells) > len(example.texts) + (example.id is not None)
    return line | {"input": cells} if has_more else line


def predictions_kind(task: str, path: Path) -> OutputKind:
    """What the guard of outputs needs to know."""
    suffixes = [*_JSON_LINES, *_TABLES]
    if task == "coref":
        suffixes.append(path.suffix.lower() if _is_conll(path) else ".conll")
    return OutputKind(f"the predictions of a model for {task}", suffixes, _is_earlier_output)


def write_predictions(task: str, answers: Answers, path: Path | None) -> int:
    """In the format of the path's suffix, or to stdout as JSON Lines. Returns their number."""
    if path and path.suffix.lower() in _TABLES:
        return _write_rows(TASKS[task], answers, path)
    n_answers = 0
    with ExitStack() as stack:
        file: Any = sys.stdout.buffer
        if path:
            file = stack.enter_context(stack.enter_context(atomic_output(path)).open("wb"))
        for example, answer in answers:
            if path and _is_conll(path):
                name = f"document_{n_answers}" if example.id is None else str(example.id)
                text = as_conll(example, answer, name)
            else:
                text = _dumps(as_line(example, answer))
            file.write(text.encode(errors="backslashreplace"))
            n_answers += 1
    return n_answers


def _is_conll(path: Path) -> bool:
    return path.suffix.lower().endswith("conll")


def _dumps(line: Json) -> str:
    return f"{json.dumps(line, ensure_ascii=False, default=cell_text)}\n"


def _given_cells(example: Example) -> Json:
    """JSON has no NaN."""
    given = (example.cells or {}).items()
    return {name: None if cell != cell else cell for name, cell in given if cell is not ABSENT}


def _write_rows(task: Task, answers: Answers, path: Path) -> int:
    """The rows wait in a temporary file, since the last JSON object may bring a new column."""
    inputs, added, n_rows = dict[str, None](), [PREDICTION], 0
    with tempfile.TemporaryFile() as spool:
        for example, answer in answers:
            texts = dict(zip(task.text_names, (own.source for own in example.texts), strict=True))
            cells = example.cells or ({} if example.id is None else {"id": example.id}) | texts
            inputs |= dict.fromkeys(cells)
            added, n_rows = list(predicted := task.columns(answer)), n_rows + 1
            pickle.dump(({name: _as_cell(own) for name, own in cells.items()}, predicted), spool)
        spool.seek(0)
        header = list(inputs)
        for name in added:  # an earlier run's columns stay
            numbered = (f"{name}_{number}" for number in count(2))
            header.append(next(own for own in chain([name], numbered) if own not in header))
        rows = (pickle.load(spool) for _ in range(n_rows))
        write_table(path, header, ([*(a.get(n, "") for n in inputs), *b.values()] for a, b in rows))
    return n_rows


def _as_cell(value: Any) -> str:
    is_json = isinstance(value, list | bool)
    return json.dumps(value, ensure_ascii=False, default=str) if is_json else cell_text(value)


def _is_earlier_output(path: Path) -> bool:
    """Strictly, since labelled data and corrected predictions look much like predictions."""
    with path.open(encoding="utf-8", newline="") as file:
        lines = list(islice(file, _CHECKED_LINES))
    if _is_conll(path):  # one that copies its input's columns can't be told from labelled data
        rows = [line.split("\t") for line in lines if "\t" in line]
        return bool(rows) and all(tuple(cells[4:-1]) == FILLERS for cells in rows)
    if delimiter := _TABLES.get(path.suffix.lower()):
        last = next(csv.reader(lines, delimiter=delimiter))[-1]
        is_resaved = "\r" in lines[0] or lines[0].startswith("\ufeff")  # by a spreadsheet
        return last.startswith((PREDICTION, "probability_")) and not is_resaved
    return all(_is_own_line(line) for line in lines)


def _is_own_line(line: str) -> bool:
    if not isinstance(fields := json.loads(line), dict) or _dumps(fields) != line:
        return False
    keys = tuple(key for key in fields if key not in _OWN_KEYS)
    has_quotes = all(
        isinstance(own, dict) and [*own][:4] == ["start", "end", "label", "text"]
        for own in fields.get("entities") or ()
    )
    return has_quotes and any(keys == task.answer_keys for task in TASKS.values())
