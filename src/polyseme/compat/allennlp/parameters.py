"""Parameters as AllenNLP has them, run by the modules of `polyseme.nn`.

Users' state dicts, optimisers, regularisers and hooks all go by AllenNLP's names and shapes, so
those are the real parameters. Each call lends them to our modules, rearranged differentiably: the
twin in PyTorch of `checkpoint.allennlp.read_tensor`.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from operator import attrgetter
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from polyseme.arrays import Floats
from polyseme.checkpoint import DIRECTIONS, Checkpoint, Config
from polyseme.nn import BiLM
from polyseme.nn.encoder import TokenEncoder
from polyseme.nn.recurrence import LstmState

# Kept outside the modules, so that their copies and pickles don't have the weights twice.
_FROZEN: WeakKeyDictionary[nn.Module, tuple[object, dict[str, Tensor]]] = WeakKeyDictionary()


def add_parameters(
    module: nn.Module, state: Mapping[str, Floats], prefix: str, *, requires_grad: bool
) -> None:
    """Give a module the arrays whose keys have this prefix, with a submodule for each dot."""
    for key, values in state.items():
        if key.startswith(prefix):
            *path, leaf = key.removeprefix(prefix).split(".")
            owner = module
            for name in path:
                if not hasattr(owner, name):
                    owner.add_module(name, nn.ModuleList() if name == "_layers" else nn.Module())
                owner = owner.get_submodule(name)
            owner.register_parameter(leaf, nn.Parameter(torch.from_numpy(values), requires_grad))


def encode(module: nn.Module, config: Config, ids: Tensor) -> Tensor:
    """(n_words, projection_dim), from AllenNLP's character ids and a module that has its CNN."""

    def get(name: str) -> Tensor:
        tensor: Tensor = attrgetter(name)(module)
        return tensor

    # Moving the row for "no token" to the end gives every other character the `Speller`'s id.
    table = get("_char_embedding_weights").roll(-1, dims=0)
    weights = {"characters": table}
    encoder = TokenEncoder(_without_weights(config), use_kernels=True)
    for group in range(len(encoder.filters)):
        weights[f"filters.{group}.weight"] = get(f"char_conv_{group}.weight").permute(2, 1, 0)
        weights[f"filters.{group}.bias"] = get(f"char_conv_{group}.bias")
    for leaf in ("weight", "bias"):
        for layer in range(len(encoder.highways)):
            transform, gate = get(f"_highways._layers.{layer}.{leaf}").chunk(2)
            weights[f"highways.{layer}.{leaf}"] = torch.cat([transform, -gate]).t()
        if config.projects_tokens:
            weights[f"projection.{leaf}"] = get(f"_projection.{leaf}").t()
    characters = ((ids - 1) % len(table)).int()
    vectors: Tensor = functional_call(encoder, weights, (characters, ids[:, 0]), strict=True)
    return vectors


def recur(
    module: nn.Module, config: Config, vectors: Tensor, lengths: Tensor, state: LstmState
) -> tuple[Tensor, LstmState]:
    """`BiLM.run` on (n_tokens, projection_dim) inputs, with a module that has AllenNLP's LSTMs."""
    weights = _lstm_weights(module, config)
    ids = torch.arange(len(vectors), device=vectors.device).expand(2, -1)
    layers, last = functional_call(
        _Run(_without_weights(config)), weights, (vectors, ids, lengths, state)
    )
    return layers, last


def _lstm_weights(module: nn.Module, config: Config) -> dict[str, Tensor]:
    """On a CPU, rearranging takes longer than reading a sentence, so frozen weights are kept."""
    parameters = list(module.parameters())
    if not parameters or any(p.requires_grad or not p.is_cpu for p in parameters):
        _FROZEN.pop(module, None)
        return _rearrange_lstms(module, config)
    # A write through `.data` leaves the version alone, but shows in the sum.
    stamp = [(p.data_ptr(), p.is_inference() or p._version, p.sum().item()) for p in parameters]
    if (kept := _FROZEN.get(module)) is None or kept[0] != stamp:
        with torch.inference_mode(False):  # a later call may need gradients through them
            weights = _rearrange_lstms(module, config)
            kept = _FROZEN[module] = stamp, {k: v.contiguous() for k, v in weights.items()}
    return kept[1]


def _rearrange_lstms(module: nn.Module, config: Config) -> dict[str, Tensor]:
    def both(layer: int, name: str) -> list[Tensor]:
        return [attrgetter(f"{direction}_layer_{layer}.{name}")(module) for direction in DIRECTIONS]

    weights = {}
    for layer in range(config.lstm.n_layers):
        ours = f"lstm.layers.{layer}"
        halves = (both(layer, f"{part}_linearity.weight") for part in ("input", "state"))
        blocks = [_swap_gates(half) for pair in zip(*halves, strict=True) for half in pair]
        weights[f"{ours}.weight"] = torch.cat(blocks).unflatten(0, (2, -1))
        biases = both(layer, "state_linearity.bias")
        weights[f"{ours}.bias"] = torch.stack(list(map(_swap_gates, biases)))
        if config.lstm.has_projection:
            weights[f"{ours}.projection"] = torch.stack(both(layer, "state_projection.weight")).mT
    return weights


class _Run(BiLM):
    forward = BiLM._run  # type: ignore[assignment]  # functional_call calls nothing else


def _without_weights(config: Config) -> Checkpoint:
    """For a module that is all borrowed weights. Each call makes its own, so threads can't meet."""
    lstm = replace(config.lstm, forget_bias=0.0)  # AllenNLP's bias includes it
    tensors: dict[str, Floats] = defaultdict(lambda: np.zeros(1, dtype=np.float32))
    return Checkpoint(config=replace(config, lstm=lstm), tensors=tensors)


def _swap_gates(values: Tensor) -> Tensor:
    """Transposed, with the candidate before the forget gate."""
    input_gate, forget_gate, candidate, output_gate = values.t().chunk(4, dim=-1)
    return torch.cat([input_gate, candidate, forget_gate, output_gate], dim=-1)
