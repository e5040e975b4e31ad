"""A hash that is the same for two files exactly when they give the same vectors."""

import hashlib
import json
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from polyseme.checkpoint.container import Checkpoint, is_lstm_bias, shift_forget_bias


def fingerprint(checkpoint: Checkpoint) -> str:
    """Of the config, the vocabularies and the weights, without the softmax. Users store these."""
    config = checkpoint.config
    outline = [_settings(config), checkpoint.alphabet, checkpoint.words]
    if checkpoint.lowercases_words:
        outline.append("lowercases_words")
    digest = hashlib.sha256(json.dumps(outline, sort_keys=True).encode())
    for name in sorted(checkpoint.shapes()):
        if not name.startswith("softmax."):
            values = checkpoint.tensors[name]
            if is_lstm_bias(name):
                values = shift_forget_bias(values, config.lstm.forget_bias)
            digest.update(np.ascontiguousarray(values, dtype="<f4").data)
    return digest.hexdigest()


def softmax_fingerprint(checkpoint: Checkpoint) -> str:
    """Of the softmax's words and biases, which any training changes. Its weights can be huge."""
    digest = hashlib.sha256("\n".join(checkpoint.vocabulary).encode(errors="surrogatepass"))
    if checkpoint.vocabulary:
        digest.update(checkpoint.tensors["softmax.bias"].astype("<f4").data)
    return digest.hexdigest()


def _settings(value: Any) -> Any:
    """Without the fields that have their defaults, so that a new field changes no hash."""
    if not is_dataclass(value):
        return float(value) if type(value) is int else value  # a clip may be written 3 or 3.0
    return {
        field.name: _settings(getattr(value, field.name))
        for field in fields(value)
        if getattr(value, field.name) != field.default and field.name != "forget_bias"
    }
