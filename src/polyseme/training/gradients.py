"""The two halves of a step: finding all the processes' gradients, and applying them."""

from typing import NamedTuple

import torch
from torch import Tensor

from polyseme.training.hardware import Hardware
from polyseme.training.job import Job
from polyseme.training.processes import ProcessGroup


class StepResult(NamedTuple):
    loss: float
    gradient_norm: float
    n_tokens: int


def find_gradients(job: Job, step: int, hardware: Hardware, processes: ProcessGroup) -> StepResult:
    """Leave on each parameter the gradient of the whole batch."""
    job.model.zero_grad()
    with torch.enable_grad(), hardware.autocast():
        loss = job.loss(step)
    torch.autograd.backward(loss.objective)
    parameters = list(job.model.parameters())
    for parameter in parameters:
        if parameter.grad is not None and parameter.grad.is_sparse:
            parameter.grad = parameter.grad.coalesce()
    processes.average_gradients(parameters)
    mean_loss = processes.all_reduce(loss.reported.detach().clone()) / processes.size
    norm = torch.nn.utils.get_total_norm(_gradients(job))
    return StepResult(float(mean_loss), float(norm), loss.n_tokens)


def apply_gradients(job: Job, norm: float, hardware: Hardware) -> None:
    if norm > job.max_gradient_norm:
        for gradient in _gradients(job):
            gradient *= job.max_gradient_norm / norm
    # Under autocast, an optimiser's products are narrow too.
    with hardware.autocast(), torch.sparse.check_sparse_tensor_invariants(False):
        for optimizer in job.optimizers:
            optimizer.step()


def _gradients(job: Job) -> list[Tensor]:
    found = (parameter.grad for parameter in job.model.parameters())
    return [grad.values() if grad.is_sparse else grad for grad in found if grad is not None]
