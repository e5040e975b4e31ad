"""Spans that a file gives by offsets, made into spans of the text's characters."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, NamedTuple

from polyseme.data import jsonl
from polyseme.data.annotations.records import Faults
from polyseme.errors import DataError
from polyseme.errors.warnings import warn
from polyseme.metrics.spans import Span

SPAN_FORM = '{"start": 0, "end": 5, "label": "PER"}'

_TYPE_FIELDS = ("label", "labels", "type", "entity")
_UTF_16 = "UTF-16 code units, in which an emoji takes two"
_TWO_UNITS = re.compile("[\U00010000-\U0010ffff]")
_WORD = re.compile(r"[^\W\u0e00-\U0010ffff]{2}")  # two letters of a script that has spaces


class GivenSpan(NamedTuple):
    start: int
    stop: int
    label: str
    quoted: str | None  # what the file says that it holds
    where: str


class AnnotatedText(NamedTuple):
    text: str
    spans: list[GivenSpan]


def parse_span(item: Any, where: str) -> GivenSpan:
    """From a JSON object, or a list of start, end and label."""
    parts, quoted = item if isinstance(item, list) and len(item) == 3 else [None] * 3, None
    if isinstance(item, dict):
        parts = [item.get(end, item.get(f"{end}_offset")) for end in ("start", "end")]
        parts.append(next((item[name] for name in _TYPE_FIELDS if name in item), None))
        quoted = item["text"] if isinstance(item.get("text"), str) else None
    start, stop = map(jsonl.as_offset, parts[:2])
    label = parts[2][0] if isinstance(parts[2], list) and parts[2] else parts[2]
    if start is None or stop is None or type(label) not in (str, int) or not str(label).strip():
        raise DataError(f"{where}: expected an entity as {SPAN_FORM}, found {item!r:.60}.")
    return GivenSpan(start, stop, str(label).strip(), quoted, where)


def place_spans(texts: Sequence[AnnotatedText], faults: Faults) -> list[list[Span]]:
    """The spans of each text of one file, without the spaces at their ends."""
    converted = list(map(_from_utf_16, texts))
    placed: list[list[Span]] = []
    for text, spans in converted if _counts_utf_16(texts, converted) else texts:
        placed.append([])
        for span in spans:
            if not _fits(text, span):
                raise _misfit(text, span)
            found = text[span.start : span.stop]
            start = span.stop - len(found.lstrip())
            if found.strip():
                placed[-1].append(Span(start, start + len(found.strip()), span.label))
            else:
                faults.add(span.where, "an entity holds only spaces. Such entities are left out")
    return placed


def _from_utf_16(annotated: AnnotatedText) -> AnnotatedText:
    text, spans = annotated
    pairs = [match.start() + n for n, match in enumerate(_TWO_UNITS.finditer(text))]
    ends = ([at - bisect_left(pairs, at) for at in span[:2]] for span in spans)
    return AnnotatedText(
        text, [GivenSpan(a, b, *own[2:]) for (a, b), own in zip(ends, spans, strict=True)]
    )


def _counts_utf_16(given: Sequence[AnnotatedText], converted: Sequence[AnnotatedText]) -> bool:
    """Whether, once converted, fewer spans miss their text, cut a word, or lack a usual capital.

    Tools that run in a browser or on Java count so. Nothing in their files says it.
    """
    moved, capitals = list[tuple[str, GivenSpan, GivenSpan]](), list[bool]()
    for (text, spans), (_, others) in zip(given, converted, strict=True):
        for span, other in zip(spans, others, strict=True):
            if span == other:
                capitals.append(text[span.start : span.stop][:1].isupper())
            else:
                moved.append((text, span, other))
    has_capitals = 2 * sum(capitals) > len(capitals)

    def count_faults(spans: list[tuple[str, GivenSpan]]) -> tuple[int, int, int]:
        return (
            sum(not _fits(text, span) for text, span in spans),
            sum(_is_ragged(text, span) for text, span in spans),
            sum(text[s.start : s.stop][:1].islower() for text, s in spans if has_capitals),
        )

    before = count_faults([(text, span) for text, span, _ in moved])
    after = count_faults([(text, other) for text, _, other in moved])
    if after < before:
        warn(f"{moved[0][1].where}: this file's offsets count {_UTF_16}. They are converted.")
    elif moved and after == before:
        warn(
            f"{moved[0][1].where}: the offsets could count characters or {_UTF_16}. They are read "
            'as characters. To settle it, give each entity its "text".'
        )
    return after < before


def _fits(text: str, span: GivenSpan) -> bool:
    def squeezed(words: str) -> str:  # Label Studio quotes a line end as a backslash and n
        return "".join(words.replace("\\n", "").split())

    is_inside = 0 <= span.start < span.stop <= len(text)
    found = text[span.start : span.stop]
    return is_inside and (span.quoted is None or squeezed(span.quoted) == squeezed(found))


def _is_ragged(text: str, span: GivenSpan) -> bool:
    """Whether it has a space at an end, or an end inside a word."""
    found, ends = text[span.start : span.stop], (span.start, span.stop)
    return found != found.strip() or any(_WORD.match(text, at - 1) for at in ends if at > 0)


def _misfit(text: str, span: GivenSpan) -> DataError:
    holds = f"they hold {text[span.start : span.stop]!r:.40}"
    holds += f", not {span.quoted!r:.40}" if span.quoted else ""
    cause = " Some tools count UTF-16 code units instead." if _TWO_UNITS.search(text) else ""
    return DataError(
        f"{span.where}: the offsets {span.start} to {span.stop} don't fit the text, which has "
        f"{len(text)} characters: {holds}. Offsets count characters from 0, and the end is left "
        f"out.{cause}"
    )
