"""What a task supplies: its reader, model, metric and output format."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from torch import Tensor, nn

from polyseme.data.annotations.records import Record, RecordOptions
from polyseme.errors import UsageError
from polyseme.files import StrPath
from polyseme.report.plain import percent
from polyseme.tasks.example import Example
from polyseme.tasks.inputs import Encoded, InputShape

Json = dict[str, Any]
_Item = TypeVar("_Item")


@dataclass(frozen=True, kw_only=True)
class Size:
    """A model's shape and the way it is trained. Each can be overridden but the shape."""

    inputs: InputShape
    layers: Mapping[str, Any]  # the network's own keyword arguments
    dropout: float
    elmo_dropout: float
    penalty: float
    batch_size: int
    learning_rate: float
    epochs: float


class Network(nn.Module, ABC):
    """Reads a batch, as one `Encoded` for each text of an example. No piece affects another.

    A lesson may have more texts than an example. They are further rows of the last `Encoded`.

    It is built from the labels, the input's width, the width of the ELMo that joins its RNN's
    output (or 0), the dropout, its size's `layers`, and what the task measured in the data.
    """

    @abstractmethod
    def loss(self, texts: Sequence[Encoded], pieces: Sequence[Example]) -> Tensor:
        """Summed over the pieces."""

    @abstractmethod
    def predict(self, texts: Sequence[Encoded], pieces: Sequence[Example]) -> list[Any]: ...

    def conclude(self, pieces: Sequence[Example], predictions: list[Any]) -> list[Any]:
        """Whatever takes all of one example's pieces together."""
        return predictions

    def balance(self, lessons: Sequence[Example]) -> None:
        """Learn as if every label were equally common."""
        raise UsageError("--balance is for tasks that give each example one label.")


class Task(ABC):
    metric: ClassVar[str]  # the name of the `score`
    text_names: ClassVar[tuple[str, ...]] = ("text",)
    dev_tokens: ClassVar[int] = 60_000  # that are scored during training
    has_rare_labels: ClassVar[bool] = False  # so that one that training lacks is no mistake
    network: ClassVar[type[Network]]
    sizes: ClassVar[Mapping[str, Size]]

    @abstractmethod
    def read(self, path: StrPath, options: RecordOptions, *, needs_label: bool) -> Iterator[Record]:
        """`path` can be opened more than once."""

    def labels(self, example: Example) -> Mapping[str, str]:
        """The labels that an example uses, each with its file and line."""
        return {}

    @abstractmethod
    def check(self, examples: Sequence[Example], name: str) -> None:
        """Refuse training data that nothing could be learnt from."""

    def measure(self, examples: Sequence[Example]) -> Json:
        """The network's arguments that depend on the training data."""
        return {}

    def kin(self, example: Example) -> Hashable:
        """Equal for examples that mustn't be divided between training and dev."""
        return tuple(text.words for text in example.texts)

    @abstractmethod
    def pieces(self, example: Example) -> list[Example]:
        """What the network reads in order to answer: parts of a bounded length, and none empty."""

    def lessons(self, examples: Sequence[Example]) -> Iterable[Example]:
        """What the network is trained on."""
        return (piece for example in examples for piece in self.pieces(example))

    @abstractmethod
    def answer(self, example: Example, predictions: Sequence[Any], labels: Sequence[str]) -> Json:
        """A line of `task predict`, from what the network made of each piece."""

    def as_conll(self, example: Example, answer: Json, name: str) -> str:
        raise UsageError("Only a coref model writes CoNLL. The others write JSON Lines.")

    @abstractmethod
    def score(self, examples: Sequence[Example], answers: Sequence[Json]) -> Json:
        """The figures, with the headline as `score`."""

    @abstractmethod
    def table(self, scores: Json) -> list[list[str]]:
        """Those figures, for people. The first row is the header."""


def in_groups(items: Sequence[_Item], most: int) -> list[Sequence[_Item]]:
    """As few as can be, and as even."""
    n_groups = math.ceil(len(items) / most)
    return [items[first::n_groups] for first in range(n_groups)]


def span_table(scores: Json, kinds: str, spans: str) -> list[list[str]]:
    """Of `span_scores`, with these two words in the header."""
    return [[kinds, "Precision", "Recall", "F1", spans]] + [
        score_row(name, row, row["n_spans"])
        for name, row in (*scores["types"].items(), ("all", scores))
    ]


def score_row(name: str, scores: Json, count: int) -> list[str]:
    """A row of a task's table: precision, recall, F1 and how many there were to find."""
    return [name, *(percent(scores[key]) for key in ("precision", "recall", "f1")), f"{count:,}"]
