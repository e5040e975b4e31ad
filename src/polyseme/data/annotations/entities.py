"""Texts with entities: CoNLL columns, or JSON Lines with offsets or tags.

Every entity becomes a span of characters. For tokens, those are of the tokens joined by spaces.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, islice, pairwise
from typing import Any

from polyseme.data import jsonl
from polyseme.data.annotations import conll
from polyseme.data.annotations.records import (
    Layout,
    Record,
    RecordOptions,
    opening_lines,
    read_unlabelled,
)
from polyseme.data.table import table_format
from polyseme.errors import DataError, UsageError
from polyseme.errors.arguments import check_choice
from polyseme.files import StrPath, TextFile, format_suffix
from polyseme.metrics.spans import TAG, Span, spans_of

_SPAN_FIELDS = ("entities", "spans", "labels", "label")
_TAG_FIELDS = ("tags", "ner_tags")
_TYPE_FIELDS = ("label", "type", "entity")
_SPAN_FORM = '{"start": 0, "end": 5, "label": "PER"}'


def read_entities(path: StrPath, options: RecordOptions, *, needs_label: bool) -> Iterator[Record]:
    """Where no labels are needed, any input of `embed` will do too."""
    if len(options.text) > 1:
        raise UsageError("Give --text once.")
    opening = opening_lines(path, options)
    kind = options.format or _guess_format(path, opening, needs_label)
    if needs_label:
        check_choice("--format", kind, ("conll", "jsonl"))
    if kind == "conll":
        yield from _read_columns(path, options, needs_label)
        return

    def field(given: Sequence[str | None], *likely: str | None) -> str | None:
        in_first_line = (name for name in likely if f'"{name}"' in "".join(opening[:1]))
        return next(filter(None, chain(given, in_first_line)), None)

    trained = options.trained
    text, label = (
        field(options.text, *trained.text_names),
        field([options.label], trained.label_name),
    )
    if needs_label:
        layout = Layout(text_names=[text] if text else [], label_name=label)
        for line, value in jsonl.read_values(TextFile(path, encoding=options.encoding), str(path)):
            yield _read_object(value, f"{path}:{line}", text, label)._replace(layout=layout)
    else:
        is_tagged = kind == "jsonl" and field((), *_TAG_FIELDS)  # so its tokens are what counts
        text = text or (field((), "tokens") if is_tagged else None)
        yield from read_unlabelled(path, options, kind, text)


def token_offsets(words: Sequence[str]) -> list[tuple[int, int]]:
    """In the words joined by spaces."""
    starts = accumulate((len(word) + 1 for word in words), initial=0)
    return [(start, start + len(word)) for start, word in zip(starts, words, strict=False)]


def _guess_format(path: StrPath, opening: Sequence[str], needs_label: bool) -> str | None:
    """A line of prose can end in "I" or "E-mail", so tags are known by how they look together."""
    if table_format(path) == "jsonl" or jsonl.OPENING.match("".join(opening)):
        return "jsonl"
    if needs_label or format_suffix(path) in (".conll", ".bio", ".iob", ".iob2"):
        return "conll"
    lines = (line.strip() for line in opening if not line.startswith(("#", "-DOCSTART-")))
    rows = [line.split("\t") if "\t" in line else line.split() for line in lines]
    tags = [
        cells[-1] for cells in rows if len(cells) == len(rows[0]) > 1 and TAG.fullmatch(cells[-1])
    ]
    is_plain = any(tag == "O" or (len(tag) > 2 and tag.isupper()) for tag in tags)
    return "conll" if is_plain and len(tags) > max(0.9 * len(rows), 1) else None


def _read_columns(path: StrPath, options: RecordOptions, needs_label: bool) -> Iterator[Record]:
    name, trained = str(path), options.trained
    sentences = conll.read_sentences(TextFile(path, encoding=options.encoding), name)
    opening = list(islice(sentences, conll.OPENING_SENTENCES))
    width = len(opening[0][0].cells) if opening else 0
    word, tag = conll.word_column(opening), -1
    if width == trained.width and trained.text_places and trained.label_place is not None:
        word, tag = trained.text_places[0], trained.label_place
    word = conll.column_index(next(iter(options.text), None), word, name)
    tag = conll.column_index(options.label, tag, name)
    layout = Layout(text_places=[word], label_place=tag, width=width)
    for rows in chain(opening, sentences):
        places = [f"{name}:{row.line}" for row in rows]
        if not needs_label:
            yield Record((conll.column(rows, word, name),), None, places[0])
            continue
        words, tags = conll.words_and_tags(rows, word, tag, name)
        spans = _from_tags(words, tags, places)
        starts = {start: at for at, (start, _) in enumerate(token_offsets(words))}
        places_of = {span.label: places[starts[span.start]] for span in reversed(spans)}
        yield Record((words,), Entities(spans, places_of), places[0], None, layout)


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
                "in another column, name it with --target."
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
            f'{_SPAN_FORM}; or with "tokens" and "tags". --text and --target name other fields.'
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
    parts: list[Any] = item.copy() if isinstance(item, list) else []
    parts[:2] = map(jsonl.as_offset, parts[:2])
    if not (list(map(type, parts)) == [int, int, str] and parts[2]):
        raise DataError(f"{where}: expected an entity as {_SPAN_FORM}, found {item!r:.60}.")
    start, stop, label = parts
    found = text[start:stop]
    if not (0 <= start < stop <= len(text) and found.strip() and quoted in (None, found)):
        holds = f"they hold {found!r:.40}" + (f", not {quoted!r:.40}" if quoted else "")
        raise DataError(
            f"{where}: the offsets {start} to {stop} don't fit the text, which has {len(text)} "
            f"characters: {holds}. Offsets count characters from 0, and the end is left out."
        )
    start += len(found) - len(found.lstrip())
    return Span(start, start + len(found.strip()), label)
