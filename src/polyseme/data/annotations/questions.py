"""Questions about paragraphs: SQuAD's JSON, JSON Lines with its fields, or a table."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, starmap
from typing import Any, NamedTuple

from polyseme.data import jsonl
from polyseme.data.annotations.labelled import labelled_rows
from polyseme.data.annotations.records import Layout, Record, RecordOptions, opening_lines
from polyseme.data.table import table_format
from polyseme.data.table.table import MISSING
from polyseme.data.table.typed import cell_text
from polyseme.errors import DataError, UsageError
from polyseme.errors.warnings import warn
from polyseme.files import StrPath, TextFile, format_suffix

TEXT_FIELDS = ("context", "question")

_JSON = re.compile(r'\s*(?:\[\s*)?\{\s*"')
_LEVELS = ("data", "paragraphs", "qas")
_ANSWER_FORM = '{"text": "Paris", "answer_start": 12}'


class Answers(NamedTuple):
    texts: tuple[str, ...]  # all that count as right; none if the paragraph doesn't tell
    span: tuple[int, int] | None  # the characters of the first that the paragraph has


class _Given(NamedTuple):
    text: str
    start: int | None


def read_questions(path: StrPath, options: RecordOptions, *, needs_label: bool) -> Iterator[Record]:
    """A record's texts are the paragraph and the question."""
    if len(options.text) not in (0, 2):
        raise UsageError("Give --text twice: for the paragraph, then for the question.")
    name, kind = str(path), options.format or _guess_format(path, options)
    lines = TextFile(path, encoding=options.encoding)
    if kind == "squad":
        records = _read_objects([(name, jsonl.parse(lines.read(), name))], options, needs_label)
    elif kind == "jsonl":
        values = ((f"{name}:{line}", value) for line, value in jsonl.read_values(lines, name))
        records = _read_objects(values, options, needs_label)
    else:
        records = _read_table(path, options, needs_label)
    return _with_spans(records) if needs_label else records


def _guess_format(path: StrPath, options: RecordOptions) -> str | None:
    opening = opening_lines(path, options)
    first, is_json = "".join(opening[:1]).strip(), format_suffix(path) == ".json"
    if opening[1:] and jsonl.OPENING.match(first):
        return "jsonl"
    if table_format(path) == "jsonl":
        is_one_value = first.startswith("[") or first == "{" or (first and is_json)
        return "squad" if is_one_value else "jsonl"
    return "squad" if _JSON.match("".join(opening)) else None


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
    values: Iterable[tuple[str, Any]], options: RecordOptions, needs_label: bool
) -> Iterator[Record]:
    for where, fields in chain.from_iterable(starmap(_questions, values)):
        as_trained = tuple(name for name in options.trained.text_names if name in fields)
        names = options.text or (as_trained if len(as_trained) == 2 else TEXT_FIELDS)
        for name in names:
            if not isinstance(fields.get(name), str):
                found = f"{fields[name]!r:.40}" if name in fields else "no such field"
                raise DataError(
                    f"{where}: expected a string called {name!r}, found {found}. A question needs "
                    "a paragraph, and --text, given twice, names other fields for the two."
                )
        likely = filter(None, [options.trained.label_name, "answers"])
        label = options.label or next((name for name in likely if name in fields), "answer")
        given = _read_answers(fields, label, where) if needs_label else None
        row_id = None if fields.get("id") is None else str(fields["id"])
        layout = Layout(text_names=options.text, label_name=options.label)
        yield Record(tuple(fields[name] for name in names), given, where, row_id, layout)


def _read_answers(fields: dict[str, Any], label: str, where: str) -> list[_Given]:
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
                "--target names another field."
            )
        if text.strip():
            given.append(_Given(text, _read_start(parts.get("answer_start"), where)))
    return given


def _read_start(value: Any, where: str) -> int | None:
    if (start := jsonl.as_offset(value)) is None and cell_text(value).strip() not in MISSING:
        raise DataError(
            f"{where}: answer_start counts the characters before the answer, so it can't be "
            f"{value!r:.40}. Leave it out to have the answer looked for."
        )
    return start


def _read_table(path: StrPath, options: RecordOptions, needs_label: bool) -> Iterator[Record]:
    trained = options.trained
    named = replace(
        options,
        text=options.text or tuple(trained.text_names) or TEXT_FIELDS,
        label=(options.label or trained.label_name or "answer") if needs_label else None,
    )
    rows = labelled_rows(path, named, n_texts=2, needs_label=needs_label, extra="answer_start")
    for record, start in rows:
        given = [_Given(record.target, _read_start(start, record.where))] if needs_label else None
        yield record._replace(target=given)


def _with_spans(records: Iterable[Record]) -> Iterator[Record]:
    """Find each answer in its paragraph, and say what was amiss."""
    moved, absent, unanswered = list[str](), list[str](), list[str]()
    for record in records:
        located = [(given, _locate(given, str(record.texts[0]))) for given in record.target]
        given, span = next(((g, span) for g, span in located if span), (None, None))
        if not (given and span):
            (absent if located else unanswered).append(record.where)
        elif given.start not in (None, span[0] - given.text.index(given.text.strip())):
            moved.append(record.where)
        yield record._replace(target=Answers(tuple(g.text for g in record.target), span))
    skipped = "Training skips such questions, and a score counts them"
    for places, fault, outcome in (
        (moved, "the answer isn't at its offset", "Its nearest place in the paragraph is used"),
        (absent, "the answer isn't in the paragraph", skipped),
        (unanswered, "the question has no answer", f"{skipped} as wrong"),
    ):
        if places:
            warn(f"{places[0]}: {fault}. {outcome} ({len(places):,} in this file).")


def _locate(given: _Given, paragraph: str) -> tuple[int, int] | None:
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
