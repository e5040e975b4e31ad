"""The ELMo inside a model that AllenNLP trained: `weights.th`, beside a `config.json`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import numpy as np

from polyseme.checkpoint import allennlp
from polyseme.checkpoint.catalogue import ALLENAI_OPTIONS
from polyseme.checkpoint.config import Config
from polyseme.checkpoint.container import Checkpoint, LazyTensors, find_mismatch
from polyseme.checkpoint.options import read_options
from polyseme.checkpoint.side_files import find_named_file, read_json
from polyseme.checkpoint.torch_file import RenamedState, TorchState, open_state
from polyseme.errors import ModelError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn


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
            lambda name: allennlp.read_tensor(name, state),
            lambda name: f"{weights}: {name}",
        )
        yield replace(outline, tensors=tensors)


def _find_bilm(whole: TorchState, weights: Path) -> RenamedState:
    """A model that reads two texts often lists one ELMo under two names."""
    end = allennlp.CHARACTERS
    prefixes = [key.removesuffix(end) for key in whole if key.endswith(end)]
    if not prefixes:
        raise ModelError(f"{weights} holds PyTorch weights, but no ELMo: no key ends in {end}.")
    first, *others = (_owned(whole, prefix) for prefix in prefixes)
    if not all(_are_equal(first, other) for other in others):
        names = ", ".join(prefix.rstrip(".") for prefix in prefixes)
        raise ModelError(
            f"{weights} holds several different ELMos ({names}). "
            "Save a state dict of the one that you want, as a .th file, and give that."
        )
    return first


def _owned(whole: TorchState, prefix: str) -> RenamedState:
    """The part of a task model's state that one `_ElmoBiLm` owns, without its cache of words."""
    starts = f"{prefix}_token_embedder.", f"{prefix}_elmo_lstm."
    keys = (key for key in whole if key.startswith(starts))
    return RenamedState({key.removeprefix(prefix): (whole, key) for key in keys})


def _are_equal(first: RenamedState, second: RenamedState) -> bool:
    return first.shapes == second.shapes and all(
        np.array_equal(first[key], second[key], equal_nan=True) for key in first
    )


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
            f"Assuming ReLU and clips of 3. If that is wrong, name them with {argument('options')}."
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
