"""Adam in the eigenbasis of the gradients: one-sided SOAP (Vyas et al. 2024, arXiv:2409.11321).

A layer's inputs are correlated, so a few directions make up most of its gradient, and Adam's scale
for each weight can't undo that. In the eigenbasis of the gradient's rows, it can. Rows are rotated
in blocks, so that the cost for each weight is the same in a model of any size.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

_BLOCK_ROWS = 512
_STEPS_PER_SAMPLE = 4  # of the covariance
_STEPS_PER_BASIS = 32
_COVARIANCE_DECAY = 0.9  # for each sample


class Soap(torch.optim.Optimizer):
    """For weights whose last axis is the outputs and whose next to last is the inputs."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        *,
        lr: float,
        betas: tuple[float, float],
        weight_decay: float = 0.0,
    ) -> None:
        # `fused` makes PyTorch load a step count onto its weight's device.
        defaults = {"lr": lr, "betas": betas, "weight_decay": weight_decay, "fused": True}
        super().__init__(parameters, defaults)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    self._update(weight, weight.grad, group)

    def _update(self, weight: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        n_inputs, n_outputs = weight.shape[-2:]
        n_rows = max(n for n in range(1, _BLOCK_ROWS + 1) if n_inputs % n == 0)
        gradient = gradient.reshape(-1, n_rows, n_outputs)
        state = self.state[weight]
        if not state:
            state["step"] = gradient.new_zeros(())
            state["mean"], state["square"] = (torch.zeros_like(gradient) for _ in range(2))
            state["covariance"] = gradient.new_zeros(len(gradient), n_rows, n_rows)
            state["basis"] = torch.eye(n_rows).to(gradient).repeat(len(gradient), 1, 1)
            state["count"] = 0

        # Early on, the gradients change fast, and the basis is found at steps 0, 1, 2, 4, 8...
        count = state["count"]
        is_early = count < _STEPS_PER_BASIS and count & (count - 1) == 0
        if is_early or count % _STEPS_PER_SAMPLE == 0:
            state["covariance"].lerp_((gradient @ gradient.mT).float(), 1 - _COVARIANCE_DECAY)
        if is_early or count % _STEPS_PER_BASIS == 0:
            _refresh_basis(state)
        state["count"] += 1

        change = torch.zeros_like(gradient)
        adam(
            [change],
            [(state["basis"].mT @ gradient).float()],
            [state["mean"]],
            [state["square"]],
            [],
            [state["step"]],
            fused=True,
            amsgrad=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=group["lr"],
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )
        weight *= 1 - group["lr"] * group["weight_decay"]
        weight += (state["basis"] @ change).view_as(weight)


def _refresh_basis(state: dict[str, Any]) -> None:
    """The mean is turned to the new basis. The squares stay, since eigenvalues keep their order."""
    covariance = state["covariance"]
    with torch.autocast(covariance.device.type, enabled=False):
        scale = covariance.abs().amax(dim=(1, 2), keepdim=True).clamp(min=1e-30)
        try:
            basis = torch.linalg.eigh(covariance / scale).eigenvectors.contiguous()
        except torch.linalg.LinAlgError:  # type: ignore[attr-defined]
            return  # it can fail on repeated eigenvalues, and the old basis will serve
        state["mean"] = basis.mT @ state["basis"] @ state["mean"]
    state["basis"] = basis
