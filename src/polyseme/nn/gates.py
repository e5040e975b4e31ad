"""An LSTM's gates: from their logits and the cells to the next cells and their output."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

_FUSED = """
template <typename T>
void lstm_gates(T input, T candidate, T forget, T output, T cell, T limit, T& next, T& gated) {
    next = cell / (1 + ::exp(-forget)) + ::tanh(candidate) / (1 + ::exp(-input));
    next = next > limit ? limit : next < -limit ? -limit : next;
    gated = ::tanh(next) / (1 + ::exp(-output));
}
"""


def apply_gates(logits: Tensor, cells: Tensor, limit: float | None) -> tuple[Tensor, Tensor]:
    """In the precision of the cells, however narrow the (..., 4 * cell_dim) logits are."""
    if logits.is_cuda and torch.is_inference_mode_enabled():
        return _fused()(*logits.chunk(4, dim=-1), cells, limit=limit or torch.inf)
    input_gate, candidate, forget_gate, output_gate = logits.to(cells.dtype).chunk(4, dim=-1)
    cells = torch.addcmul(forget_gate.sigmoid() * cells, input_gate.sigmoid(), candidate.tanh())
    cells = clip(cells, limit)
    return cells, output_gate.sigmoid() * cells.tanh()


def clip(x: Tensor, limit: float | None) -> Tensor:
    return x if limit is None else x.clamp(-limit, limit)


@cache
def _fused() -> Callable[..., tuple[Tensor, Tensor]]:
    """One pass over a GPU's memory in place of ten. PyTorch compiles it, with no other tool."""
    from torch.cuda.jiterator import _create_multi_output_jit_fn

    return _create_multi_output_jit_fn(_FUSED, num_outputs=2, limit=0.0)
