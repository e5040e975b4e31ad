"""The two stacks of LSTMs. Every tensor has the directions first, so that they step together."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from polyseme.arrays import Floats
from polyseme.checkpoint import DIRECTIONS, Checkpoint
from polyseme.nn.kernels import Kernels
from polyseme.nn.tensors import to_array, to_parameter


class Steps(NamedTuple):
    """How positions lie in the order of reading: the rows of step 0, then of step 1, and so on."""

    sizes: list[int]  # a step has the first few rows of the one before it
    fresh: Tensor | None = None  # (2, n_positions), True where a row starts again from zeros


class LstmState(NamedTuple):
    cells: Tensor  # (2, n_layers, n_rows, cell_dim)
    hidden: Tensor  # (2, n_layers, n_rows, projection_dim)


class BiLstm(nn.Module):
    def __init__(self, checkpoint: Checkpoint, *, use_kernels: bool) -> None:
        super().__init__()
        self.config = checkpoint.config.lstm
        self.layers = nn.ModuleList(
            _Layer(checkpoint, index, use_kernels) for index in range(self.config.n_layers)
        )

    def zero_state(self, n_rows: int, like: Tensor) -> LstmState:
        shape = (2, self.config.n_layers, n_rows)
        return LstmState(
            like.new_zeros(*shape, self.config.cell_dim),
            like.new_zeros(*shape, self.config.projection_dim),
        )

    def forward(
        self, x: Tensor, steps: Steps, state: LstmState, dropout: float = 0.0
    ) -> tuple[list[Tensor], LstmState]:
        """Each layer's (2, n_positions, projection_dim) outputs, and each row's last state."""
        outputs, cells, hidden = [], [], []
        for index, layer in enumerate(self.layers):
            x = nn.functional.dropout(x, dropout)
            y, last_cells, last_hidden = layer(x, steps, *(part[:, index] for part in state))
            x = y + x if self.config.skip_connections and index > 0 else y
            outputs.append(x)
            cells.append(last_cells)
            hidden.append(last_hidden)
        return outputs, LstmState(torch.stack(cells, dim=1), torch.stack(hidden, dim=1))

    def tensors(self) -> dict[str, Floats]:
        """The weights, named and shaped as in the container."""
        return {
            f"{direction}.{name}": to_array(values)
            for name, both in self.layers.named_parameters()
            for direction, values in zip(DIRECTIONS, both, strict=True)
        }


class _Layer(nn.Module):
    def __init__(self, checkpoint: Checkpoint, index: int, use_kernels: bool) -> None:
        super().__init__()
        self._config = checkpoint.config.lstm
        self._use_kernels = use_kernels

        def both(leaf: str) -> nn.Parameter:
            names = (f"{direction}.{index}.{leaf}" for direction in DIRECTIONS)
            return to_parameter(np.stack([checkpoint.tensors[name] for name in names]))

        self.weight, self.bias = both("weight"), both("bias")
        self.projection = both("projection") if self._config.has_projection else None

    def forward(
        self, x: Tensor, steps: Steps, cells: Tensor, hidden: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        if not steps.sizes:
            return x, cells, hidden
        config = self._config
        bias = self.bias.clone()
        bias.unflatten(1, (4, -1))[:, 2] += config.forget_bias
        kernels = Kernels.for_tensor(self.weight) if self._use_kernels else None
        if kernels and kernels.fit_layer(config) and self.projection is not None:
            fresh = (
                x.new_zeros(x.shape[:2], dtype=torch.bool) if steps.fresh is None else steps.fresh
            )
            operands = self.weight, self.projection, bias, x, cells, hidden
            return kernels.run_layer(config, steps.sizes, fresh, *operands)
        return self._unroll(x, steps, bias[:, None], cells, hidden)

    def _unroll(
        self, x: Tensor, steps: Steps, bias: Tensor, cells: Tensor, hidden: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        fresh = () if steps.fresh is None else steps.fresh[..., None].split(steps.sizes, dim=1)
        outputs, ended = [], []
        for step, inputs in enumerate(x.split(steps.sizes, dim=1)):
            if (n_rows := steps.sizes[step]) < cells.shape[1]:
                ended.append((cells[:, n_rows:].clone(), hidden[:, n_rows:].clone()))
                cells, hidden = cells[:, :n_rows], hidden[:, :n_rows]
            if fresh:
                cells, hidden = (
                    cells.masked_fill(fresh[step], 0),
                    hidden.masked_fill(fresh[step], 0),
                )
            # Under autocast the products are narrow, and the gates and the state are not.
            gates = torch.baddbmm(bias, torch.cat([inputs, hidden], dim=2), self.weight)
            cells, hidden = _apply_gates(gates, cells, self._config.cell_clip)
            if self.projection is not None:
                hidden = torch.bmm(hidden, self.projection).to(x.dtype)
            hidden = _clip(hidden, self._config.projection_clip)
            outputs.append(hidden)
        all_cells, all_hidden = zip((cells, hidden), *reversed(ended), strict=True)
        return torch.cat(outputs, dim=1), torch.cat(all_cells, dim=1), torch.cat(all_hidden, dim=1)


def _apply_gates(logits: Tensor, cells: Tensor, limit: float | None) -> tuple[Tensor, Tensor]:
    """The next cells and their output, in the cells' precision however narrow the logits are."""
    input_gate, candidate, forget_gate, output_gate = logits.to(cells.dtype).chunk(4, dim=-1)
    cells = torch.addcmul(forget_gate.sigmoid() * cells, input_gate.sigmoid(), candidate.tanh())
    cells = _clip(cells, limit)
    return cells, output_gate.sigmoid() * cells.tanh()


def _clip(x: Tensor, limit: float | None) -> Tensor:
    return x if limit is None else x.clamp(-limit, limit)
