"""The engine's interface on PyTorch, which is how an `Embedder` runs on a GPU."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import groupby, pairwise
from queue import LifoQueue

import numpy as np
import torch
from numpy.typing import NDArray

from polyseme.arrays import Doubles, Floats
from polyseme.checkpoint import Checkpoint, State
from polyseme.engine import Softmax
from polyseme.engine.twins import sum_rows
from polyseme.nn.bilm import BiLM
from polyseme.nn.devices import choose_device, explaining_memory, uses_bfloat16
from polyseme.nn.recurrence import LstmState
from polyseme.text import Batch

_MOST_LOGITS = 1 << 26
_BLOCK_BYTES = 16 << 20  # NumPy asks for huge pages from 4 MB
_MEMORY_FIX = "Free some of it, or use the device cpu."


class TorchEngine:
    """The same PyTorch on every device, so that a CPU can test it."""

    # A GPU's step takes much the same time for one row as for hundreds.
    most_rows = 1024
    run_bytes = 256 << 20
    n_lanes = 4  # while the GPU computes one run, the CPU spells the next and unpacks the last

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
        self._streams: LifoQueue[torch.cuda.Stream | None] = LifoQueue()
        self._is_cuda = self._device.type == "cuda"
        for _ in range(self.n_lanes):
            self._streams.put(torch.cuda.Stream(self._device) if self._is_cuda else None)
        if self._is_cuda:
            torch.cuda.synchronize(self._device)

    def __str__(self) -> str:
        return f"{'bfloat16' if self._narrows else 'float32'} on PyTorch, {self._device}"

    @explaining_memory(_MEMORY_FIX)
    def run(self, batch: Batch, state: State | None = None) -> tuple[Floats, State]:
        with self._lane():
            layers, last = self._compute(batch, state)
            return self._fetch(layers), State(*map(self._fetch, last))

    @explaining_memory(_MEMORY_FIX)
    def run_rows(self, batch: Batch, state: State) -> list[Floats]:
        """Rows share blocks of memory: faults on small pages would take longer than the GPU."""
        row_of = np.repeat(np.arange(batch.n_rows), np.diff(batch.offsets))
        with self._lane():
            layers, _ = self._compute(batch, state)
            n_layers, _, dim = layers.shape
            order = self._place(row_of).repeat(n_layers).argsort(stable=True)
            by_row = self._fetch(layers.flatten(0, 1).index_select(0, order))
        rows: list[Floats] = []
        spans = pairwise((n_layers * batch.offsets).tolist())
        for _, group in groupby(spans, lambda span: span[0] * dim * 4 // _BLOCK_BYTES):
            starts, ends = np.array(list(group)).T
            block = by_row[starts[0] : ends[-1]].copy()
            rows += (
                row.reshape(n_layers, -1, dim) for row in np.split(block, starts[1:] - starts[0])
            )
        return rows

    def run_sums(self, batch: Batch, state: State) -> tuple[Doubles, State]:
        layers, last = self.run(batch, state)
        return sum_rows(layers, batch), last

    @torch.inference_mode()
    def _compute(self, batch: Batch, state: State | None) -> tuple[torch.Tensor, LstmState]:
        spelt = self._bilm._spell(batch.words or [""])
        narrow = torch.bfloat16 if self._narrows else None
        with torch.autocast(self._device.type, narrow, self._narrows):
            vectors = self._bilm.encoder(*(tensor.to(self._device) for tensor in spelt))
            ids = self._place(np.stack([batch.forward, batch.backward]))
            first = None if state is None else LstmState(*map(self._place, state))
            return self._bilm._run(vectors, ids, torch.tensor(batch.offsets).diff(), first)

    def _place(self, array: NDArray[np.generic]) -> torch.Tensor:
        return torch.tensor(array, device=self._device)

    @contextmanager
    def _lane(self) -> Iterator[None]:
        """Each stream keeps GPU memory of its own, so there are only a few."""
        stream = self._streams.get()
        try:
            with torch.cuda.stream(stream) if stream else nullcontext():
                yield
        finally:
            self._streams.put(stream)

    def _fetch(self, tensor: torch.Tensor) -> Floats:
        """Through page-locked memory, which PyTorch reuses and the GPU writes to directly."""
        place = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=self._is_cuda)
        return place.copy_(tensor).numpy()


class _TorchSoftmax(Softmax):
    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        super().__init__(checkpoint)
        self._head = [torch.tensor(array, device=device) for array in (self._weight, self._bias)]

    @explaining_memory(_MEMORY_FIX)
    def _log_partitions(self, contexts: Floats) -> Floats:
        weight, bias = self._head
        chunks = torch.tensor(contexts).to(weight).split(max(_MOST_LOGITS // len(bias), 1))
        with torch.autocast(weight.device.type, enabled=False):
            totals = [torch.addmm(bias, chunk, weight.T).logsumexp(dim=1) for chunk in chunks]
        return torch.cat(totals).cpu().numpy()
