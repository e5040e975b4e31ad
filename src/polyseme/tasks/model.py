"""A whole task model, and its file."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from polyseme.data.annotations.records import Layout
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
_BATCHES_AHEAD = 4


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

    def read_ahead(self, pieces: Iterable[Example]) -> None:
        """Embed the texts of the next few batches together."""
        if self.bilm:
            self.bilm.hold([text.words for piece in pieces for text in piece.texts])

    def encode(self, pieces: Sequence[Example]) -> list[Encoded]:
        last = len(self.task.text_names) - 1
        sides = [[piece.texts[at].words for piece in pieces] for at in range(last)]
        sides.append([text.words for piece in pieces for text in piece.texts[last:]])
        layers = iter(self.bilm([words for side in sides for words in side]) if self.bilm else [])
        return [self.inputs(side, list(islice(layers, len(side)))) for side in sides]

    @torch.no_grad()
    def answer(self, examples: Sequence[Example]) -> list[Json]:
        """Always in float32, so that dev scores in training are those of the saved model."""
        divided = list(map(self.task.pieces, examples))
        pieces = [piece for own in divided for piece in own]
        found: dict[int, Any] = {}
        self.eval()
        batches = list(_by_length(pieces))
        for at, numbers in enumerate(batches):
            if at % _BATCHES_AHEAD == 0:
                self.read_ahead(pieces[n] for n in chain(*batches[at : at + _BATCHES_AHEAD]))
            batch = [pieces[number] for number in numbers]
            found.update(zip(numbers, self.network.predict(self.encode(batch), batch), strict=True))
        self.read_ahead([])
        predictions, answers = (found.pop(number) for number in range(len(pieces))), []
        for example, own in zip(examples, divided, strict=True):
            concluded = self.network.conclude(own, list(islice(predictions, len(own))))
            answers.append(self.task.answer(example, concluded, self.blueprint.labels))
        return answers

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
    """Pieces with the same first text are neighbours, so that it is embedded once."""
    firsts = [piece.texts[0].words for piece in pieces]
    batch: list[int] = []
    longest = 0
    for number in sorted(range(len(pieces)), key=lambda n: (-len(firsts[n]), firsts[n])):
        longest = max(longest, pieces[number].n_tokens)
        if batch and longest * (len(batch) + 1) > _BATCH_TOKENS:
            yield batch
            batch, longest = [], pieces[number].n_tokens
        batch.append(number)
    if batch:
        yield batch
