"""The record of which biLM something was built on."""

import os
from dataclasses import dataclass, replace

from polyseme.checkpoint import Checkpoint, open_checkpoint
from polyseme.checkpoint.fingerprint import fingerprint
from polyseme.checkpoint.layout import local_path
from polyseme.embedder.embedder import Embedder, check_running
from polyseme.embedder.layers import LayerChoice
from polyseme.embedder.origin import Origin, anchored
from polyseme.embedder.results import POOLS
from polyseme.errors import ModelError, check_choice
from polyseme.files import StrPath
from polyseme.progress import OnProgress, ignore_progress
from polyseme.text import Tokenizer

WarmUp = str | list[str | list[str]] | None


@dataclass(frozen=True, kw_only=True)
class Running:
    """How a model is run, which changes its vectors by no more than rounding."""

    precision: str = "float32"
    device: str = "cpu"
    threads: int | None = None
    progress: OnProgress = ignore_progress

    def __post_init__(self) -> None:
        check_running(self.precision, self.device)


@dataclass(frozen=True, kw_only=True)
class BilmRecord:
    """All that decides a text's vectors. Its fields are plain JSON."""

    model: str | None  # a name, an address or an absolute path; None for the bundled one
    options: str | None = None
    fingerprint: str = ""  # empty until the model has been opened
    tokenizer: str | None = None
    warm_up: WarmUp = None
    layers: str | int | list[int] = "all"
    pool: str | None = None

    def load(self, running: Running, *, flag: str = "--model") -> tuple[Embedder, "BilmRecord"]:
        """The model, if it is the recorded one, and the record with nothing left open."""
        with open_checkpoint(self.model, options=self.options, progress=running.progress) as found:
            record = self._closed(found, flag)
            tokenizer = Tokenizer(self.tokenizer or found.tokenizer)
            origin = Origin(
                model=record.model,
                options=record.options,
                precision=running.precision,
                device=running.device,
                threads=running.threads,
            )
            return Embedder(found, origin, tokenizer=tokenizer, warm_up=self.warm_up), record

    def pinned(self, progress: OnProgress = ignore_progress) -> "BilmRecord":
        """The record that `load` would give, checked, for a process that won't run the model."""
        if self.pool is not None:
            check_choice("pool", self.pool, POOLS)
        with open_checkpoint(self.model, options=self.options, progress=progress) as found:
            LayerChoice(self.layers, found.config.lstm.n_layers)
            Tokenizer(self.tokenizer or found.tokenizer)
            return self._closed(found, "--model")

    def moved_to(
        self, model: StrPath | None, options: StrPath | None = None, *, flag: str = "--model"
    ) -> "BilmRecord":
        """The same biLM in another place. With no `model`, it is where it was."""
        if model is None:
            if self.model and os.path.isabs(self.model) and not local_path(self.model):
                raise ModelError(
                    f"This was trained with the biLM at {self.model}, which isn't there now. "
                    f"Name its new place with {flag}."
                )
            return replace(self, options=os.fspath(options)) if options else self
        return replace(self, model=os.fspath(model), options=as_place(options))

    def _closed(self, found: Checkpoint, flag: str) -> "BilmRecord":
        digest = fingerprint(found)
        if self.fingerprint not in ("", digest):
            raise ModelError(
                f"{self.model or 'mini'} is not the biLM that this was trained with: its hash "
                f"is {digest[:12]}, not {self.fingerprint[:12]}. Name that one with {flag}."
            )
        return replace(
            self,
            model=anchored(self.model),
            options=anchored(self.options),
            fingerprint=digest,
            tokenizer=self.tokenizer or found.tokenizer,
        )


def as_place(path: StrPath | None) -> str | None:
    return None if path is None else os.fspath(path)
