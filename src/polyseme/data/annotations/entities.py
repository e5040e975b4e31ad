"""Texts with entities, from columns of tags or from offsets.

Every entity becomes a span of characters. For tokens, those are of the tokens joined by spaces.
"""

from bisect import bisect, insort
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

from polyseme.data.annotations import brat, conll, token_files, webanno
from polyseme.data.annotations.exports import Item, read_objects
from polyseme.data.annotations.frames import ENTITY_COLUMN
from polyseme.data.annotations.offsets import SPAN_FORM, AnnotatedText, parse_span, place_spans
from polyseme.data.annotations.records import (
    NO_LABEL,
    UNKNOWN_LAYOUT,
    Faults,
    Layout,
    Record,
    opening_lines,
    text_column,
)
from polyseme.data.options import ReadOptions
from polyseme.data.texts import conllu
from polyseme.errors import DataError
from polyseme.errors.arguments import argument, check_choice
from polyseme.errors.warnings import warn
from polyseme.files import StrPath, TextFile, format_suffix
from polyseme.metrics.spans import TAG, Span, spans_of
from polyseme.text.escapes import unescape


class Entities(list[Span]):
    """With the file and line on which each type first stands, where that isn't the record's."""

    def __init__(self, spans: Sequence[Span], places: dict[str, str] | None = None) -> None:
        super().__init__(spans)
        self.places = places or {}


def read_entities(
    path: StrPath, options: ReadOptions, *, needs_label: bool, trained: Layout = UNKNOWN_LAYOUT
) -> Iterator[Record]:
    """Where no labels are needed, any input of `embed` will do too."""
    name, faults, opening = str(path), Faults(), opening_lines(path, options)
    kind = options.format or _guess_format(path, options, opening, needs_label)
    lines = TextFile(path, encoding=options.encoding)
    is_table = kind in token_files.TABLES
    if kind == "conll":
        columns = conll.ColumnFile(conll.read_blocks(lines, options), name, options)
        if not columns.header and conllu.OPENING.match("".join(opening)):
            columns.header = list(conllu.COLUMNS)
        yield from _from_columns(columns, options, needs_label, trained, faults)
    elif kind == "webanno":
        for line, words, spans in webanno.read_sentences(lines, name, options.target):
            yield _from_tokens(words, spans, [f"{name}:{line}"] * len(words), faults)
    elif kind == "brat":
        files = brat.annotation_files(path)
        texts = [brat.read_document(file, options.encoding, faults) for file in files]
        for file, (text, _), spans in zip(files, texts, place_spans(texts, faults), strict=True):
            yield Record((text,), Entities(_flat(spans, str(file), faults)), str(file), file.stem)
    elif not (needs_label or (is_table and token_files.has_word_rows(path, options))):
        yield from token_files.read_texts(path, options, trained)
    elif kind == "jsonl":
        yield from _from_objects(read_objects(path, options, faults), options, trained, faults)
    else:
        formats = "conll", "jsonl", "brat", "webanno", *token_files.TABLES
        check_choice(argument("format"), kind, formats)
        if isinstance(table := token_files.read_table(path, options, faults), list):
            yield from _from_objects(table, options, trained, faults)
        else:
            yield from _from_columns(table, options, needs_label, trained, faults)
    if needs_label:
        faults.warn()


def token_offsets(words: Sequence[str]) -> list[tuple[int, int]]:
    """In the words joined by spaces."""
    starts = accumulate((len(word) + 1 for word in words), initial=0)
    return [(start, start + len(word)) for start, word in zip(starts, words, strict=False)]


def _guess_format(
    path: StrPath, options: ReadOptions, opening: Sequence[str], needs_label: bool
) -> str | None:
    """A line of prose can end in "I" or "E-mail", so tags are known by how they look together."""
    if brat.annotation_files(path):
        return "brat"
    if "".join(opening[:1]).startswith(webanno.OPENING):
        return "webanno"
    if kind := token_files.table_format(path, options):
        return kind
    if needs_label or format_suffix(path).endswith(("conll", ".bio", ".iob", ".iob2", ".bmes")):
        return "conll"
    lines = (line.strip() for line in opening if not line.startswith(("#", "-DOCSTART-")))
    rows = [line.split("\t") if "\t" in line else line.split() for line in lines]
    tags = [
        cells[-1] for cells in rows if len(cells) == len(rows[0]) > 1 and TAG.fullmatch(cells[-1])
    ]
    is_plain = any(tag == "O" or (len(tag) > 2 and tag.isupper()) for tag in tags)
    return "conll" if is_plain and len(tags) > max(0.9 * len(rows), 1) else None


def _from_columns(
    columns: conll.ColumnFile,
    options: ReadOptions,
    needs_label: bool,
    trained: Layout,
    faults: Faults,
) -> Iterator[Record]:
    name, known = columns.name, None if columns.header else trained.places(columns.width)
    word, tag = known or (columns.word_column(), -1)
    if needs_label and not known and options.target is None:
        tag = _entity_column([row for rows in columns.opening for row in rows], name)
        word += word == tag  # the MIT corpora put the tags first
    word, tag = columns.index(text_column(options), word), columns.index(options.target, tag)
    layout = Layout(text_places=[word], label_place=tag, width=columns.width)
    for rows in columns:
        words, spans = conll.words(rows, word, name, allows_blank=True), []
        places = [f"{name}:{row.line}" for row in rows]
        if needs_label:
            tags = conll.tags(rows, tag, word, name)
            is_bracketed = conll.BRACKETS.fullmatch(tags[0])
            spans = (
                conll.bracketed_spans(rows, tag, name)
                if is_bracketed
                else _tagged_spans(tags, places)
            )
        if any(words):
            yield _from_tokens(words, spans, places, faults)._replace(layout=layout)


def _entity_column(rows: Sequence[conll.WordRow], name: str) -> int:
    """The last column of tags, or CoNLL-2012's of bracketed entities."""
    columns = list(zip(*(row.cells for row in rows), strict=False))
    if columns[ENTITY_COLUMN + 1 :] and all(map(conll.BRACKETS.fullmatch, columns[ENTITY_COLUMN])):
        return ENTITY_COLUMN
    tagged = [
        at
        for at, cells in enumerate(columns)
        if (at or ("O" in cells and columns[1:])) and all(map(TAG.fullmatch, cells))
    ]
    found = {at: spans_of(columns[at]) for at in tagged[-2:]}
    if len(found) == 2:  # the last may hold only nested entities, as GermEval's does
        outer, inner = found.values()
        types = {span.label for span in outer}
        is_alike = {span.label for span in inner} <= types and "NP" not in types  # NP is a chunk
        if is_alike and len(outer) > 3 * len(inner):
            warn(f"{name}: taking column {tagged[-2]} as the tags ({argument('target')}).")
            return tagged[-2]
    is_last = not tagged or 2 * sum(map(bool, map(TAG.fullmatch, columns[-1]))) > len(rows)
    return -1 if is_last else tagged[-1]


def _from_objects(
    objects: Iterable[Item], options: ReadOptions, trained: Layout, faults: Faults
) -> Iterator[Record]:
    items = list(objects)
    keys = {key for item in items for key in item.fields}
    text_field = text_column(options) or next((n for n in trained.text_names if n in keys), None)
    target = options.target or (trained.label_name if trained.label_name in keys else None)
    layout = Layout(text_names=[text_field] if text_field else [], label_name=target)
    names = [target] if target else token_files.LABEL_FIELDS
    if items and not any(isinstance(item.fields.get(n), list) for item in items for n in names):
        raise _not_labelled(items[0].where)
    records, texts = list[Record](), dict[int, AnnotatedText]()
    for where, fields, _ in items:
        lists = [fields[name] for name in names if isinstance(fields.get(name), list)]
        if not lists and "entities" not in fields:
            faults.add(where, NO_LABEL)
            continue
        words, text = fields.get(text_field or "tokens"), _text_of(fields, text_field)
        has_words = isinstance(words, list) and all(isinstance(word, str) for word in words)
        nested = [own for own in lists if any(isinstance(item, dict | list) for item in own)]
        labels: list[Any] = next((own for own in nested or lists if own), [])
        if has_words and not nested and (labels or text is None):
            assert isinstance(words, list)
            if len(labels) != len(words):
                raise DataError(f"{where}: there are {len(words)} tokens and {len(labels)} tags.")
            places = [where] * len(words)
            record = _from_tokens(words, _tagged_spans(labels, places), places or [where], faults)
        elif text is None:
            raise _not_labelled(where)
        else:
            spans = [parse_span(item, where) for item in (labels if nested or target else ())]
            texts[len(records)], record = AnnotatedText(text, spans), Record((text,), None, where)
        records.append(record._replace(id=fields.get("id"), layout=layout))
    for at, placed in zip(texts, place_spans(list(texts.values()), faults), strict=True):
        entities = Entities(_flat(placed, records[at].where, faults))
        records[at] = records[at]._replace(target=entities)
    return iter(records)


def _text_of(fields: dict[str, Any], name: str | None) -> str | None:
    """Label Studio calls the text whatever the project does, so an only string is taken too."""
    strings = {
        key: value for key, value in fields.items() if isinstance(value, str) and key != "id"
    }
    if name or "text" in fields or "tokens" in fields or len(strings) != 1:
        return strings.get(name or "text")
    return next(iter(strings.values()))


def _not_labelled(where: str) -> DataError:
    return DataError(
        f'{where}: expected an object with "text" and a list of "entities", each as {SPAN_FORM}; '
        f'or with "tokens" and "tags". {argument("text")} and {argument("target")} name other '
        "fields."
    )


def _tagged_spans(tags: Sequence[Any], places: Sequence[str]) -> list[Span]:
    for tag, where in zip(tags, places, strict=True):
        if not (isinstance(tag, str) and TAG.fullmatch(tag)):
            raise DataError(
                f"{where}: {tag!r} is not an entity tag such as O, B-PER or I-PER. If the tags are "
                f"in another column, name it with {argument('target')}. For a tag on every word, "
                "such as a part of speech, use the task `tag`."
            )
    return spans_of(tags)


def _from_tokens(
    words: Sequence[str], spans: Sequence[Span], places: Sequence[str], faults: Faults
) -> Record:
    """From spans of tokens. Blank tokens are dropped."""
    kept = [unescape(word) for word in words if word.strip()]
    offsets, n_before = token_offsets(kept), [0, *accumulate(bool(word.strip()) for word in words)]
    found = [
        Span(offsets[n_before[start]][0], offsets[n_before[stop] - 1][1], label)
        for start, stop, label in spans
        if n_before[start] < n_before[stop]
    ]
    first_places = {span.label: places[span.start] for span in reversed(spans)}
    return Record((kept,), Entities(_flat(found, places[0], faults), first_places), places[0])


def _flat(spans: Iterable[Span], where: str, faults: Faults) -> list[Span]:
    """In order and without overlaps, which a tagger can't express."""
    kept: list[Span] = []
    for span in sorted(dict.fromkeys(spans), key=lambda span: span.start - span.stop):
        at = bisect(kept, span)
        neighbours = kept[max(at - 1, 0) : at + 1]
        if any(other.start < span.stop and span.start < other.stop for other in neighbours):
            faults.add(where, "an entity overlaps a longer one. Such entities are left out")
        else:
            insort(kept, span)
    return kept
