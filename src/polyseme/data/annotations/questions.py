"""Questions about paragraphs: SQuAD's JSON, JSON Lines with its fields, or a table."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, starmap
from typing import Any, NamedTuple

from polyseme.data import jsonl
from polyseme.data.annotations.exports import is_json, read_values
from polyseme.data.annotations.labelled import read_labelled
from polyseme.data.annotations.records import UNKNOWN_LAYOUT, Faults, Layout, Record
from polyseme.data.options import ReadOptions
from polyseme.data.tables.table import MISSING
from polyseme.data.tables.typed import cell_text
from polyseme.errors import DataError, UsageError
from polyseme.errors.arguments import argument
from polyseme.files import StrPath

TEXT_FIELDS = ("context", "question")

_LEVELS = ("data", "paragraphs", "qas")
_ANSWER_FORM = '{"text": "Paris", "answer_start": 12}'


class Answers(NamedTuple):
    texts: tuple[str, ...]  # all that count as right; none if the paragraph doesn't tell
    span: tuple[int, int] | None  # the characters of the first that the paragraph has


class _GivenAnswer(NamedTuple):
    text: str
    start: int | None


def read_questions(
    path: StrPath, options: ReadOptions, *, needs_label: bool, trained: Layout = UNKNOWN_LAYOUT
) -> Iterator[Record]:
    """A record's texts are the paragraph and the question."""
    if len(options.text) not in (0, 2):
        raise UsageError(f"Give {argument('text')} twice: for the paragraph, then the question.")
    if options.format == "squad" or is_json(path, options):
        records = _read_objects(read_values(path, options), options, trained, needs_label)
    else:
        records = _read_table(path, options, trained, needs_label)
    return _with_spans(records) if needs_label else records


def _questions(where: str, root: Any) -> Iterator[tuple[str, Any]]:
    """Each question's place, and its fields with its paragraph's. Any level may be left out."""
    waiting: list[tuple[str, Any, dict[str, Any]]] = [("", root, {})]
    while waiting:
        trail, value, inherited = waiting.pop()
        fields = value if isinstance(value, dict) else {}
        if isinstance(value, list):
            waiting += reversed([(f"{trail}[{n}]", v, inherited) for n, v in enumerate(value)])
        elif level := next((key for key in _LEVELS if isinstance(fields.get(key), list)), None):
            waiting.append((f"{trail}.{level}", fields[level], fields | {"id": None, level: None}))
        else:
            place = f"{where}, at {trail.lstrip('.')}" if trail else where
            yield (
                place + (f" (question {fields['id']})" if "id" in fields else ""),
                inherited | fields,
            )


def _read_objects(
    values: Iterable[tuple[str, Any]], options: ReadOptions, trained: Layout, needs_label: bool
) -> Iterator[Record]:
    for where, fields in chain.from_iterable(starmap(_questions, values)):
        as_trained = tuple(name for name in trained.text_names if name in fields)
        names = options.text or (as_trained if len(as_trained) == 2 else TEXT_FIELDS)
        for name in names:
            if not isinstance(fields.get(name), str):
                found = f"{fields[name]!r:.40}" if name in fields else "no such field"
                raise DataError(
                    f"{where}: expected a string called {name!r}, found {found}. A question needs "
                    f"a paragraph. Give {argument('text')} twice to name other fields for the two."
                )
        likely = filter(None, [trained.label_name, "answers"])
        label = options.target or next((name for name in likely if name in fields), "answer")
        given = _read_answers(fields, label, where) if needs_label else None
        cells = {name: value for name, value in fields.items() if name not in _LEVELS}
        layout = Layout(text_names=options.text, label_name=options.target)
        yield Record(
            tuple(fields[name] for name in names), given, where, fields.get("id"), layout, cells
        )


def _read_answers(fields: dict[str, Any], label: str, where: str) -> list[_GivenAnswer]:
    if str(fields.get("is_impossible")).strip().lower() in ("true", "1", "1.0", "yes"):
        return []
    items = fields.get(label)
    if isinstance(items, dict) and isinstance(texts := items.get("text"), list):  # as columns
        starts = items.get("answer_start")
        starts = starts if isinstance(starts, list) else []
        pairs = zip(texts, [*starts, *[None] * len(texts)], strict=False)
        items = [{"text": text, "answer_start": start} for text, start in pairs]
    elif type(items) in (str, int, float):
        items = {"text": items, "answer_start": fields.get("answer_start")}
    given = []
    for item in items if isinstance(items, list) else [items]:
        parts = item if isinstance(item, dict) else {"text": item}
        text = parts.get("text")
        if parts is item and type(text) in (int, float):  # a year, say
            text = cell_text(text)
        if not isinstance(text, str):
            raise DataError(
                f'{where}: expected "answers", each as {_ANSWER_FORM}, found {item!r:.60}. '
                f"{argument('target')} names another field."
            )
        if text.strip():
            given.append(_GivenAnswer(text, _read_start(parts.get("answer_start"), where)))
    return given


def _read_start(value: Any, where: str) -> int | None:
    if (start := jsonl.as_offset(value)) is None and cell_text(value).strip() not in MISSING:
        raise DataError(
            f"{where}: answer_start counts the characters before the answer, so it can't be "
            f"{value!r:.40}. Leave it out to have the answer looked for."
        )
    return start


def _read_table(
    path: StrPath, options: ReadOptions, trained: Layout, needs_label: bool
) -> Iterator[Record]:
    named = replace(
        options,
        text=options.text or tuple(trained.text_names) or TEXT_FIELDS,
        target=(options.target or trained.label_name or "answer") if needs_label else None,
    )
    for record in read_labelled(path, named, n_texts=2, needs_label=needs_label, trained=trained):
        cells = {name.lower(): value for name, value in (record.cells or {}).items()}
        start = _read_start(cells.get("answer_start"), record.where) if needs_label else None
        yield record._replace(target=[_GivenAnswer(record.target, start)] if needs_label else None)


def _with_spans(records: Iterable[Record]) -> Iterator[Record]:
    """Find each answer in its paragraph, and warn of those that aren't where the file says."""
    faults, skipped = Faults(), "Training skips such questions, and a score counts them"
    for record in records:
        located = [(given, _locate(given, str(record.texts[0]))) for given in record.target]
        given, span = next(((g, span) for g, span in located if span), (None, None))
        if not located:
            faults.add(record.where, f"the question has no answer. {skipped} as wrong")
        elif not (given and span):
            faults.add(record.where, f"the answer isn't in the paragraph. {skipped}")
        elif given.start not in (None, span[0] - given.text.index(given.text.strip())):
            moved = "the answer isn't at its offset. Its nearest place in the paragraph is used"
            faults.add(record.where, moved)
        yield record._replace(target=Answers(tuple(g.text for g in record.target), span))
    faults.warn()


def _locate(given: _GivenAnswer, paragraph: str) -> tuple[int, int] | None:
    """With no offset, the first place where it stands as whole words is preferred."""
    text = given.text.strip()
    start = (given.start or 0) + given.text.index(text)
    if given.start is not None and start >= 0 and paragraph.startswith(text, start):
        return start, start + len(text)
    pattern = r"\s+".join(map(re.escape, text.split()))
    whole = [rf"(?<!\w){pattern}(?!\w)"] * (given.start is None)
    for attempt in *whole, pattern, f"(?i){pattern}":
        if spans := [match.span() for match in re.finditer(attempt, paragraph)]:
            return min(spans, key=lambda span: abs(span[0] - start))
    return None
