"""The ELMo inside a model that AllenNLP trained: `weights.th`, beside a `config.json`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyseme.checkpoint import allennlp
from polyseme.checkpoint.catalogue import ALLENAI_OPTIONS
from polyseme.checkpoint.config import Config
from polyseme.checkpoint.container import Checkpoint, LazyTensors, Shapes, find_mismatch
from polyseme.checkpoint.options import read_options
from polyseme.checkpoint.side_files import find_named_file, read_json
from polyseme.checkpoint.torch_file import TorchState, open_state
from polyseme.errors import ModelError, warn


@contextmanager
def open_allennlp(weights: Path, options: Path | None) -> Iterator[Checkpoint]:
    """The weights are those that the task's training left, so a fine-tuned ELMo stays so."""
    with open_state(weights) as whole:
        state = _find_bilm(whole, weights)
        options = options or _find_options(weights)
        config = (
            _read_config(options, weights)
            if options
            else allennlp.infer_config(state.shapes, weights)
        )
        outline = Checkpoint(config=config, tensors={})
        if mismatch := find_mismatch(allennlp.state_shapes(outline), state.shapes):
            fault = f"{options} contradicts {weights}" if options else f"{weights} is no usual ELMo"
            raise ModelError(f"{fault}: {mismatch}.")
        tensors = LazyTensors(
            outline.shapes(),
            lambda name: allennlp.read_tensor(name, state, config),
            lambda name: f"{weights}: {name}",
        )
        yield replace(outline, tensors=tensors)


class _BiLmState(Mapping[str, NDArray[Any]]):
    """The part of a task model's state that one `_ElmoBiLm` owns, without its cache of words."""

    def __init__(self, whole: TorchState, prefix: str) -> None:
        self._whole, self.prefix = whole, prefix
        self.shapes: Shapes = {
            key.removeprefix(prefix): shape
            for key, shape in whole.shapes.items()
            if key.startswith((f"{prefix}_token_embedder.", f"{prefix}_elmo_lstm."))
        }

    def __getitem__(self, key: str) -> NDArray[Any]:
        return self._whole[self.prefix + key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.shapes)

    def __len__(self) -> int:
        return len(self.shapes)

    def equals(self, other: "_BiLmState") -> bool:
        return self.shapes == other.shapes and all(
            np.array_equal(self[key], other[key], equal_nan=True) for key in self
        )


def _find_bilm(whole: TorchState, weights: Path) -> _BiLmState:
    """A model that reads two texts often lists one ELMo under two names."""
    end = allennlp.CHARACTERS
    found = [_BiLmState(whole, key.removesuffix(end)) for key in whole if key.endswith(end)]
    if not found:
        raise ModelError(f"{weights} holds PyTorch weights, but no ELMo: no key ends in {end}.")
    if not all(found[0].equals(other) for other in found[1:]):
        names = ", ".join(state.prefix.rstrip(".") for state in found)
        raise ModelError(
            f"{weights} holds several different ELMos ({names}). "
            "Save a state dict of the one that you want, as a .th file, and give that."
        )
    return found[0]


def _read_config(options: Path, weights: Path) -> Config:
    config = read_options(options, {}, always_projects=True)
    if config.cnn is None:
        raise ModelError(f"{options} contradicts {weights}: it has no char_cnn.")
    return replace(config, lstm=replace(config.lstm, forget_bias=0.0))


def _find_options(weights: Path) -> Path | None:
    """Until 1.0, an archive had copies of its files in fta/. Later ones only name them."""
    folder = weights.parent
    if copies := sorted(folder.glob("fta/[!.]*options_file")):
        return copies[0]
    experiment = folder / "config.json"
    named: list[str] = []
    if experiment.is_file():
        # The class that embeds tokens has the original model for its default.
        named = list(_options_files(read_json(experiment, "an AllenNLP experiment")))
        if not named:
            return None
    for name in named or ["options.json"]:
        if path := find_named_file(name, folder):
            return path
    if not any(PureWindowsPath(name).name in ALLENAI_OPTIONS for name in named):
        warn(
            f"Can't find the ELMo's options ({', '.join(named) or 'no config.json names them'}). "
            "Assuming ReLU and clips of 3. If that is wrong, name them with --options."
        )
    return None


def _options_files(node: object) -> Iterator[str]:
    if isinstance(node, dict):
        if isinstance(name := node.get("options_file"), str):
            yield name
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _options_files(child)
