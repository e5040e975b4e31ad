"""The native kernels as differentiable functions, for float32 tensors on the CPU.

They speed up what PyTorch does worst: an LSTM's many small steps, and a convolution of which only
each filter's best window matters. Each has a twin in plain PyTorch, which runs everywhere else.
"""

from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from polyseme.checkpoint import LstmConfig
from polyseme.engine.cpu import TWINS, choose_isa, instruction_sets, missing_kernels

if not missing_kernels():
    from polyseme.engine import _kernels


class Kernels(NamedTuple):
    isa: str
    precision: str

    @classmethod
    def for_tensor(cls, weight: Tensor) -> Self | None:
        """bfloat16 under autocast, if the CPU has it; None where the kernels don't apply."""
        if not weight.is_cpu or weight.dtype != torch.float32 or missing_kernels():
            return None
        if (isa := choose_isa()) == TWINS:
            return None
        narrows = torch.is_autocast_enabled("cpu") and "bfloat16" in instruction_sets()[isa]
        return cls(isa, "bfloat16" if narrows else "float32")

    def fit_layer(self, config: LstmConfig) -> bool:
        return config.has_projection and config.cell_dim % _kernels.CELL_MULTIPLE == 0

    def fit_filters(self, count: int) -> bool:
        return count % _kernels.FILTER_MULTIPLE == 0

    def run_layer(
        self, config: LstmConfig, step_sizes: list[int], fresh: Tensor, *operands: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The operands are the weight, projection, bias, inputs, cells and hidden state."""
        tape = _kernels.TapedLayer(
            *self,
            dim=config.projection_dim,
            cell_dim=config.cell_dim,
            n_rows=operands[-1].shape[1],
            step_sizes=step_sizes,
            fresh=fresh.contiguous().numpy(),
            cell_clip=config.cell_clip,
            projection_clip=config.projection_clip,
            records=torch.is_grad_enabled() and any(tensor.requires_grad for tensor in operands),
            n_threads=torch.get_num_threads(),
        )
        outputs, cells, hidden = _TapedLayer.apply(tape, *operands)
        return outputs, cells, hidden

    def best_responses(self, taps: Tensor, characters: Tensor, lengths: Tensor) -> Tensor:
        """(n_words, count), from (width, n_characters, count) responses to single characters."""
        responses: Tensor = _BestWindows.apply(self.isa, taps, characters, lengths)
        return responses


def _arrays(*tensors: Tensor) -> list[Any]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


def _copy(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


class _TapedLayer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tape: Any, *operands: Tensor) -> tuple[Tensor, ...]:
        weight, projection, bias, inputs, *state = operands
        cells, hidden = map(_copy, state)
        outputs = inputs.new_empty(inputs.shape)
        tape.forward(*_arrays(weight, projection, bias, inputs, cells, hidden, outputs))
        ctx.save_for_backward(weight, projection)
        ctx.tape = tape
        return outputs, cells, hidden

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, output_grads: Tensor, *last_grads: Tensor) -> tuple[Tensor | None, ...]:
        weight, projection = ctx.saved_tensors
        state_grads = list(map(_copy, last_grads))
        shapes = output_grads.shape, weight.shape, projection.mT.shape, weight[:, 0].shape
        grads = [weight.new_empty(shape) for shape in shapes]
        ctx.tape.backward(*_arrays(weight, projection, output_grads, *state_grads, *grads))
        # The context lives as long as the loss does, and the tape is too large to wait for that.
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            del ctx.tape
        input_grads, weight_grads, projection_grads, bias_grads = grads
        return None, weight_grads, projection_grads.mT, bias_grads, input_grads, *state_grads


class _BestWindows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, isa: str, taps: Tensor, characters: Tensor, lengths: Tensor) -> Tensor:
        responses = taps.new_empty(len(characters), taps.shape[2])
        windows = characters.new_empty(responses.shape)
        arrays = _arrays(taps, characters, lengths, responses, windows)
        _kernels.find_best_windows(isa, *arrays, n_threads=torch.get_num_threads())
        ctx.save_for_backward(characters, windows)
        ctx.shape = taps.shape
        return responses

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, response_grads: Tensor) -> tuple[Tensor | None, ...]:
        tap_grads = response_grads.new_zeros(ctx.shape)
        arrays = _arrays(response_grads, *ctx.saved_tensors, tap_grads)
        _kernels.credit_windows(*arrays, n_threads=torch.get_num_threads())
        return None, tap_grads, None, None
