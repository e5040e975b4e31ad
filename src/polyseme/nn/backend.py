"""The engine's interface on PyTorch, which is how an `Embedder` runs on a GPU."""

import numpy as np
import torch
from numpy.typing import NDArray

from polyseme.checkpoint import Checkpoint, Floats, State
from polyseme.engine import Softmax
from polyseme.nn.bilm import BiLM
from polyseme.nn.devices import choose_device, explaining_memory, uses_bfloat16
from polyseme.nn.recurrence import LstmState
from polyseme.text import Batch

_MOST_LOGITS = 1 << 26
_MEMORY_FIX = "Free some of it, or use the device cpu."


class TorchEngine:
    """Plain PyTorch on every device, so that a CPU runs the code that a GPU would."""

    # A GPU's step takes much the same time for one row as for hundreds.
    most_rows = 1024
    run_bytes = 256 << 20

    @explaining_memory(_MEMORY_FIX)
    def __init__(self, checkpoint: Checkpoint, *, device: str, precision: str = "float32") -> None:
        self.config = checkpoint.config
        self._device = choose_device(device)
        self._narrows = uses_bfloat16(precision, self._device)
        self._bilm = BiLM(checkpoint, use_kernels=False).requires_grad_(False).to(self._device)
        self.softmax: Softmax | None = (
            _TorchSoftmax(checkpoint, self._device) if checkpoint.vocabulary else None
        )
        if self._narrows:  # autocast would narrow frozen weights again at every step
            for name, weight in self._bilm.lstm.named_parameters():
                if not name.endswith("bias"):
                    weight.data = weight.data.bfloat16()

    def __str__(self) -> str:
        return f"{'bfloat16' if self._narrows else 'float32'} on PyTorch, {self._device}"

    @explaining_memory(_MEMORY_FIX)
    def run(self, batch: Batch, state: State | None = None) -> tuple[Floats, State]:
        def place(array: NDArray[np.generic]) -> torch.Tensor:
            return torch.tensor(array, device=self._device)

        def precision(narrows: bool) -> torch.autocast:
            return torch.autocast(self._device.type, torch.bfloat16 if narrows else None, narrows)

        with torch.inference_mode(), precision(False):
            spelt = (tensor.to(self._device) for tensor in self._bilm.spell(batch.words or [""]))
            vectors = self._bilm.encoder(*spelt)
            ids = place(np.stack([batch.forward, batch.backward]))
            first = None if state is None else LstmState(*map(place, state))
            with precision(self._narrows):
                layers, last = self._bilm.run(
                    vectors, ids, torch.tensor(batch.offsets).diff(), first
                )
            return layers.cpu().numpy(), State(*(part.cpu().numpy() for part in last))


class _TorchSoftmax(Softmax):
    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        super().__init__(checkpoint)
        self._head = [torch.tensor(array, device=device) for array in (self._weight, self._bias)]

    def _log_partitions(self, contexts: Floats) -> Floats:
        weight, bias = self._head
        chunks = torch.tensor(contexts).to(weight).split(max(_MOST_LOGITS // len(bias), 1))
        with torch.autocast(weight.device.type, enabled=False):
            totals = [torch.addmm(bias, chunk, weight.T).logsumexp(dim=1) for chunk in chunks]
        return torch.cat(totals).cpu().numpy()
