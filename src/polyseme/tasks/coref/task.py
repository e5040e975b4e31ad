"""Coreference: which mentions in a document stand for the same thing."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any, ClassVar

from polyseme.data.annotations.coreference import as_columns, new_document, read_documents
from polyseme.errors import DataError
from polyseme.errors.arguments import argument
from polyseme.metrics.clusters import METRICS, Clusters, cluster_scores
from polyseme.tasks.common.batches import Arrays
from polyseme.tasks.common.config import InputShape, TaskModelConfig
from polyseme.tasks.common.example import Example
from polyseme.tasks.common.segments import merge_short, sentence_cuts, split_long, token_range
from polyseme.tasks.common.task import Json, NetworkRunner, Size, Task
from polyseme.tasks.coref.decoding import count_kept, find_clusters, link, spare_columns
from polyseme.wording import percent

_LONGEST_SEGMENT = 128  # of whole sentences, where they fit
_LONGEST_INSTANCE = 2560
_SOME_SINGLETONS = 0.05  # of the clusters: fewer are slips in data that leaves them out


class Coref(Task):
    """An example's target is its `Document`, if it came in columns. An instance's is clusters."""

    metric = "mean F1"
    answer_keys = ("text", "clusters")
    read = staticmethod(read_documents)
    sizes: ClassVar[Mapping[str, Size]] = {
        "default": Size(
            inputs=InputShape(word_dim=64, character_dim=24, n_filters=96),
            layers={"hidden_dim": 128, "span_dim": 128, "kept": 0.3, "n_antecedents": 30},
            dropout=0.3,
            elmo_dropout=0.3,
            penalty=0.001,
            batch_size=1,
            learning_rate=0.004,
            epochs=30,
        ),
        "paper": Size(
            inputs=InputShape(word_dim=300, character_dim=16, n_filters=100),
            layers={"hidden_dim": 200, "span_dim": 150, "kept": 0.4, "n_antecedents": 100},
            dropout=0.4,
            elmo_dropout=0.5,
            penalty=0,
            batch_size=1,
            learning_rate=0.001,
            epochs=150,
        ),
    }

    def check(self, examples: Sequence[Example], name: str) -> None:
        if not any(len(own) > 1 for example in examples for own in example.target.clusters):
            raise DataError(
                f"{name} has no cluster of two or more mentions. Check {argument('target')}."
            )

    def data_options(self, examples: Sequence[Example]) -> Json:
        sizes = [len(cluster) for example in examples for cluster in example.target.clusters]
        return {"singletons": sizes.count(1) > _SOME_SINGLETONS * len(sizes)}

    def pieces(self, example: Example) -> list[Example]:
        text = example.texts[0].with_plain_quotes()
        return [example._replace(texts=(text.cut(*ends),)) for ends in pairwise(_cuts(example))]

    def training_instances(self, examples: Sequence[Example]) -> Iterable[Example]:
        for example in examples:
            segments, cuts = [piece.texts[0] for piece in self.pieces(example)], _cuts(example)
            for start, stop in pairwise(merge_short(cuts, _LONGEST_INSTANCE)):
                clusters = [
                    [(a - start, b - start) for a, b in cluster if start <= a and b <= stop]
                    for cluster in example.target.clusters
                ]
                texts = segments[bisect_left(cuts, start) : bisect_left(cuts, stop)]
                yield example._replace(texts=tuple(texts), target=list(filter(None, clusters)))

    def features(self, pieces: Sequence[Example], config: TaskModelConfig) -> Arrays:
        lengths = [len(text.words) for piece in pieces for text in piece.texts]
        return {"is_spare": spare_columns(lengths, config.layers["kept"])}

    def decode(self, scores: Arrays, pieces: Sequence[Example], runner: NetworkRunner) -> list[Any]:
        """Each segment's candidate mentions: their ends, vectors and logits."""
        counts = (count_kept(piece.n_tokens, runner.config.layers["kept"]) for piece in pieces)
        names = "ends", "vectors", "logits"
        return [[scores[name][row, :n].copy() for name in names] for row, n in enumerate(counts)]

    def combine(self, pieces: Sequence[Example], decoded: list[Any], runner: NetworkRunner) -> Any:
        return link([piece.texts[0].words for piece in pieces], decoded, runner)

    def answer(self, example: Example, prediction: Any, config: TaskModelConfig) -> Json:
        (text,) = example.texts
        found = find_clusters(prediction, singletons=config.layers["singletons"])
        clusters = [[text.quote(*mention) for mention in cluster] for cluster in found]
        tokens = {"tokens": [*text.words]} if text.is_pretokenized else {}
        return {"text": text.source, "clusters": clusters, **tokens}

    def score(self, examples: Sequence[Example], answers: Sequence[Json]) -> Json:
        pairs: list[tuple[Clusters, Clusters]] = [
            (example.target.clusters, clusters_in_tokens(example, answer))
            for example, answer in zip(examples, answers, strict=True)
        ]
        scores = cluster_scores(pairs)
        return {"score": fmean(own["f1"] for own in scores.values()), **scores}

    def table(self, scores: Json) -> list[list[str]]:
        return [["Metric", "Precision", "Recall", "F1"]] + [
            [name, *(percent(scores[key][figure]) for figure in ("precision", "recall", "f1"))]
            for key, name in METRICS.items()
        ]


def as_conll(example: Example, answer: Json, name: str) -> str:
    (text,) = example.texts
    document = example.target or new_document(name, text.words, sentence_cuts(text))
    return as_columns(document._replace(clusters=clusters_in_tokens(example, answer)))


def clusters_in_tokens(example: Example, answer: Json) -> list[list[tuple[int, int]]]:
    return [
        [token_range(mention["start"], mention["end"], example.texts[0]) for mention in cluster]
        for cluster in answer["clusters"]
    ]


def _cuts(example: Example) -> list[int]:
    (text,) = example.texts
    sentences = example.target.cuts if example.target else sentence_cuts(text)
    return merge_short(split_long(sentences, text.words, _LONGEST_SEGMENT), _LONGEST_SEGMENT)
