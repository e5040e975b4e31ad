"""Running a frozen PyTorch model's linear layers on the engine's int8 kernels."""

import torch
from torch import Tensor, nn

from polyseme.engine.cpu import choose_isa, instruction_sets, missing_kernels

if not missing_kernels():
    from polyseme.engine import _kernels


class QuantizedLinear(nn.Module):
    """Each row of the input has its own scale, so a result doesn't depend on its batch."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.in_features, self.out_features = linear.in_features, linear.out_features
        self.weight = linear.weight.new_empty(0)  # some models ask a layer's weight for its dtype
        bias = torch.zeros(self.out_features) if linear.bias is None else linear.bias.detach()
        weights = linear.weight.detach().T.contiguous()
        self._kernel = _kernels.Linear(choose_isa(), "int8", weights.numpy(), bias.numpy())

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, self.in_features).contiguous()
        out = rows.new_empty(len(rows), self.out_features)
        self._kernel.apply(rows.numpy(), out.numpy(), torch.get_num_threads())
        return out.view(*x.shape[:-1], self.out_features)


def quantize_linears(model: nn.Module) -> None:
    """Replace a float32 CPU model's linear layers in place, if this CPU has int8 kernels."""
    if "int8" not in instruction_sets()[choose_isa()]:
        return
    for module in list(model.modules()):
        for name, child in module.named_children():
            if type(child) is nn.Linear:
                setattr(module, name, QuantizedLinear(child))
