"""The earlier names of `ModelSpec` and `RuntimeOptions`, while their users move."""

import os
from dataclasses import dataclass

from polyseme.embedder import Embedder, ModelSpec, RuntimeOptions, load_spec
from polyseme.files import StrPath

WarmUp = str | list[str | list[str]] | None
Running = RuntimeOptions


@dataclass(frozen=True, kw_only=True)
class BilmRecord(ModelSpec):
    def load(self, running: Running, *, flag: str = "--model") -> tuple[Embedder, ModelSpec]:
        embedder = load_spec(self, running)
        return embedder, embedder.spec

    def moved_to(
        self, model: StrPath | None, options: StrPath | None = None, *, flag: str = "--model"
    ) -> "BilmRecord":
        return self.locate(ModelSpec(model=model, options=options), argument_name=flag[2:])


def as_place(path: StrPath | None) -> str | None:
    return None if path is None else os.fspath(path)
