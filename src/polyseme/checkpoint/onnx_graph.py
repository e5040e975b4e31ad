"""A biLM as an ONNX graph, for other languages and runtimes.

The guide to shipping describes its inputs. ONNX's LSTM has no projection, so a layer is a `Scan`.
"""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from polyseme.checkpoint.container import DIRECTIONS, Checkpoint, Linear, LstmWeights
from polyseme.errors import ModelError
from polyseme.files.onnx import OPSET, write_onnx
from polyseme.text import BEGIN, END

_FORMAT_VERSION = 1
_IR_VERSION = 8  # the oldest that has this operator set
_LARGEST_FILE = 2_000_000_000  # that Protobuf can write


class _Graph:
    """Values are names. Arrays and lists among an operator's inputs become constants."""

    def __init__(self, numbers: Iterator[int]) -> None:
        self.nodes, self.constants, self.numbers = list[Any](), list[Any](), numbers

    def __call__(self, operator: str, *inputs: Any, n_outputs: int = 1, **attributes: Any) -> Any:
        outputs = [f"{operator}_{next(self.numbers)}" for _ in range(n_outputs)]
        names = [own if isinstance(own, str) else self._constant(own) for own in inputs]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs if n_outputs > 1 else outputs[0]

    def linear(self, x: str, weights: Linear) -> Any:
        return self("Add", self("MatMul", x, weights.weight), weights.bias)

    def clip(self, x: str, limit: float | None) -> Any:
        return x if limit is None else self("Clip", x, np.float32(-limit), np.float32(limit))

    def output(self, x: str, name: str, shape: list[Any] | None = None) -> Any:
        self.nodes.append(helper.make_node("Identity", [x], [name]))
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    def finish(self, name: str, inputs: list[Any], outputs: list[Any]) -> Any:
        return helper.make_graph(self.nodes, name, inputs, outputs, self.constants)

    def _constant(self, value: Any) -> str:
        array = np.asarray(value, dtype=np.int64 if isinstance(value, list) else None)
        self.constants.append(numpy_helper.from_array(array, name := f"c{next(self.numbers)}"))
        return name


def write_bilm(checkpoint: Checkpoint, path: Path, kind: str) -> None:
    config, cnn, op = checkpoint.config, checkpoint.config.cnn, _Graph(count())
    n_values = checkpoint.n_parameters - len(checkpoint.vocabulary) * config.lstm.projection_dim
    if 4 * n_values > _LARGEST_FILE:
        raise ModelError("This model is too large for one ONNX file, which holds up to 2 GB.")
    shapes: dict[str, list[Any]] = {"word_ids": ["batch", "time"]} if config.word_dim else {}
    if cnn:
        shapes["character_ids"] = ["batch", "time", cnn.max_characters]
    inputs = [helper.make_tensor_value_info(n, TensorProto.INT64, s) for n, s in shapes.items()]
    ids = op("Gather", "character_ids", np.int64(0), axis=2) if cnn else "word_ids"
    is_real = op("Greater", ids, np.int64(0))  # (batch, time)
    lengths = op("ReduceSum", op("Cast", is_real, to=TensorProto.INT64), [1], keepdims=0)

    layers = _layers(op, checkpoint, _token_vectors(op, checkpoint), op("Shape", ids), lengths)
    layers = op("Where", op("Unsqueeze", is_real, [2]), layers, np.float32(0))
    divisors = op(
        "Max", op("Cast", op("Unsqueeze", lengths, [1]), to=TensorProto.FLOAT), np.float32(1)
    )
    means = op("Div", op("ReduceSum", layers, [2], keepdims=0), divisors)  # (layer, batch, dim)
    if checkpoint.has_sentence_map:
        joined = op("Flatten", op("Transpose", means, perm=[1, 0, 2]))
        has_tokens = op("Greater", op("Unsqueeze", lengths, [1]), np.int64(0))
        mapped = op.linear(joined, checkpoint.linear("sentence"))
        sentences = op("Where", has_tokens, mapped, np.float32(0))
    else:
        sentences = op("ReduceMean", means, axes=[0], keepdims=0)
    outputs = [
        op.output(layers, "layers", [config.lstm.n_layers + 1, "batch", "time", config.dim]),
        op.output(sentences, "sentences", ["batch", config.dim]),
    ]
    model = helper.make_model(
        op.finish("biLM", inputs, outputs),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=_IR_VERSION,
    )
    write_onnx(path, model, kind=kind, format_version=_FORMAT_VERSION, header=_header(checkpoint))


def _header(checkpoint: Checkpoint) -> dict[str, Any]:
    """All that a caller needs in order to spell words."""
    config = checkpoint.config
    max_characters = config.cnn.max_characters if config.cnn else 0
    longest = config.longest_word or (max_characters - 2 if checkpoint.alphabet else None)
    return {
        "tokenizer": checkpoint.tokenizer,
        "max_characters": max_characters,
        "alphabet": checkpoint.alphabet,
        "words": checkpoint.words,
        "markers": config.markers[:2],
        "unknown_word": config.markers[2],
        "lowercases_words": checkpoint.lowercases_words,
        "longest_word": longest,
    }


def _token_vectors(op: _Graph, checkpoint: Checkpoint) -> Any:
    """(2 + batch * time, projection_dim): those of the two sentence markers, then the tokens'."""
    config, markers, features = checkpoint.config, checkpoint.speller()([BEGIN, END]), []

    def look_up(table: str, name: str, first_rows: Any) -> Any:
        """The inputs count from 1. Padding gets the table's last row, and is masked later."""
        rows = op("Reshape", op("Sub", name, np.int64(1)), [-1, *first_rows.shape[1:]])
        rows = op("Concat", first_rows.astype(np.int64), rows, axis=0)
        return op("Gather", checkpoint.tensors[table], rows)

    if config.word_dim:
        features.append(look_up("words", "word_ids", markers.word_ids))
    if config.cnn:
        x = op(
            "Transpose", look_up("characters", "character_ids", markers.characters), perm=[0, 2, 1]
        )
        groups = [
            op("ReduceMax", op("Conv", x, weight.transpose(2, 1, 0), bias), axes=[2], keepdims=0)
            for weight, bias in checkpoint.filters()
        ]
        x = op(config.cnn.activation.title(), op("Concat", *groups, axis=1))
        for highway in checkpoint.highways():
            transform, gate = op("Split", op.linear(x, highway), axis=1, n_outputs=2)
            x = op("Add", x, op("Mul", op("Sigmoid", gate), op("Sub", op("Relu", transform), x)))
        features.append(x)
    x = op("Concat", *features, axis=1)
    return op.linear(x, checkpoint.linear("projection")) if config.projects_tokens else x


def _layers(op: _Graph, checkpoint: Checkpoint, vectors: str, shape: str, lengths: str) -> Any:
    """(n_layers + 1, batch, time, dim). Each direction reads its marker before the tokens."""
    config, halves = checkpoint.config.lstm, []
    width, n_rows = [config.projection_dim], op("Slice", shape, [0], [1])

    def after(x: str, n_first: int, axis: int) -> Any:
        return op("Slice", x, [n_first], [np.iinfo(np.int64).max], [axis])

    def reverse(x: str) -> Any:
        return op("ReverseSequence", x, lengths, time_axis=0, batch_axis=1)

    tokens = op("Reshape", after(vectors, 2, 0), op("Concat", shape, width, axis=0))
    tokens = op("Transpose", tokens, perm=[1, 0, 2])  # (time, batch, projection_dim)
    for is_backward, direction in enumerate(DIRECTIONS):
        marker = op("Gather", vectors, np.int64(is_backward))
        marker = op("Expand", marker, op("Concat", [1], n_rows, width, axis=0))
        x = op("Concat", marker, reverse(tokens) if is_backward else tokens, axis=0)
        outputs = [tokens]
        for layer in range(config.n_layers):
            read = _lstm(op, checkpoint, checkpoint.lstm(direction, layer), x, n_rows)
            x = op("Add", read, x) if config.skip_connections and layer > 0 else read
            outputs.append(reverse(after(x, 1, 0)) if is_backward else after(x, 1, 0))
        halves.append(op("Concat", *(op("Unsqueeze", own, [0]) for own in outputs), axis=0))
    return op("Transpose", op("Concat", *halves, axis=3), perm=[0, 2, 1, 3])


def _lstm(op: _Graph, checkpoint: Checkpoint, weights: LstmWeights, x: str, n_rows: str) -> Any:
    """From (time, batch, projection_dim) to the same."""
    config, step = checkpoint.config.lstm, _Graph(op.numbers)
    from_input, from_hidden = np.split(weights.weight, 2)
    names = [f"{name}_{next(op.numbers)}" for name in ("cell", "hidden", "gates")]
    cell, hidden, gates = names
    gates = step("Add", gates, step("MatMul", hidden, from_hidden))
    input_gate, candidate, forget_gate, output_gate = step("Split", gates, axis=1, n_outputs=4)
    added = step("Mul", step("Sigmoid", input_gate), step("Tanh", candidate))
    cell = step("Add", step("Mul", step("Sigmoid", forget_gate), cell), added)
    cell = step.clip(cell, config.cell_clip)
    hidden = step("Mul", step("Sigmoid", output_gate), step("Tanh", cell))
    if weights.projection is not None:
        hidden = step("MatMul", hidden, weights.projection)
    hidden = step.clip(hidden, config.projection_clip)
    body = step.finish(
        "step",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names],
        [
            step.output(own, f"next_{n}")
            for own, n in zip((cell, hidden, hidden), names, strict=True)
        ],
    )
    zeros = (
        op("ConstantOfShape", op("Concat", n_rows, [dim], axis=0))
        for dim in (config.cell_dim, config.projection_dim)
    )
    inputs = op.linear(x, Linear(from_input, weights.bias))
    return op("Scan", *zeros, inputs, body=body, num_scan_inputs=1, n_outputs=3)[2]
