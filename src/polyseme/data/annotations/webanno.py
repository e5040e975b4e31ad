"""WebAnno TSV 3, which INCEpTION writes too: columns of span layers, declared in a header."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from polyseme.errors import DataError, UsageError
from polyseme.errors.arguments import argument
from polyseme.metrics.spans import Span

OPENING = "#FORMAT=WebAnno TSV"

_LAYER = re.compile(r"#T_(SP|CH|RL)=([^|\t]*)\|?([^\t]*)")
_TOKEN_ID = re.compile(r"([0-9]+)-[0-9]+(\.[0-9]+)?")
# Stacked annotations have | between them. One of several tokens has the same [number] on each.
_VALUE = re.compile(r"((?:\\.|[^\\|\[])+)(?:\[([0-9]+)\])?")
_ESCAPE = re.compile(r"\\(.)")
_FIRST_FEATURE = 3  # after a token's id, offsets and text
_BUILT_IN = "de.tudarmstadt.ukp.dkpro."


def read_sentences(
    lines: Iterable[str], name: str, target: str | None
) -> Iterator[tuple[int, list[str], list[Span]]]:
    """Each sentence's first line, words and spans of tokens."""
    columns, rows = list[tuple[str, str, str]](), list[tuple[int, list[str]]]()
    for number, line in enumerate(map(str.strip, lines), start=1):
        if (layer := _LAYER.match(line)) and not rows:
            columns += [(layer[1], layer[2], feature) for feature in layer[3].split("|")]
        elif line and not line.startswith("#"):
            rows.append((number, cells := [cell.strip() for cell in line.split("\t")]))
            if not _TOKEN_ID.fullmatch(cells[0]) or len(cells) < _FIRST_FEATURE + len(columns):
                raise DataError(
                    f"{name}:{number}: expected a token's id, offsets and text, and {len(columns)} "
                    f"more columns, as WebAnno TSV 3 has them; found {line!r:.40}."
                )
    at = _choose_column(columns, name, target)
    unnamed = columns[at][1].rpartition(".")[2]  # the label of a span whose feature is empty
    for _, group in groupby(rows, key=lambda row: row[1][0].partition("-")[0]):
        sentence, words, spans = list(group), list[str](), dict[object, Span]()
        for line_number, cells in sentence:
            if "." not in cells[0] or not words:  # a part of a token counts as the whole token
                words.append(_ESCAPE.sub(r"\1", cells[2]))
            for value, span_id in _VALUE.findall(cells[_FIRST_FEATURE + at]):
                if value != "_":
                    label = unnamed if value == "*" else _ESCAPE.sub(r"\1", value)
                    key = span_id or (line_number, value)
                    start = spans[key].start if key in spans else len(words) - 1
                    spans[key] = Span(start, len(words), label)
        yield sentence[0][0], words, list(spans.values())


def _choose_column(columns: list[tuple[str, str, str]], name: str, target: str | None) -> int:
    """The one that is named, or the named entities' value, or a custom layer's only feature."""
    names = {
        at: f"{layer.rpartition('.')[2]}.{feature}".rstrip(".")
        for at, (kind, layer, feature) in enumerate(columns)
        if kind == "SP"
    }
    if target:
        found = [
            at
            for at, own in names.items()
            if target in (own, *own.split("."), str(at + _FIRST_FEATURE))
        ]
    else:
        found = [at for at, own in names.items() if own == "NamedEntity.value"]
        found = found or [at for at in names if not columns[at][1].startswith(_BUILT_IN)]
    if len(found) != 1:
        raise UsageError(
            f"{name} has these features of span layers: {', '.join(names.values()) or 'none'}. "
            f"Name the one that holds the entities with {argument('target')}."
        )
    return found[0]
