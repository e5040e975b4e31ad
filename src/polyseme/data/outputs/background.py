"""Running a writer on a thread of its own, so that the kernels wait for neither it nor the disk.

It is the writer that moves, because only on the main thread can Ctrl-C stop a kernel.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from threading import Condition

from polyseme.data.outputs.embedded import Embedded

# Enough for all that an embedder's stream gives at once.
_BACKLOG_BYTES = 80 << 20
_TOKEN_BYTES = 200  # its text and offsets, which outweigh a pooled vector
_SENTENCE_BYTES = 4000  # an overestimate, so that the backlog is also bounded in time


def write_behind(
    write: Callable[[Iterable[Embedded]], None], sentences: Iterable[Embedded]
) -> None:
    """Do as `write(sentences)` would, whichever of the two fails."""
    backlog = _Backlog()
    with ThreadPoolExecutor(1) as thread:
        try:
            writing = thread.submit(write, backlog)
            writing.add_done_callback(lambda _: backlog.cancel())
            backlog.fill(sentences)
            writing.result()
        finally:
            backlog.cancel()


class _Backlog:
    """A queue that is bounded in bytes. The reader takes all that waits, so they seldom meet."""

    def __init__(self) -> None:
        self._changed = Condition()
        self._waiting: deque[Embedded] = deque()
        self._room = 0  # none until the writer has opened its file, which is where most fail
        self._is_complete = self._is_cancelled = False

    def fill(self, sentences: Iterable[Embedded]) -> None:
        """Stops early if it is cancelled."""
        remaining = iter(sentences)
        while self._wait_for_room():
            embedded = next(remaining, None)
            with self._changed:
                self._changed.notify()
                if embedded is None:
                    self._is_complete = True
                    return
                self._waiting.append(embedded)
                text_bytes = _SENTENCE_BYTES + _TOKEN_BYTES * len(embedded.sentence.tokens)
                self._room -= embedded.vectors.nbytes + text_bytes

    def cancel(self) -> None:
        with self._changed:
            self._is_cancelled = True
            self._changed.notify()

    def __iter__(self) -> Iterator[Embedded]:
        while taken := self._take():
            while taken and not self._is_cancelled:
                yield taken.popleft()

    def _wait_for_room(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._room > 0 or self._is_cancelled)
            return not self._is_cancelled

    def _take(self) -> deque[Embedded]:
        with self._changed:
            self._room = _BACKLOG_BYTES
            self._changed.notify()
            self._changed.wait_for(lambda: self._waiting or self._is_complete or self._is_cancelled)
            if self._is_cancelled:
                raise CancelledError
            taken, self._waiting = self._waiting, deque()
            return taken
