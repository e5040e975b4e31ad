"""Texts with entities: CoNLL columns, or JSON Lines with offsets or tags.

Every entity becomes a span of characters. For tokens, those are of the tokens joined by spaces.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

from polyseme.data import jsonl
from polyseme.data.records import Record, RecordOptions, opening_lines
from polyseme.data.source import ReadOptions, Source
from polyseme.data.table.table import INDEX
from polyseme.data.tagged import TaggedFile, TagOptions
from polyseme.errors import DataError, UsageError, check_choice
from polyseme.files import StrPath, TextFile, format_suffix
from polyseme.metrics.spans import TAG, Span, spans_of

_SPAN_FIELDS = ("entities", "spans", "labels", "label")
_TAG_FIELDS = ("tags", "ner_tags")
_TYPE_FIELDS = ("label", "type", "entity")
_TAGGED_LINE = re.compile(rf"\S.*[ \t](?:{TAG.pattern})\s*|-DOCSTART-.*\s*|#.*\s*")
_SPAN_FORM = '{"start": 0, "end": 5, "label": "PER"}'


def read_entities(path: StrPath, options: RecordOptions, *, needs_label: bool) -> Iterator[Record]:
    """Where no labels are needed, any input of `embed` will do too."""
    if len(options.text) > 1:
        raise UsageError("Give --text once.")
    opening, kind = opening_lines(path, options), options.format
    if kind is None and (
        format_suffix(path) in (".jsonl", ".ndjson", ".json")
        or jsonl.OPENING.match("".join(opening))
    ):
        kind = "jsonl"
    if kind is None and (needs_label or _has_tags(opening)):
        kind = "conll"
    if needs_label:
        check_choice("--format", kind, ("conll", "jsonl"))

    def chosen(given: str | None, told: str | None) -> str | None:
        """Training's number holds for columns, and its name for lines that have such a field."""
        if given is not None or told is None:
            return given
        holds = INDEX.fullmatch(told) if kind == "conll" else f'"{told}"' in "".join(opening[:1])
        return told if holds else None

    column = chosen(next(iter(options.text), None), next(iter(options.told_text), None))
    label = chosen(options.label, options.told_label)
    if kind == "conll":
        tags = TagOptions(
            column=label or -1, word_column=column, format=kind, encoding=options.encoding
        )
        yield from _read_columns(TaggedFile(path, tags), needs_label)
    elif needs_label:
        for line, value in jsonl.read_values(TextFile(path, encoding=options.encoding), str(path)):
            yield _read_object(value, f"{path}:{line}", column, label)
    else:
        given = {k: getattr(options, k) for k in ("encoding", "delimiter", "header", "quoting")}
        for content, line, row_id in Source(path, ReadOptions(format=kind, column=column, **given)):
            yield Record((content,), None, f"{path}:{line}", row_id)


def token_offsets(words: Sequence[str]) -> list[tuple[int, int]]:
    """In the words joined by spaces."""
    starts = accumulate((len(word) + 1 for word in words), initial=0)
    return [(start, start + len(word)) for start, word in zip(starts, words, strict=False)]


def _has_tags(lines: Sequence[str]) -> bool:
    rows = [line for line in lines if not line.startswith(("#", "-DOCSTART-"))]
    has_shape = len({len(line.split()) for line in rows}) == 1
    return has_shape and all(map(_TAGGED_LINE.fullmatch, lines))


def _read_columns(file: TaggedFile, needs_label: bool) -> Iterator[Record]:
    for words, tags, line in file:
        places = [f"{file.name}:{line + at}" for at in range(len(words))]
        if needs_label:
            spans = _from_tags(words, tags, places)
            starts = {start: at for at, (start, _) in enumerate(token_offsets(words))}
            places_of = {span.label: places[starts[span.start]] for span in reversed(spans)}
            yield Record((words,), Entities(spans, places_of), places[0])
        else:
            yield Record((words,), None, places[0])


class Entities(list[Span]):
    """With the file and line on which each type first stands, where that isn't the record's."""

    def __init__(self, spans: Sequence[Span], places: dict[str, str] | None = None) -> None:
        super().__init__(spans)
        self.places = places or {}


def _from_tags(words: Sequence[str], tags: Sequence[Any], places: Sequence[str]) -> list[Span]:
    for tag, where in zip(tags, places, strict=True):
        if not (isinstance(tag, str) and TAG.fullmatch(tag)):
            raise DataError(
                f"{where}: {tag!r} is not an entity tag such as O, B-PER or I-PER. If the tags are "
                "in another column, name it with --label."
            )
    offsets = token_offsets(words)
    return [Span(offsets[a][0], offsets[b - 1][1], label) for a, b, label in spans_of(tags)]


def _read_object(value: Any, where: str, text_field: str | None, label_field: str | None) -> Record:
    fields = value if isinstance(value, dict) else {}
    row_id = None if fields.get("id") is None else str(fields["id"])
    names = [label_field] if label_field else [*_SPAN_FIELDS, *_TAG_FIELDS]
    labels = next((fields[name] for name in names if isinstance(fields.get(name), list)), None)
    words, text = (fields.get(text_field or usual) for usual in ("tokens", "text"))
    has_words = isinstance(words, list) and all(isinstance(word, str) for word in words)
    is_tags = labels is not None and not any(isinstance(item, dict | list) for item in labels)
    if labels is not None and is_tags and has_words and (labels or not isinstance(text, str)):
        assert isinstance(words, list)
        if len(labels) != len(words):
            raise DataError(f"{where}: there are {len(words)} tokens and {len(labels)} tags.")
        spans = _from_tags(words, labels, [where] * len(words))
        return Record((words,), Entities(spans), where, row_id)
    if labels is None or not isinstance(text, str):
        raise DataError(
            f'{where}: expected an object with "text" and a list of "entities", each as '
            f'{_SPAN_FORM}; or with "tokens" and "tags". --text and --label name other fields.'
        )
    spans = sorted({_read_span(item, text, where) for item in labels})
    for first, second in pairwise(spans):
        if second.start < first.stop:
            raise DataError(
                f"{where}: the entities {text[first.start : first.stop]!r} and "
                f"{text[second.start : second.stop]!r} overlap. Keep one of them."
            )
    return Record((text,), Entities(spans), where, row_id)


def _read_span(item: Any, text: str, where: str) -> Span:
    quoted = None
    if isinstance(item, dict):
        label = next((item[name] for name in _TYPE_FIELDS if name in item), None)
        start, stop = (item.get(end, item.get(f"{end}_offset")) for end in ("start", "end"))
        item, quoted = [start, stop, label], item.get("text")
    if not (isinstance(item, list) and list(map(type, item)) == [int, int, str] and item[2]):
        raise DataError(f"{where}: expected an entity as {_SPAN_FORM}, found {item!r:.60}.")
    start, stop, label = item
    found = text[start:stop]
    if not (0 <= start < stop <= len(text) and found.strip() and quoted in (None, found)):
        holds = f"they hold {found!r:.40}" + (f", not {quoted!r:.40}" if quoted else "")
        raise DataError(
            f"{where}: the offsets {start} to {stop} don't fit the text, which has {len(text)} "
            f"characters: {holds}. Offsets count characters from 0, and the end is left out."
        )
    start += len(found) - len(found.lstrip())
    return Span(start, start + len(found.strip()), label)
