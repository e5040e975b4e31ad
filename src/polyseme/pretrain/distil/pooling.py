"""How a model makes a sentence's vector, as the files of sentence-transformers describe it."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

_MODES = {  # by the names in a Pooling module's config
    "cls_token": "cls",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean",  # the same direction
    "max_tokens": "max",
    "lasttoken": "lasttoken",
}
_ACTIVATIONS = {"Identity": nn.Identity, "Tanh": nn.Tanh, "ReLU": nn.ReLU, "GELU": nn.GELU}


class SentencePooling(nn.Module):
    """A model with no such files gets the mean of its pieces, and no prompt.

    Raises:
        ValueError: the model pools in a way that isn't known here.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.modes, self.includes_prompt, self.dense = ["mean"], True, nn.Sequential()
        settings = _read(folder / "config_sentence_transformers.json") or {}
        # Models with prompts for queries and for documents compare like with like as queries.
        name = settings.get("default_prompt_name") or "query"
        self.prompt: str = (settings.get("prompts") or {}).get(name) or ""
        for module in _read(folder / "modules.json") or ():
            kind, place = module["type"].rpartition(".")[2], folder / module["path"]
            if kind == "Pooling":
                self._set_modes(_read(place / "config.json") or {})
            elif kind == "Dense":
                self.dense += _read_dense(place)
            elif kind not in ("Transformer", "Normalize"):
                raise ValueError(f"it has a {kind} module, which polyseme can't run")

    def _set_modes(self, config: dict[str, Any]) -> None:
        flagged = [key.removeprefix("pooling_mode_") for key, on in config.items() if on is True]
        named = config.get("pooling_mode") or [key for key in flagged if key != "include_prompt"]
        names = [named] if isinstance(named, str) else named
        self.modes = [_MODES.get(name, name) for name in names]
        if not self.modes or not set(self.modes) <= set(_MODES.values()):
            raise ValueError(f"its pooling ({', '.join(names)}) is not cls, mean, max or lasttoken")
        self.includes_prompt = config.get("include_prompt", True)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        """Unit vectors from (n_texts, n_pieces, dim) states, padded on the right."""
        pooled = torch.cat([_pool(mode, states, mask[..., None]) for mode in self.modes], dim=1)
        return nn.functional.normalize(self.dense(pooled), dim=1)


def _pool(mode: str, states: Tensor, mask: Tensor) -> Tensor:
    match mode:
        case "cls":
            return states[:, 0]
        case "max":
            return states.masked_fill(~mask, -torch.inf).amax(dim=1)
        case "lasttoken":
            return states[torch.arange(len(states)), mask[..., 0].cumsum(dim=1).argmax(dim=1)]
    return (states * mask).sum(dim=1) / mask.sum(dim=1).clamp(min=1)


def _read_dense(folder: Path) -> nn.Sequential:
    config = _read(folder / "config.json") or {}
    name = config.get("activation_function", "Tanh").rpartition(".")[2]
    if name not in _ACTIVATIONS:
        raise ValueError(f"its Dense module has the activation {name}, which polyseme can't run")
    linear = nn.Linear(config["in_features"], config["out_features"], config.get("bias", True))
    nn.ModuleDict({"linear": linear}).load_state_dict(load_file(folder / "model.safetensors"))
    return nn.Sequential(linear, _ACTIVATIONS[name]())


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else None
