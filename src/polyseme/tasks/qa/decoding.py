"""The best answer in a window."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from polyseme.tasks.common.example import Text


class BestSpan(NamedTuple):
    """Of one window. The logits of a paragraph's windows are compared with each other."""

    logit: float
    log_totals: tuple[float, float]  # of all the starts and all the ends
    start: int  # in characters
    end: int


def best_span(logits: NDArray[np.float32], text: Text, longest: int) -> BestSpan:
    """From (start or end, time) logits, which are -inf at padding."""
    starts, ends = wide = logits.astype(np.float64)  # or a probability near 1 would be mostly noise
    longest = min(longest, len(ends))
    padded = np.pad(ends, (0, longest - 1), constant_values=-np.inf)
    table = starts[:, None] + sliding_window_view(padded, longest)  # (first token, length - 1)
    first, n_more = divmod(int(table.argmax()), longest)
    totals = np.logaddexp.reduce(wide, axis=1).tolist()
    return BestSpan(float(table.max()), tuple(totals), *text.characters(first, first + n_more + 1))
