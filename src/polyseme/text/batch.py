"""The batch that every back end reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, count
from typing import Self

import numpy as np
from numpy.typing import NDArray

BEGIN = "<S>"
END = "</S>"
UNKNOWN = "<UNK>"
MARKERS = (BEGIN, END, UNKNOWN)


@dataclass(frozen=True)
class Batch:
    """Rows of tokens laid end to end, with no padding, and each distinct word once.

    A back end reads just these tokens, so sentence markers are the caller's to add. The two
    directions may be given different tokens: that is how a long sentence is run in pieces, the
    forward LSTMs starting at its beginning and the backward ones at its end.
    """

    words: list[str]
    forward: NDArray[np.int32]  # (n_tokens,) indices into `words`
    backward: NDArray[np.int32]  # the same, in the text's order; it is read from the right
    offsets: NDArray[np.int64]  # (n_rows + 1,): row r is offsets[r]:offsets[r + 1]

    @classmethod
    def of(
        cls, forward: Sequence[Sequence[str]], backward: Sequence[Sequence[str]] | None = None
    ) -> Self:
        """`backward`, if given, has rows of the same lengths as `forward`."""
        others = () if backward is None or backward == forward else backward
        index = dict(zip(dict.fromkeys(chain(*forward, *others)), count()))

        def number(rows: Sequence[Sequence[str]]) -> NDArray[np.int32]:
            return np.fromiter(map(index.__getitem__, chain(*rows)), dtype=np.int32)

        forward_ids = number(forward)
        backward_ids = number(others) if others else forward_ids
        offsets = np.array([0, *accumulate(map(len, forward))], dtype=np.int64)
        return cls(list(index), forward_ids, backward_ids, offsets)

    @property
    def n_rows(self) -> int:
        return len(self.offsets) - 1

    @property
    def n_tokens(self) -> int:
        return len(self.forward)
