"""Labelled spans: from tags and to them, and F1 by type."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

TAG = re.compile(r"O|([BIELSUMW])(?:[-_](.+))?")  # IOB1, IOB2, BIOES, BIOUL, BMES and BMEWO
_UNTYPED = "ENTITY"


class Span(NamedTuple):
    start: int
    stop: int
    label: str


def spans_of(tags: Iterable[str]) -> list[Span]:
    """As conlleval reads them: a tag that can't go on with the span before it starts a new one."""
    spans: list[Span] = []
    open_label = None
    for at, tag in enumerate(tags):
        if not (match := TAG.fullmatch(tag)):
            raise ValueError(tag)
        prefix, label = match[1], match[2] or _UNTYPED
        if prefix in ("I", "M", "E", "L") and label == open_label:
            spans[-1] = spans[-1]._replace(stop=at + 1)
        elif prefix:
            spans.append(Span(at, at + 1, label))
        open_label = label if prefix in ("B", "I", "M") else None
    return spans


def tags_of(spans: Iterable[Span], n_tokens: int, *, bioul: bool = False) -> list[str]:
    """In IOB2, unless `bioul`."""
    tags = ["O"] * n_tokens
    for start, stop, label in spans:
        prefixes = "B" + "I" * (stop - start - 1)
        if bioul:
            prefixes = "U" if stop - start == 1 else f"{prefixes[:-1]}L"
        tags[start:stop] = (f"{prefix}-{label}" for prefix in prefixes)
    return tags


def span_scores(
    truths: Sequence[Collection[Span]], predictions: Sequence[Collection[Span]]
) -> dict[str, Any]:
    """A span is right if its ends and its label are. Each argument has the spans of every text."""
    true, predicted, right = Counter[str](), Counter[str](), Counter[str]()
    for gold, found in zip(truths, predictions, strict=True):
        for counts, spans in (true, gold), (predicted, found), (right, {*gold} & {*found}):
            counts.update(span.label for span in spans)

    def scores(n_right: int, n_predicted: int, n_true: int) -> dict[str, float]:
        return {
            "precision": n_right / max(n_predicted, 1),
            "recall": n_right / max(n_true, 1),
            "f1": 2 * n_right / max(n_predicted + n_true, 1),
            "n_spans": n_true,
            "n_predicted": n_predicted,
        }

    types = {name: scores(right[name], predicted[name], true[name]) for name in true | predicted}
    overall = scores(right.total(), predicted.total(), true.total())
    return {**overall, "types": dict(sorted(types.items()))}
