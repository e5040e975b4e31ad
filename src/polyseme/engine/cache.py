"""A bounded cache of token vectors, which depend on a word's spelling alone."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from polyseme.arrays import Floats

_BUDGET_BYTES = 16 << 20
_ENTRY_OVERHEAD_BYTES = 200
_LONGEST_WORD = 100  # longer ones hardly recur, and their keys would break the budget

# One lock serves all caches, so that a fork can wait for it. Otherwise a child could inherit it
# from a thread that the child doesn't have.
_LOCK = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release
    )


class WordCache:
    """Keeps the most recently used vectors. Safe to share between threads."""

    def __init__(self, dim: int, compute: Callable[[Sequence[str]], Floats]) -> None:
        self._dim = dim
        self._compute = compute
        self._capacity = _BUDGET_BYTES // (4 * dim + _ENTRY_OVERHEAD_BYTES)
        self._vectors: OrderedDict[str, bytes] = OrderedDict()

    def __call__(self, words: Sequence[str]) -> Floats:
        """(n_words, dim), read-only."""
        kept = self._vectors
        with _LOCK:
            found = list(map(kept.get, words))
            for word in compress(words, found):
                kept.move_to_end(word)
        new: dict[str, bytes] = {}
        if missing := [word for word, vector in zip(words, found, strict=True) if not vector]:
            new.update(zip(missing, map(np.ndarray.tobytes, self._compute(missing)), strict=True))
            with _LOCK:
                kept.update((word, new[word]) for word in missing if len(word) <= _LONGEST_WORD)
                while len(kept) > self._capacity:
                    kept.popitem(last=False)
        joined = b"".join([vector or new[word] for word, vector in zip(words, found, strict=True)])
        return np.frombuffer(joined, dtype=np.float32).reshape(len(words), self._dim)
