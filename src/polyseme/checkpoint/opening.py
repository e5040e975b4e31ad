"""From anything that names a model to its checkpoint."""

import difflib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import cast

from polyseme.checkpoint import download
from polyseme.checkpoint.catalogue import CATALOGUE, RENAMED, Entry
from polyseme.checkpoint.container import Checkpoint
from polyseme.checkpoint.formats import open_local
from polyseme.checkpoint.hub import fetch_from_hub
from polyseme.checkpoint.layout import local_path, tf_hub_error
from polyseme.checkpoint.names import catalogue_entry, is_url
from polyseme.errors import ModelError, UsageError
from polyseme.errors.arguments import argument
from polyseme.files import StrPath
from polyseme.progress import OnProgress, ignore_progress

_TF_HUB_ADDRESSES = ("tfhub.dev/", "kaggle.com/models/google/elmo", "deeppavlov_data/elmo_")


@contextmanager
def open_checkpoint(
    model: StrPath | Entry | None,
    *,
    options: StrPath | None = None,
    progress: OnProgress = ignore_progress,
) -> Iterator[Checkpoint]:
    """Find, and if need be download, a model. Its tensors can be read until the block ends."""
    if model is None and options is not None:
        raise UsageError(
            f"{argument('options')} goes with a weights file, so name that too "
            f"({argument('model')})."
        )
    for name, value in ("model", model), ("options", options):
        if not isinstance(value, str | os.PathLike | Entry | None):
            raise UsageError(f"{name} must be a name or a path, got {value!r:.60}.")
    options_file = None if options is None else _locate_options(os.fspath(options), progress)
    if entry := model if isinstance(model, Entry) else catalogue_entry(model):
        name, path = (
            entry.name,
            entry.bundled or download.fetch_entry(entry, options_file, progress),
        )
    else:
        name = os.fspath(cast(StrPath, model))
        path = _locate(name, options_file, progress)
    softmax = download.fetch_softmax(entry, progress) if entry and entry.softmax else None
    with open_local(path, name, options_file, softmax) as checkpoint:
        tokenizer = entry and entry.tokenizer
        yield replace(checkpoint, tokenizer=tokenizer) if tokenizer else checkpoint


def _locate(name: str, options: Path | None, progress: OnProgress) -> Path:
    """The local file or folder of a model that isn't in the catalogue."""
    if local := local_path(name):
        return local
    if any(address in name for address in _TF_HUB_ADDRESSES):
        raise tf_hub_error(name)
    if is_url(name):
        return download.fetch_model(name, options, progress)
    if name.startswith("hf:"):
        return fetch_from_hub(name)
    if new_name := RENAMED.get(name.lower()):
        raise ModelError(
            f"{name} is now called {new_name}. Its vectors can't be compared with another "
            "language's without its authors' mapping, which polyseme doesn't apply."
        )
    similar = difflib.get_close_matches(name.lower(), CATALOGUE, n=1)
    raise ModelError(
        f"There is no file, folder or published model called {name!r}. "
        + (f"Did you mean {similar[0]}? " if similar else "")
        + "`polyseme models` lists the published ones."
    )


def _locate_options(name: str, progress: OnProgress) -> Path:
    return download.fetch_options(name, progress) if is_url(name) else Path(name).expanduser()
