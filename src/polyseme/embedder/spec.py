"""Which biLM gives a text's vectors, and with which settings."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, Self

from polyseme.checkpoint import Checkpoint, open_checkpoint
from polyseme.checkpoint.catalogue import FIRST_DEFAULT, saved_entry
from polyseme.checkpoint.download import cached_copies
from polyseme.checkpoint.fingerprint import fingerprint, softmax_fingerprint
from polyseme.checkpoint.layout import local_path, model_files
from polyseme.checkpoint.names import absolute_name, absolute_path, catalogue_entry, is_remote
from polyseme.embedder.layers import Layers, Pool, resolve_layers
from polyseme.errors import ModelError, UsageError
from polyseme.errors.arguments import argument
from polyseme.files import StrPath
from polyseme.progress import OnProgress, ignore_progress
from polyseme.text import Sentence, Tokenizer, TokenizerChoice

WarmUp = str | Path | Iterable[Sentence] | None  # "auto", a file of text, or sentences


class ModelChangedError(ModelError):
    """A model's place now holds another model than the one that was recorded."""

    def __init__(self, model: object, fix: str = "") -> None:
        super().__init__(model, fix)

    def __str__(self) -> str:
        model, fix = self.args
        return (
            f"{model} is not the biLM that this was made with: its weights or settings differ. "
            f"{fix or 'Put the earlier model back.'}"
        )


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """All that decides a text's vectors.

    A new spec holds what the user wrote. Opening the model *pins* it: the fingerprint and every
    default are filled in, and `model` becomes a catalogue name, an address or an absolute path.
    A pinned spec refuses any other model.

    To save one, store the fields of `spec_to_store(spec, runtime)`, which are plain JSON. To use
    a saved one, call `locate` first.
    """

    model: StrPath | None = None
    options: StrPath | None = None
    tokenizer: TokenizerChoice | None = None
    warm_up: WarmUp = None
    layers: Layers | None = None
    pool: Pool | None = None
    fingerprint: str = ""
    softmax_fingerprint: str = ""  # only in a pickled embedder, which can also score words
    # In a saved spec, these replace the warm-up's text: its hash, and the state that it left.
    warm_up_hash: str | None = None
    warm_state: str | None = None

    def __post_init__(self) -> None:
        if self.fingerprint and self.model is None:  # saved by release 0.1
            object.__setattr__(self, "model", FIRST_DEFAULT)

    @property
    def files(self) -> list[StrPath | None]:
        """The files that are read, which no output may replace."""
        warm_up = self.warm_up if isinstance(self.warm_up, Path) else None
        return [*model_files(self.model), self.options, warm_up]

    @contextmanager
    def open(
        self, progress: OnProgress = ignore_progress, *, default_layers: Layers | None = None
    ) -> Iterator[tuple[Checkpoint, Self]]:
        """The model, which is downloaded if need be, and the pinned spec.

        Args:
            default_layers: the layers to use if none were chosen and no sentence map applies.
        """
        entry = saved_entry(str(self.model)) if self.fingerprint else None
        with open_checkpoint(entry or self.model, options=self.options, progress=progress) as found:
            known = entry or catalogue_entry(self.model)
            digest = (known and known.fingerprint) or fingerprint(found)
            if self.fingerprint not in ("", digest) or (
                self.softmax_fingerprint and self.softmax_fingerprint != softmax_fingerprint(found)
            ):
                raise ModelChangedError(self.model)
            pinned = replace(
                self,
                model=entry.name if entry else absolute_name(self.model),
                options=self.options and absolute_path(self.options),
                tokenizer=Tokenizer(self.tokenizer or found.tokenizer).choice,
                warm_up=self.read_warm_up(),
                layers=resolve_layers(self.layers, self.pool, found, default_layers),
                fingerprint=digest,
            )
            yield found, pinned

    def pinned(
        self, progress: OnProgress = ignore_progress, *, default_layers: Layers | None = None
    ) -> Self:
        """The pinned spec, for a process that won't run the model. The arguments are `open`'s."""
        with self.open(progress, default_layers=default_layers) as (_, pinned):
            return pinned

    def locate(self, given: "ModelSpec", *, argument_name: str = "model") -> Self:
        """This saved spec, with the place from which its model may be loaded.

        That is the place in `given`, if the user named one. A saved address is never fetched,
        because anyone could have written it. A copy that was downloaded earlier is used.
        """
        if given.tokenizer not in (None, self.tokenizer):
            raise _not_as_trained("tokenizer")
        if given.warm_up is not None and given.warm_up_id() != self.warm_up_id():
            raise _not_as_trained("warm_up")
        if given.model is not None:
            options = given.options and absolute_path(given.options)
            return replace(self, model=absolute_name(given.model), options=options)
        model, options = str(self.model), given.options or self.options
        has_remote_options = not given.options and is_remote(str(options))
        if is_remote(model) or has_remote_options:
            copies: Iterable[StrPath] = cached_copies(model) if is_remote(model) else [model]
            beside = cached_copies(str(options)) if has_remote_options else [options]
            for copy, options_copy in product(copies, beside):
                with suppress(ModelError):
                    return replace(self, model=copy, options=options_copy).pinned()
            raise ModelError(
                f"This was made with the biLM {model}, and polyseme doesn't download from an "
                f"address that a saved file names. If you trust the address, give it with "
                f"{argument(argument_name)}"
                + (f", and give {options} with {argument('options')}." if options else ".")
            )
        if os.path.isabs(os.path.expanduser(model)) and not local_path(model):
            raise ModelError(
                f"This was made with the biLM at {model}, which isn't there now. "
                f"Name its new place with {argument(argument_name)}."
            )
        return replace(self, options=options)

    def read_warm_up(self) -> str | list[Any] | None:
        """The warm-up as `polyseme.load` takes it: None, "auto" or a list of sentences."""
        if isinstance(self.warm_up, Path):
            from polyseme.data.options import ReadOptions
            from polyseme.data.texts.source import Source

            return [passage.content for passage in Source(self.warm_up, ReadOptions())]
        is_list = isinstance(self.warm_up, Iterable) and not isinstance(self.warm_up, str)
        return list(self.warm_up) if is_list else self.warm_up  # type: ignore[arg-type,return-value]

    def warm_up_id(self) -> str | None:
        """None, "auto", or a hash of the warm-up's sentences."""
        if isinstance(warm_up := self.read_warm_up(), list):
            return hashlib.sha256(json.dumps(warm_up, default=list).encode()).hexdigest()
        return warm_up or self.warm_up_hash

    def settings(self) -> dict[str, Any]:
        """What must stay the same for a job to be resumed, by flag. The model may move."""
        return {
            "--model": self.fingerprint,
            "--tokenizer": self.tokenizer,
            "--warm-up": self.warm_up_id(),
            "--layers": self.layers,
            "--pool": self.pool,
        }


def _not_as_trained(name: str) -> UsageError:
    return UsageError(f"This {argument(name)} is not the one used in training. Leave it out.")
