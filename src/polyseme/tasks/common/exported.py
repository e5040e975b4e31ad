"""An exported model's file, and running its network with ONNX Runtime."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyseme.engine.cpu import choose_threads
from polyseme.files.onnx import onnx_output, open_onnx, write_onnx
from polyseme.tasks.common.batches import Arrays
from polyseme.tasks.common.config import TaskModelConfig
from polyseme.tasks.common.stored import SavedModel
from polyseme.tasks.common.task import NetworkRunner

_KIND = "task model"
_FORMAT_VERSION = 1
_NOTES = ("mix", "dev_score", "step")
_TYPES = {
    "tensor(bool)": np.bool_,
    "tensor(int64)": np.int64,
    "tensor(float16)": np.float16,
    "tensor(float)": np.float32,
}

EXPORTED = onnx_output(_KIND)


def write_exported(path: Path, model: Any, saved: SavedModel) -> None:
    """`model` is the ONNX form of the saved model's network."""
    notes = {name: value for name, value in saved.notes.items() if name in _NOTES}
    header = {"config": asdict(saved.config), **notes}
    write_onnx(path, model, kind=_KIND, format_version=_FORMAT_VERSION, header=header)


class OnnxRunner(NetworkRunner):
    """A file holds one graph, so a network's two passes stand side by side in it.

    While one of them runs, the other is given the smallest inputs that it takes. The session has no
    threads of its own, since they wouldn't survive a fork. Several batches run at once instead.
    """

    batch_tokens = 1024

    def __init__(self, content: bytes, path: Path, threads: int | None) -> None:
        self._arguments = content, path, threads
        self._session, self.notes = open_onnx(
            content, path, kind=_KIND, newest_version=_FORMAT_VERSION
        )
        self.config = TaskModelConfig.from_json(self.notes.pop("config"))
        self.n_workers = choose_threads(threads)
        self._outputs = [output.name for output in self._session.get_outputs()]
        self._smallest: dict[str, NDArray[Any]] = {
            own.name: np.zeros(
                [n if isinstance(n, int) else 1 for n in own.shape], _TYPES[own.type]
            )
            for own in self._session.get_inputs()
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxRunner, self._arguments

    def first_pass(self, given: Arrays) -> Arrays:
        inputs = {name: given.get(name, smallest) for name, smallest in self._smallest.items()}
        return dict(zip(self._outputs, self._session.run(None, inputs), strict=True))

    def second_pass(self, given: Arrays) -> Arrays:
        return self.first_pass(given)
