"""What a task supplies: its reader, model, metric and output format."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from polyseme.data.records import Record, RecordOptions
from polyseme.errors import UsageError
from polyseme.files import StrPath
from polyseme.report.plain import percent
from polyseme.tasks.example import Example
from polyseme.tasks.inputs import Encoded, InputShape

Json = dict[str, Any]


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
    """Reads a batch, as one `Encoded` for each text of an example. No row affects another.

    It is built from the labels, the input's width, the width of the ELMo that joins its RNN's
    output (or 0), the dropout, and its size's `layers`.
    """

    @abstractmethod
    def loss(self, texts: Sequence[Encoded], pieces: Sequence[Example]) -> Tensor:
        """Summed over the rows."""

    @abstractmethod
    def predict(self, texts: Sequence[Encoded], pieces: Sequence[Example]) -> list[Any]: ...

    def balance(self, lessons: Sequence[Example]) -> None:
        """Learn as if every label were equally common."""
        raise UsageError("--balance is for tasks that give each example one label.")


class Task(ABC):
    metric: ClassVar[str]  # the name of the `score`
    n_texts: ClassVar[int] = 1
    network: ClassVar[type[Network]]
    sizes: ClassVar[Mapping[str, Size]]

    @abstractmethod
    def read(self, path: StrPath, options: RecordOptions, *, needs_label: bool) -> Iterator[Record]:
        """`path` can be opened more than once."""

    @abstractmethod
    def labels(self, example: Example) -> Mapping[str, str]:
        """The labels that an example uses, each with its file and line."""

    @abstractmethod
    def check(self, examples: Sequence[Example], name: str) -> None:
        """Refuse training data that nothing could be learnt from."""

    @abstractmethod
    def pieces(self, example: Example) -> list[Example]:
        """What the network reads in order to answer: parts of a bounded length, and none empty."""

    def lessons(self, examples: Sequence[Example]) -> Iterable[Example]:
        """What the network is trained on."""
        return (piece for example in examples for piece in self.pieces(example))

    @abstractmethod
    def answer(self, example: Example, predictions: Sequence[Any], labels: Sequence[str]) -> Json:
        """A line of `task predict`, from what the network made of each piece."""

    @abstractmethod
    def score(self, examples: Sequence[Example], answers: Sequence[Json]) -> Json:
        """The figures, with the headline as `score`."""

    @abstractmethod
    def table(self, scores: Json) -> list[list[str]]:
        """Those figures, for people. The first row is the header."""


def score_row(name: str, scores: Json, count: int) -> list[str]:
    """A row of a task's table: precision, recall, F1 and how many there were to find."""
    return [name, *(percent(scores[key]) for key in ("precision", "recall", "f1")), f"{count:,}"]
