"""One tag for each token, such as its part of speech."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any, ClassVar

from polyseme.data.annotations.tagged import read_tagged
from polyseme.errors import DataError
from polyseme.errors.arguments import argument
from polyseme.metrics.classification import Confusion
from polyseme.tasks.common.batches import Arrays
from polyseme.tasks.common.calibration import LogitScaling, fit_platt
from polyseme.tasks.common.config import InputShape, TaskModelConfig
from polyseme.tasks.common.example import Example
from polyseme.tasks.common.segments import cuts_within
from polyseme.tasks.common.task import PREDICTION, Json, NetworkRunner, Size, Task, class_table
from polyseme.tasks.tag.decoding import decode_batch

_LONGEST_PIECE = 150
_MOST_TAGS = 2000  # since the CRF compares every pair of them at each token


class Tagging(Task):
    """What tags and entities share. A prediction is a list of things, each with its probability."""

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

    def pieces(self, example: Example) -> list[Example]:
        (text,) = example.texts
        cuts = cuts_within(text.words, _LONGEST_PIECE)
        return [example._replace(texts=(text.cut(*ends),)) for ends in pairwise(cuts)]

    def combine(self, pieces: Sequence[Example], decoded: list[Any], runner: NetworkRunner) -> Any:
        return list(chain.from_iterable(decoded))


class Tag(Tagging):
    """An example's target is its tokens' tags."""

    metric = "accuracy"
    answer_keys = ("text", "probabilities", "offsets")
    has_rare_labels = True
    read = staticmethod(read_tagged)

    def labels(self, example: Example) -> Mapping[str, str]:
        return dict.fromkeys(example.target, example.where)

    def check(self, examples: Sequence[Example], name: str) -> None:
        tags, fix = {tag for e in examples for tag in e.target}, f"Check {argument('target')}."
        if len(tags) == 1:
            raise DataError(f"{name} has only the tag {min(tags)!r}. {fix}")
        if len(tags) > _MOST_TAGS:
            raise DataError(
                f"{name} has {len(tags):,} distinct tags, and the limit is {_MOST_TAGS:,}. {fix}"
            )

    def training_instances(self, examples: Sequence[Example]) -> Iterable[Example]:
        for example in examples:
            start = 0
            for piece in self.pieces(example):
                yield piece._replace(target=example.target[start : start + piece.n_tokens])
                start += piece.n_tokens

    def decode(self, scores: Arrays, pieces: Sequence[Example], runner: NetworkRunner) -> list[Any]:
        labels = runner.config.labels
        return [
            [(labels[tag], p) for tag, p in zip(path.tags, path.marginals, strict=True)]
            for path in decode_batch(scores, pieces)
        ]

    def calibrate(
        self, examples: Sequence[Example], predictions: Sequence[Any], config: TaskModelConfig
    ) -> LogitScaling:
        truths = chain.from_iterable(example.target for example in examples)
        pairs = zip(truths, chain.from_iterable(predictions), strict=True)
        return fit_platt((p, tag == truth) for truth, (tag, p) in pairs)

    def answer(self, example: Example, prediction: Any, config: TaskModelConfig) -> Json:
        (text,), calibration = example.texts, config.calibration or LogitScaling()
        return {
            "text": text.source,
            "tokens": [text.source[start:stop] for start, stop in text.offsets],
            "tags": [tag for tag, _ in prediction],
            "probabilities": calibration.adjust([p for _, p in prediction]),
            "offsets": list(map(list, text.offsets)),
        }

    def columns(self, answer: Json) -> Json:
        names = {"tags": PREDICTION} | {k: f"{PREDICTION}_{k}" for k in ("tokens", "probabilities")}
        return {name: json.dumps(answer[key], ensure_ascii=False) for key, name in names.items()}

    def score(self, examples: Sequence[Example], answers: Sequence[Json]) -> Json:
        confusion = Confusion()
        for example, answer in zip(examples, answers, strict=True):
            confusion.add(example.target, answer["tags"])
        return {"score": confusion.accuracy, **confusion.summary()}

    def table(self, scores: Json) -> list[list[str]]:
        return class_table(scores, "Tag", "Tokens")
