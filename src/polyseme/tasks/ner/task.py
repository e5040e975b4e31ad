"""Named entities."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from polyseme.data.annotations.entities import read_entities
from polyseme.errors import DataError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn
from polyseme.metrics.spans import Span, span_scores, spans_of, tags_of
from polyseme.tasks.common.config import InputShape, TaskModelConfig
from polyseme.tasks.common.example import Example, Text
from polyseme.tasks.common.segments import cuts_within, token_spans
from polyseme.tasks.common.task import Json, Size, Task, span_table
from polyseme.tasks.ner.decoding import best_paths, bioul_tags

_LONGEST_PIECE = 150


class Ner(Task):
    """An example's target is spans of characters, and an instance's is spans of tokens."""

    metric = "F1"
    answer_keys = ("text", "entities")
    read = staticmethod(read_entities)
    sizes: ClassVar[Mapping[str, Size]] = {
        "default": Size(
            inputs=InputShape(word_dim=64, character_dim=24, n_filters=96),
            layers={"hidden_dims": [128, 96]},
            dropout=0.3,
            elmo_dropout=0.3,
            penalty=0.001,
            batch_size=48,
            learning_rate=0.003,
            epochs=15,
        ),
        "paper": Size(
            inputs=InputShape(word_dim=50, character_dim=16, n_filters=128),
            layers={"hidden_dims": [200, 200]},
            dropout=0.5,
            elmo_dropout=0.5,
            penalty=0.1,
            batch_size=64,
            learning_rate=0.001,
            epochs=75,
        ),
    }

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

    def pieces(self, example: Example) -> list[Example]:
        (text,) = example.texts
        cuts = cuts_within(text.words, _LONGEST_PIECE)
        return [example._replace(texts=(text.cut(*ends),)) for ends in pairwise(cuts)]

    def training_instances(self, examples: Sequence[Example]) -> Iterable[Example]:
        for example in examples:
            for piece in self.pieces(example):
                yield piece._replace(target=token_spans(example.target, piece.texts[0]))

    def decode(self, scores: Any, pieces: Sequence[Example], config: TaskModelConfig) -> list[Any]:
        """From emissions and transitions to each piece's spans of characters."""
        (emissions, moves), tags = scores, bioul_tags(config.labels)
        paths = best_paths(emissions, moves, np.array([piece.n_tokens for piece in pieces]))
        return [
            [
                Span(*piece.texts[0].characters(start, stop), label)
                for start, stop, label in spans_of(tags[number] for number in path)
            ]
            for piece, path in zip(pieces, paths, strict=True)
        ]

    def answer(self, example: Example, predictions: Any, config: TaskModelConfig) -> Json:
        (text,) = example.texts
        spans = [span for found in predictions for span in found if span.start < span.stop]
        entities = [
            {"start": start, "end": stop, "label": label, "text": text.source[start:stop]}
            for start, stop, label in spans
        ]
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
