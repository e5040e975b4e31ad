"""The checkpoints that bilm-tf writes as it trains. Unlike its dumps, they have the softmax."""

import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from polyseme.checkpoint.datasets import Datasets
from polyseme.checkpoint.tf_bundle import Bundle
from polyseme.errors import ModelError
from polyseme.errors.warnings import warn

# Optimisers keep their slots below a variable's name, so these match whole names.
_PLAIN = re.compile(r"lm/(char_embed|embedding|softmax/[Wb]|CNN(?:_high_\d+|_proj)?/\w+)")
_LSTM = re.compile(r"lm/(RNN_\d)/rnn/(?:multi_rnn_cell/cell_(\d+)/)?lstm_cell/(.*)")
_LSTM_PARTS = {
    "kernel": "W_0",
    "bias": "B",
    "projection/kernel": "W_P_0",
    # Before TensorFlow 1.2.
    "weights": "W_0",
    "biases": "B",
    "projection/weights": "W_P_0",
}


def open_variables(index: Path) -> Datasets:
    """The variables, under the names that bilm-tf's dump gives them."""
    bundle = Bundle(index)
    variables = {dataset: name for name in bundle.shapes if (dataset := _dataset_name(name))}
    if not any(name.startswith("RNN_1/") for name in variables):
        raise ModelError(
            f"{index} is a TensorFlow checkpoint, but not of a bidirectional model that bilm-tf "
            "trained: it has no lm/RNN_1."
        )
    if "embedding" in variables and "softmax/b" in variables:
        variables.setdefault("softmax/W", variables["embedding"])  # share_embedding_softmax
    shapes = {dataset: bundle.shapes[name] for dataset, name in variables.items()}
    return Datasets(index, shapes, lambda dataset: bundle.read(variables[dataset]))


def newest_index(indexes: Sequence[Path]) -> Path:
    """Of one folder's checkpoints, the one that its file `checkpoint` names, or else the last."""
    last = max(indexes, key=lambda path: [int(n) for n in re.findall("[0-9]{1,18}", path.stem)])
    pointer = last.with_name("checkpoint")
    text = pointer.read_text(encoding="utf-8", errors="replace") if pointer.is_file() else ""
    if not (match := re.search(r'(?<!all_)model_checkpoint_path: *"(.*)"', text)):
        return last
    # The path is often absolute, and the trainer's. Windows' rules know both kinds of slash.
    name = f"{PureWindowsPath(match[1]).name}.index"
    if named := [path for path in indexes if path.name == name]:
        return named[0]
    warn(f"{pointer} names {name}, which isn't there. Using {last.name}.")
    return last


def _dataset_name(variable: str) -> str | None:
    if match := _PLAIN.fullmatch(variable):
        return match[1]
    if (match := _LSTM.fullmatch(variable)) and match[3] in _LSTM_PARTS:
        wrapper = f"MultiRNNCell/Cell{match[2]}/" if match[2] else ""
        return f"{match[1]}/RNN/{wrapper}LSTMCell/{_LSTM_PARTS[match[3]]}"
    return None
