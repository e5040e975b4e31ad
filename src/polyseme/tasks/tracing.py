"""From a task model's PyTorch module to an ONNX graph."""

import io
import warnings

import numpy as np
import torch
from torch import Tensor, nn

from polyseme.files.onnx import OPSET
from polyseme.tasks.catalogue import TASKS
from polyseme.tasks.common.batches import Signature, text_signature
from polyseme.tasks.module import TaskModule
from polyseme.tasks.nn.network import Tensors

_TRACED_SIZE = 3  # of each free axis


class _BothPasses(nn.Module):
    """Takes its inputs in the signature's order."""

    def __init__(self, module: TaskModule, signature: Signature) -> None:
        super().__init__()
        self.module, self._signature = module, signature

    def named(self, *tensors: Tensor) -> Tensors:
        given = dict(zip(self._signature, tensors, strict=True))
        return self.module.first_pass(given) | self.module.network.second_pass(given)

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.named(*tensors).values())


def trace(module: TaskModule) -> bytes:
    """A serialised ONNX model, whose batch sizes and lengths are free."""
    signature = module.network.feature_signature | module.network.second_signature()
    for name in TASKS[module.config.task].text_names:
        signature |= text_signature(name, module.config)
    inputs = tuple(
        torch.from_numpy(np.ones([n if isinstance(n, int) else _TRACED_SIZE for n in axes], dtype))
        for dtype, *axes in signature.values()
    )
    free_axes = {
        name: {at: axis for at, axis in enumerate(axes) if isinstance(axis, str)}
        for name, (_, *axes) in signature.items()
    }
    both, file = _BothPasses(module, signature).eval(), io.BytesIO()
    # The tracer warns of every LSTM, of every check of a shape, and that a newer exporter exists.
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            both,
            inputs,
            file,  # type: ignore[arg-type]
            input_names=list(signature),
            output_names=list(both.named(*inputs)),
            dynamic_axes=free_axes,
            opset_version=OPSET,
            do_constant_folding=False,  # a constant output would lose its name
            dynamo=False,
        )
    return file.getvalue()
