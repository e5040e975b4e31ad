"""A uniform random sample of a stream of rows, in bounded memory."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Batch = TypeVar("Batch")
Item = TypeVar("Item")


@dataclass
class Reservoir(Generic[Batch]):
    """Each row draws a random key, and the rows with the lowest keys stay, as many as fit.

    The sample doesn't depend on how the rows were batched. Every field but `take` is plain data,
    which can be saved to resume from.

    Args:
        capacity: the most that the rows' sizes may add up to. One row stays, however large.
        take: given a batch and some row numbers, returns a batch of those rows.
    """

    capacity: float
    take: Callable[[Batch, NDArray[np.intp]], Batch]
    n_seen: int = 0
    threshold: float = 1.0  # the lowest key that has been dropped
    total: float = 0.0  # of the sizes that are held
    held: list[tuple[Batch, NDArray[np.float64], NDArray[np.float64]]] = field(default_factory=list)

    def add(self, batch: Batch, n_rows: int, sizes: ArrayLike = 1) -> None:
        """`sizes` has each row's size, or one for all of them."""
        keys = np.random.Generator(np.random.PCG64(0).advance(self.n_seen)).random(n_rows)
        self.n_seen += n_rows
        self._hold(batch, keys, np.full(n_rows, sizes, dtype=np.float64))
        if self.total > 1.25 * self.capacity:  # the slack makes trimming rare
            self._trim()

    def batches(self) -> list[Batch]:
        """The sample, in the order in which its rows came. No batch is empty."""
        if self.total > self.capacity:
            self._trim()
        return [batch for batch, _, _ in self.held]

    def _hold(self, batch: Batch, keys: NDArray[np.float64], sizes: NDArray[np.float64]) -> None:
        if len(rows := np.flatnonzero(keys < self.threshold)):
            kept = batch if len(rows) == len(keys) else self.take(batch, rows)
            self.held.append((kept, keys[rows], sizes[rows]))
            self.total += float(sizes[rows].sum())

    def _trim(self) -> None:
        keys = np.concatenate([keys for _, keys, _ in self.held])
        sizes = np.concatenate([sizes for _, _, sizes in self.held])
        order = np.argsort(keys)
        n_kept = max(int(np.searchsorted(np.cumsum(sizes[order]), self.capacity, "right")), 1)
        if n_kept < len(keys):
            self.threshold = float(keys[order[n_kept]])
            before, self.held, self.total = self.held[::-1], [], 0.0
            while before:  # each batch is freed as soon as its rows have been taken
                self._hold(*before.pop())


def sample_items(
    items: Iterable[Item], capacity: int, size: Callable[[Item], int] = lambda _: 1
) -> tuple[list[Item], int]:
    """Random items whose sizes add up to at most `capacity`, in order, and the size of all."""
    reservoir = Reservoir[list[Item]](capacity, lambda batch, rows: [batch[at] for at in rows])
    remaining, total = iter(items), 0
    while batch := list(islice(remaining, 256)):
        reservoir.add(batch, len(batch), sizes := list(map(size, batch)))
        total += sum(sizes)
    return list(chain.from_iterable(reservoir.batches())), total
