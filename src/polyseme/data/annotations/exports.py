"""JSON objects, with the exports of Label Studio, Prodigy and doccano made plain.

A plain object has its text in a field of its own, and its spans in `entities` or its class in
`label`.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from polyseme.data import jsonl
from polyseme.data.annotations.records import NO_LABEL, Faults, opening_lines
from polyseme.data.formats import named_format
from polyseme.data.options import ReadOptions
from polyseme.files import StrPath, TextFile

Fields = dict[str, Any]

_NESTED = re.compile(r'\s*(?:\[\s*)?\{\s*"')  # how a file of objects begins
_STUDIO_LISTS = {"annotations", "completions", "predictions"}
_STUDIO_BOOKKEEPING = ("annotator", "annotation_id", "created_at", "updated_at", "lead_time")


class Item(NamedTuple):
    where: str
    fields: Fields  # in the plain form
    given: Fields  # as the file has them


class _PlainObject(NamedTuple):
    fields: Fields
    left_out: str | None = None  # why its labels can't be used
    remark: str | None = None


def is_json(path: StrPath, options: ReadOptions) -> bool:
    if kind := named_format(path, options):
        return kind == "jsonl"
    opening = "".join(opening_lines(path, options))
    return bool(jsonl.OPENING.match(opening) or _NESTED.match(opening))


def read_objects(path: StrPath, options: ReadOptions, faults: Faults | None) -> Iterator[Item]:
    """From JSON Lines or one JSON array. Without `faults`, no object is left out."""
    return as_items(read_values(path, options), options, faults)


def as_items(
    values: Iterable[tuple[str, Any]], options: ReadOptions, faults: Faults | None
) -> Iterator[Item]:
    for where, value in values:
        given = value if isinstance(value, dict) else {"text": value}
        convert = next((own for matches, own in _DIALECTS if matches(given)), _PlainObject)
        fields, left_out, remark = (
            _PlainObject(given) if options.target == "answer" else convert(given)
        )
        if faults and (message := left_out or remark):
            faults.add(where, message)
        if not (faults and left_out):
            yield Item(where, fields, given)


def read_values(path: StrPath, options: ReadOptions) -> Iterator[tuple[str, Any]]:
    """Each line's value, or each item of a file that is one array, with its place."""
    file, name = TextFile(path, encoding=options.encoding), str(path)
    opening = opening_lines(path, options)
    is_lines = not opening or jsonl.OPENING.match(opening[0]) or not _NESTED.match("".join(opening))
    if not is_lines:
        if not isinstance(root := jsonl.parse(file.read(), name), list):
            return iter([(name, root)])
        return ((f"{name}, item {number}", value) for number, value in enumerate(root, start=1))
    return ((f"{name}:{line}", value) for line, value in jsonl.read_values(file, name))


def _objects(value: Any) -> list[Fields]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _label_studio(task: Fields) -> _PlainObject:
    """Of several annotations, the ground truth is used, or else the latest."""
    fields = {"id": task.get("id"), **task["data"], "entities": [], "label": []}
    annotations = _objects(task.get("annotations", task.get("completions")))
    if not (kept := [a for a in annotations if not (a.get("was_cancelled") or a.get("skipped"))]):
        skipped = "the annotator skipped this row. Such rows are left out"
        return _PlainObject(fields, skipped if annotations else NO_LABEL)
    kept.sort(key=lambda own: (bool(own.get("ground_truth")), str(own.get("updated_at", ""))))
    by_control: dict[str, list[Any]] = {}  # so that `target` can name one of several
    for result in _objects(kept[-1].get("result")):
        if not isinstance(value := result.get("value"), dict):
            continue  # a relation
        key, found = "entities", [value] if "labels" in value else []
        if "start" not in value and isinstance(value.get("choices"), list):
            key, found = "label", value["choices"]
        fields[key] += found
        by_control.setdefault(str(result.get("from_name", key)), []).extend(found)
    several = "this row has several annotations. The ground truth is used, or else the latest"
    return _PlainObject(by_control | fields, remark=several if kept[1:] else None)


def _label_studio_minimal(row: Fields) -> _PlainObject:
    """It names its fields after the project's controls, and omits one with no spans."""
    fields = {name: value for name, value in row.items() if name not in _STUDIO_BOOKKEEPING}
    spans = [item for value in fields.values() for item in _objects(value) if "labels" in item]
    return _PlainObject({"entities": spans} | fields, None if row["annotation_id"] else NO_LABEL)


def _prodigy(row: Fields) -> _PlainObject:
    """It omits `spans` where there are none, and lists the chosen options in `accept`."""
    given = row["spans"] if isinstance(row.get("spans"), list) else []
    spans = [own for own in given if not (isinstance(own, dict) and own.get("answer") == "reject")]
    fields: dict[str, Any] = {"entities": [], **row, "spans": spans}
    fields |= {"label": row["accept"]} if "accept" in row else {}
    refused = "the annotator rejected or ignored this row. Such rows are left out"
    return _PlainObject(fields, None if row["answer"] == "accept" else refused)


def _old_doccano(row: Fields) -> _PlainObject:
    """Early releases call the text `data`, or list labels by number in `annotations`."""
    fields = {"text": row.get("data")} | row
    if "annotations" in row:
        found = _objects(row["annotations"])
        labels = [own.get("label") for own in found if "start_offset" not in own]
        fields = {
            "entities": [own for own in found if "start_offset" in own],
            "label": labels,
        } | fields
    return _PlainObject(fields)


_DIALECTS: list[tuple[Callable[[Fields], bool], Callable[[Fields], _PlainObject]]] = [
    (
        lambda row: isinstance(row.get("data"), dict) and bool(_STUDIO_LISTS & row.keys()),
        _label_studio,
    ),
    (lambda row: "annotation_id" in row and "annotator" in row, _label_studio_minimal),
    (lambda row: row.get("answer") in ("accept", "reject", "ignore"), _prodigy),
    (lambda row: isinstance(row.get("data"), str) or "annotations" in row, _old_doccano),
]
