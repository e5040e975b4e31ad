"""A biLM that tasks carry by name, and that each process loads once."""

import socket
import threading
from dataclasses import dataclass, replace

from polyseme.embedder import Embedder
from polyseme.embedder.record import BilmRecord, Running
from polyseme.errors import ModelError

_MOST_LOADED = 4  # a client that is killed can't ask for its model to be dropped

_loaded: dict[str, Embedder] = {}  # by job, with the last to be used at the end
_lock = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class SharedBilm:
    job: str
    record: BilmRecord
    precision: str
    device: str
    threads: int | None
    is_remote: bool

    def load(self) -> Embedder:
        with _lock:
            found = _loaded.pop(self.job, None)
            _loaded[self.job] = elmo = found or self._open()
            for job in list(_loaded)[:-_MOST_LOADED]:
                _loaded.pop(job, None)
        return elmo

    def _open(self) -> Embedder:
        running = Running(precision=self.precision, device=self.device, threads=self.threads)
        try:
            elmo, found = replace(self.record, fingerprint="").load(running)
            if found.fingerprint != self.record.fingerprint:
                raise ModelError(
                    f"{found.model or 'mini'} is not the biLM that the job started with: its hash "
                    f"is {found.fingerprint[:12]}, not {self.record.fingerprint[:12]}."
                )
        except ModelError as error:
            if not self.is_remote:
                raise
            raise ModelError(
                f"On the worker at {socket.gethostname()}: {error} Every worker needs the same "
                "model at the same path."
            ) from error
        return elmo


def unload(job: str) -> None:
    """Without the lock, since a worker calls this from the thread that must keep answering."""
    _loaded.pop(job, None)
