"""Between the weight container's arrays and PyTorch's tensors."""

import torch
from torch import Tensor, nn

from polyseme.arrays import Floats
from polyseme.checkpoint import Linear


def to_parameter(values: Floats) -> nn.Parameter:
    return nn.Parameter(torch.tensor(values))


def to_array(tensor: Tensor) -> Floats:
    """A float32 copy, which later steps of training leave alone."""
    return tensor.detach().to("cpu", torch.float32, copy=True).contiguous().numpy()


class Affine(nn.Module):
    """`x @ weight + bias`, in the container's layout."""

    def __init__(self, linear: Linear) -> None:
        super().__init__()
        self.weight, self.bias = map(to_parameter, linear)

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.bias, x, self.weight)
