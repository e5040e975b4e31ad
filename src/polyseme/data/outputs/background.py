"""Running a writer on a thread of its own, so that the kernels wait for neither it nor the disk.

It is the writer that moves, because only on the main thread can Ctrl-C stop a kernel.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from queue import SimpleQueue

from polyseme.data.outputs.embedded import EmbeddedSentence

_QUEUE_BYTES = 88 << 20  # enough for all that an embedder's stream gives at once
_TOKEN_BYTES = 200  # its text and offsets, which can outweigh a pooled vector
_SENTENCE_BYTES = 4000  # an overestimate, so that the queue is also bounded in time


def write_behind(
    write: Callable[[Iterable[EmbeddedSentence]], None], sentences: Iterable[EmbeddedSentence]
) -> None:
    """Do as `write(sentences)` would, whichever of the two fails."""
    queue = _BoundedQueue()
    with ThreadPoolExecutor(1) as thread:
        try:
            writing = thread.submit(write, queue)
            writing.add_done_callback(lambda _: queue.cancel())
            queue.fill(sentences)
            writing.result()
        finally:
            queue.cancel()


class _BoundedQueue:
    """A queue that is bounded in bytes. It takes no lock that Ctrl-C could leave held."""

    def __init__(self) -> None:
        self._waiting: SimpleQueue[EmbeddedSentence | None] = SimpleQueue()
        self._freed: SimpleQueue[int] = SimpleQueue()
        self._is_cancelled = False

    def fill(self, sentences: Iterable[EmbeddedSentence]) -> None:
        room = self._freed.get()  # once the writer has opened its file, which is where most fail
        for embedded in () if self._is_cancelled else sentences:
            self._waiting.put(embedded)
            room -= _size(embedded)
            while not self._is_cancelled and (room <= 0 or not self._freed.empty()):
                room += self._freed.get()
            if self._is_cancelled:
                break
        self._waiting.put(None)

    def cancel(self) -> None:
        self._is_cancelled = True
        self._waiting.put(None)
        self._freed.put(0)

    def __iter__(self) -> Iterator[EmbeddedSentence]:
        self._freed.put(_QUEUE_BYTES)
        while (embedded := self._waiting.get()) and not self._is_cancelled:
            yield embedded
            self._freed.put(_size(embedded))
        if self._is_cancelled:
            raise CancelledError


def _size(embedded: EmbeddedSentence) -> int:
    return embedded.vectors.nbytes + _SENTENCE_BYTES + _TOKEN_BYTES * len(embedded.sentence.tokens)
