"""Named entities: a character CNN, biLSTMs and a CRF over BIOUL tags (Peters et al. 2017)."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from polyseme.data.annotations.entities import read_entities
from polyseme.data.annotations.records import Record, RecordOptions
from polyseme.errors import DataError, warn
from polyseme.files import StrPath
from polyseme.metrics.spans import Span, span_scores, spans_of, tags_of
from polyseme.tasks.crf import Crf, follows_in_bioul
from polyseme.tasks.cutting import cuts_within, in_tokens
from polyseme.tasks.example import Example, Text
from polyseme.tasks.inputs import Encoded, InputShape
from polyseme.tasks.layers import BiLstm, SequenceDropout, join
from polyseme.tasks.task import Json, Network, Size, Task, span_table

_LONGEST_PIECE = 150


class Tagger(Network):
    def __init__(
        self,
        labels: Sequence[str],
        input_dim: int,
        output_dim: int,
        dropout: float,
        *,
        hidden_dims: Sequence[int],
    ) -> None:
        super().__init__()
        self._tags = ["O", *(f"{prefix}-{label}" for label in labels for prefix in "BILU")]
        self._ids = {tag: number for number, tag in enumerate(self._tags)}
        widths = [input_dim, *(2 * dim for dim in hidden_dims)]
        self.lstms = nn.ModuleList(map(BiLstm, widths, hidden_dims))
        self.dropout = SequenceDropout(dropout)
        self.output = nn.Linear(widths[-1] + output_dim, len(self._tags))
        self.crf = Crf(self._tags, follows_in_bioul)

    def _emissions(self, text: Encoded) -> Tensor:
        x = text.vectors
        for lstm in self.lstms:
            x = self.dropout(lstm(x, text.mask))
        emissions: Tensor = self.output(join(x, text.at_output))
        return emissions

    def loss(self, texts: Sequence[Encoded], pieces: Sequence[Example]) -> Tensor:
        (text,) = texts
        rows = (tags_of(piece.target, text.mask.shape[1], bioul=True) for piece in pieces)
        tags = torch.tensor([[self._ids[tag] for tag in row] for row in rows])
        return self.crf.loss(self._emissions(text), tags.to(text.mask.device), text.mask).sum()

    def predict(self, texts: Sequence[Encoded], pieces: Sequence[Example]) -> list[list[Span]]:
        """In characters."""
        paths = self.crf.best_paths(self._emissions(texts[0]), texts[0].mask)
        return [
            [
                Span(*piece.texts[0].characters(start, stop), label)
                for start, stop, label in spans_of(self._tags[number] for number in path)
            ]
            for piece, path in zip(pieces, paths, strict=True)
        ]


class Ner(Task):
    """An example's target is spans of characters, and a lesson's is spans of tokens."""

    metric = "F1"
    network = Tagger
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

    def read(self, path: StrPath, options: RecordOptions, *, needs_label: bool) -> Iterator[Record]:
        return read_entities(path, options, needs_label=needs_label)

    def labels(self, example: Example) -> Mapping[str, str]:
        places = example.target.places
        return {span.label: places.get(span.label, example.where) for span in example.target}

    def check(self, examples: Sequence[Example], name: str) -> None:
        if not any(example.target for example in examples):
            raise DataError(f"{name} has no entities to learn from. Check --target.")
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
                "--tokenizer chars."
            )

    def pieces(self, example: Example) -> list[Example]:
        (text,) = example.texts
        cuts = cuts_within(text.words, _LONGEST_PIECE)
        return [example._replace(texts=(text.cut(*ends),)) for ends in pairwise(cuts)]

    def lessons(self, examples: Sequence[Example]) -> Iterable[Example]:
        for example in examples:
            for piece in self.pieces(example):
                yield piece._replace(target=in_tokens(example.target, piece.texts[0]))

    def answer(self, example: Example, predictions: Sequence[Any], labels: Sequence[str]) -> Json:
        (text,) = example.texts
        spans = [span for found in predictions for span in found if span.start < span.stop]
        entities = [
            {"start": start, "end": stop, "label": label, "text": text.source[start:stop]}
            for start, stop, label in spans
        ]
        if not text.came_as_tokens:
            return {"text": text.source, "entities": entities}
        tags = tags_of(in_tokens(spans, text), len(text.words))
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
