"""A whole task model, and its file."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from polyseme.data.records import Layout
from polyseme.embedder.record import BilmRecord
from polyseme.errors import ModelError
from polyseme.files import StoredFile, write_stored
from polyseme.tasks.catalogue import TASKS
from polyseme.tasks.example import Example
from polyseme.tasks.frozen import FrozenBilm
from polyseme.tasks.inputs import ElmoUse, Encoded, Inputs, InputShape
from polyseme.tasks.task import Json
from polyseme.tasks.vocabulary import Vocabulary

_KIND = "task model"
_FORMAT_VERSION = 1
_FIXED = "fixed"
_BATCH_TOKENS = 4096  # when predicting, with the padding


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    """All of a model but its weights."""

    task: str
    labels: list[str]
    tokenizer: str
    vocabulary: Vocabulary
    inputs: InputShape
    layers: dict[str, Any]
    dropout: float
    elmo: ElmoUse | None
    bilm: BilmRecord | None
    layout: Layout

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        parts = {
            "vocabulary": Vocabulary,
            "inputs": InputShape,
            "elmo": ElmoUse,
            "bilm": BilmRecord,
            "layout": Layout,
        }
        built = {name: fields[name] and build(**fields[name]) for name, build in parts.items()}
        return cls(**(fields | built))


class Model(nn.Module):
    bilm: FrozenBilm | None = None

    def __init__(self, blueprint: Blueprint, fixed: Tensor | None) -> None:
        super().__init__()
        self.blueprint, self.task = blueprint, TASKS[blueprint.task]
        self.inputs = inputs = Inputs(
            blueprint.vocabulary,
            blueprint.inputs,
            blueprint.elmo,
            dropout=blueprint.dropout,
            fixed=fixed,
        )
        self.network = self.task.network(
            blueprint.labels,
            inputs.input_dim,
            inputs.output_dim,
            blueprint.dropout,
            **blueprint.layers,
        )

    def encode(self, pieces: Sequence[Example]) -> list[Encoded]:
        sides = [[piece.texts[at].words for piece in pieces] for at in range(self.task.n_texts)]
        layers = self.bilm([words for side in sides for words in side]) if self.bilm else []
        n_rows = len(pieces)
        return [self.inputs(side, layers[at * n_rows :][:n_rows]) for at, side in enumerate(sides)]

    def answer(self, examples: Sequence[Example]) -> list[Json]:
        """Always in float32, so that dev scores in training are those of the saved model."""
        divided = list(map(self.task.pieces, examples))
        pieces = [piece for own in divided for piece in own]
        found: dict[int, Any] = {}
        self.eval()
        with torch.no_grad():
            for numbers in _by_length(pieces):
                batch = [pieces[number] for number in numbers]
                found.update(
                    zip(numbers, self.network.predict(self.encode(batch), batch), strict=True)
                )
        predictions = (found[number] for number in range(len(pieces)))
        return [
            self.task.answer(example, [next(predictions) for _ in own], self.blueprint.labels)
            for example, own in zip(examples, divided, strict=True)
        ]

    def write(self, path: Path, notes: Json) -> None:
        tensors = self.state_dict()
        if self.inputs.fixed is not None:
            tensors[_FIXED] = self.inputs.fixed
        header = {"blueprint": asdict(self.blueprint), "mix": self.inputs.learnt_mixes(), **notes}
        arrays = {name: values.detach().cpu().numpy() for name, values in tensors.items()}
        write_stored(path, arrays, kind=_KIND, format_version=_FORMAT_VERSION, header=header)

    @classmethod
    def read(cls, path: Path) -> tuple[Self, Json]:
        """The model, without its biLM, and its header."""
        with StoredFile(path, kind=_KIND, newest_version=_FORMAT_VERSION) as file:
            tensors = {name: torch.tensor(file.read(name)) for name in file.shapes()}
        try:
            with torch.random.fork_rng([]):
                model = cls(
                    Blueprint.from_json(file.header["blueprint"]), tensors.pop(_FIXED, None)
                )
            model.load_state_dict(tensors)
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise ModelError(
                f"{path} is damaged ({error!r}). Copy it or train it again."
            ) from error
        return model, file.header


def read_header(path: Path) -> Json:
    with StoredFile(path, kind=_KIND, newest_version=_FORMAT_VERSION) as file:
        return file.header


def _by_length(pieces: Sequence[Example]) -> Iterator[list[int]]:
    order = sorted(range(len(pieces)), key=lambda number: -pieces[number].n_tokens)
    start = 0
    while start < len(order):
        stop = start + max(_BATCH_TOKENS // pieces[order[start]].n_tokens, 1)
        yield order[start:stop]
        start = stop
