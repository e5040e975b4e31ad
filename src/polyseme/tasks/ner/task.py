"""Named entities."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from polyseme.data.annotations.entities import read_entities
from polyseme.errors import DataError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn
from polyseme.metrics.spans import Span, span_scores, spans_of, tags_of
from polyseme.tasks.common.batches import Arrays
from polyseme.tasks.common.calibration import LogitScaling, fit_platt
from polyseme.tasks.common.config import TaskModelConfig
from polyseme.tasks.common.example import Example, Text
from polyseme.tasks.common.segments import token_spans
from polyseme.tasks.common.task import Json, NetworkRunner, span_table
from polyseme.tasks.tag.decoding import decode_batch
from polyseme.tasks.tag.task import Tagging


class Ner(Tagging):
    """An example's target is spans of characters, and an instance's is spans of tokens."""

    metric = "F1"
    answer_keys = ("text", "entities")
    read = staticmethod(read_entities)

    def labels(self, example: Example) -> Mapping[str, str]:
        places = example.target.places
        return {span.label: places.get(span.label, example.where) for span in example.target}

    def check(self, examples: Sequence[Example], name: str) -> None:
        if not any(example.target for example in examples):
            raise DataError(f"{name} has no entities to learn from. Check {argument('target')}.")
        split = [
            (example.where, example.texts[0].source[span.start : span.stop])
            for example in examples
            for span in example.target
            if any(_is_inside_word(example.texts[0], at) for at in span[:2])
        ]
        if split:
            warn(
                f"{split[0][0]}: the entity {split[0][1]!r} starts or ends inside a token, so it "
                f"can't be predicted exactly ({len(split):,} do). Check its offsets, or use "
                f"{argument('tokenizer', 'chars')}."
            )

    def training_instances(self, examples: Sequence[Example]) -> Iterable[Example]:
        for example in examples:
            for piece in self.pieces(example):
                yield piece._replace(target=token_spans(example.target, piece.texts[0]))

    def decode(self, scores: Arrays, pieces: Sequence[Example], runner: NetworkRunner) -> list[Any]:
        """Each piece's spans of characters, each with the probability of all its tags together."""
        tags, found = bioul_tags(runner.config.labels), []
        for piece, path in zip(pieces, decode_batch(scores, pieces), strict=True):
            spans = [
                (
                    Span(*piece.texts[0].characters(start, stop), label),
                    path.probability(start, stop),
                )
                for start, stop, label in spans_of(tags[number] for number in path.tags)
            ]
            found.append([(span, p) for span, p in spans if span.start < span.stop])
        return found

    def calibrate(
        self, examples: Sequence[Example], predictions: Sequence[Any], config: TaskModelConfig
    ) -> LogitScaling:
        pairs = zip((set(example.target) for example in examples), predictions, strict=True)
        return fit_platt((p, span in truths) for truths, found in pairs for span, p in found)

    def answer(self, example: Example, prediction: Any, config: TaskModelConfig) -> Json:
        (text,), spans = example.texts, [span for span, _ in prediction]
        entities: list[Json] = [
            {"start": start, "end": stop, "label": label, "text": text.source[start:stop]}
            for start, stop, label in spans
        ]
        if config.calibration and entities:
            adjusted = config.calibration.adjust([p for _, p in prediction])
            entities = [own | {"probability": p} for own, p in zip(entities, adjusted, strict=True)]
        if not text.is_pretokenized:
            return {"text": text.source, "entities": entities}
        tags = tags_of(token_spans(spans, text), len(text.words))
        return {"text": text.source, "entities": entities, "tokens": [*text.words], "tags": tags}

    def score(self, examples: Sequence[Example], answers: Sequence[Json]) -> Json:
        found = [[Span(e["start"], e["end"], e["label"]) for e in a["entities"]] for a in answers]
        scores = span_scores([example.target for example in examples], found)
        return {"score": scores["f1"], **scores}

    def table(self, scores: Json) -> list[list[str]]:
        return span_table(scores, "Type", "Entities")


def _is_inside_word(text: Text, offset: int) -> bool:
    at = bisect_left(text.offsets, (offset, offset)) - 1
    return at >= 0 and offset < text.offsets[at][1]


def bioul_tags(labels: Sequence[str]) -> list[str]:
    """Outside any entity; then each label's beginning, inside, last token and unit."""
    return ["O", *(f"{prefix}-{label}" for label in labels for prefix in "BILU")]


def follows_in_bioul(before: str, after: str) -> bool:
    if before[0] in "BI":
        return after[0] in "IL" and after[1:] == before[1:]
    return after[0] in "OBU"
