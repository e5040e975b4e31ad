"""What a task supplies: its reader, decoder, metric and output format."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from polyseme.data.annotations.records import UNKNOWN_LAYOUT, Layout, Record
from polyseme.data.options import ReadOptions
from polyseme.files import StrPath
from polyseme.tasks.common.batches import Arrays
from polyseme.tasks.common.calibration import LogitScaling
from polyseme.tasks.common.config import InputShape, TaskModelConfig
from polyseme.tasks.common.example import Example
from polyseme.wording import percent

Json = dict[str, Any]
PREDICTION = "prediction"  # the first column that is added to a table
_Item = TypeVar("_Item")


@dataclass(frozen=True, kw_only=True)
class Size:
    """A model's shape and the way it is trained. Flags can override all but the shape."""

    inputs: InputShape
    layers: Mapping[str, Any]  # the network's own keyword arguments
    dropout: float
    elmo_dropout: float
    penalty: float
    batch_size: int
    learning_rate: float
    epochs: float


class NetworkRunner(ABC):
    """A trained network, in PyTorch or ONNX Runtime. Threads may share it."""

    config: TaskModelConfig
    batch_tokens: int  # that suit one pass, with their padding
    n_workers = 1  # threads that should each run a batch

    @abstractmethod
    def first_pass(self, given: Arrays) -> Arrays:
        """The scores of a batch of pieces."""

    @abstractmethod
    def second_pass(self, given: Arrays) -> Arrays:
        """The scores of what a task has chosen by those: predicates' roles, or spans' links."""


class Task(ABC):
    """An example is turned into instances to train on, and divided into pieces to predict.

    To predict, the network scores a batch of pieces and `decode` reads those scores. Then `combine`
    makes one prediction of an example's pieces, and `answer` words it for the user.
    """

    metric: ClassVar[str]  # the name of the `score`
    answer_keys: ClassVar[tuple[str, ...]]  # that every answer starts with
    text_names: ClassVar[tuple[str, ...]] = ("text",)
    dev_tokens: ClassVar[int] = 60_000  # that are scored during training
    has_rare_labels: ClassVar[bool] = False  # if so, dev may have a label that training lacks
    sizes: ClassVar[Mapping[str, Size]]

    @abstractmethod
    def read(
        self,
        path: StrPath,
        options: ReadOptions,
        *,
        needs_label: bool,
        trained: Layout = UNKNOWN_LAYOUT,
    ) -> Iterator[Record]:
        """`path` can be opened more than once. `trained` is the first training file's layout."""

    def labels(self, example: Example) -> Mapping[str, str]:
        """The labels that an example uses, each with its file and line."""
        return {}

    @abstractmethod
    def check(self, examples: Sequence[Example], name: str) -> None:
        """Refuse training data that nothing could be learnt from."""

    def data_options(self, examples: Sequence[Example]) -> Json:
        """The network's arguments that depend on the training data."""
        return {}

    def group_key(self, example: Example) -> Hashable:
        """Equal for examples that mustn't be divided between training and dev."""
        return tuple(text.words for text in example.texts)

    @abstractmethod
    def pieces(self, example: Example) -> list[Example]:
        """What the network reads in order to answer: parts of bounded length, none empty."""

    def training_instances(self, examples: Sequence[Example]) -> Iterable[Example]:
        """What the network is trained on."""
        return (piece for example in examples for piece in self.pieces(example))

    def features(self, pieces: Sequence[Example], config: TaskModelConfig) -> Arrays:
        """What the network reads of a batch of pieces or instances, beside their texts."""
        return {}

    @abstractmethod
    def decode(self, scores: Arrays, pieces: Sequence[Example], runner: NetworkRunner) -> list[Any]:
        """A result for each piece of a batch, from the outputs of the network's first pass."""

    def combine(self, pieces: Sequence[Example], decoded: list[Any], runner: NetworkRunner) -> Any:
        """An example's prediction, from its pieces' results."""
        return decoded

    def calibrate(
        self, examples: Sequence[Example], predictions: Sequence[Any], config: TaskModelConfig
    ) -> LogitScaling:
        """Fit the probabilities that `answer` gives to how often these predictions are right."""
        return LogitScaling()

    @abstractmethod
    def answer(self, example: Example, prediction: Any, config: TaskModelConfig) -> Json:
        """A line of `task predict`."""

    def columns(self, answer: Json) -> Json:
        """An answer as cells of a table."""
        return {PREDICTION: json.dumps(answer[self.answer_keys[-1]], ensure_ascii=False)}

    @abstractmethod
    def score(self, examples: Sequence[Example], answers: Sequence[Json]) -> Json:
        """The figures, with the headline as `score`."""

    @abstractmethod
    def table(self, scores: Json) -> list[list[str]]:
        """Those figures, for people. The first row is the header."""


def split_evenly(items: Sequence[_Item], most: int) -> list[Sequence[_Item]]:
    """The fewest groups of at most `most` items, of nearly equal sizes."""
    n_groups = math.ceil(len(items) / most)
    return [items[first::n_groups] for first in range(n_groups)]


def span_table(scores: Json, kinds: str, spans: str) -> list[list[str]]:
    """A table of `span_scores`. `kinds` and `spans` head its first and last columns."""
    return [[kinds, "Precision", "Recall", "F1", spans]] + [
        _score_row(name, row, row["n_spans"])
        for name, row in (*scores["types"].items(), ("all", scores))
    ]


def class_table(scores: Json, classes: str, rows: str) -> list[list[str]]:
    """A table of a `Confusion`'s summary. `classes` and `rows` head its first and last columns."""
    return [[classes, "Precision", "Recall", "F1", rows]] + [
        _score_row(name, row, row["n_rows"]) for name, row in scores["classes"].items()
    ]


def _score_row(name: str, scores: Json, count: int) -> list[str]:
    """A row of a task's table: precision, recall, F1 and how many there were to find."""
    return [name, *(percent(scores[key]) for key in ("precision", "recall", "f1")), f"{count:,}"]
