"""The door: from whatever names a model to its checkpoint, and back out to a file."""

import difflib
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from polyseme.checkpoint import download
from polyseme.checkpoint.archives import unpack
from polyseme.checkpoint.bilm_tf import open_hdf5, write_hdf5
from polyseme.checkpoint.catalogue import BUNDLED, CATALOGUE, FOREIGN_ADDRESSES, MINI, SEQVEC
from polyseme.checkpoint.container import Checkpoint
from polyseme.checkpoint.layout import (
    HDF5_SUFFIXES,
    MODEL_FILE,
    file_kind,
    find_companion,
    find_weights,
    place_companion,
    refuse,
)
from polyseme.checkpoint.stored import open_stored, write_checkpoint
from polyseme.errors import ModelError, UsageError, check_choice
from polyseme.files import StrPath
from polyseme.progress import OnProgress, ignore_progress
from polyseme.text import TOKENIZERS


@contextmanager
def open_checkpoint(
    model: StrPath | None,
    *,
    options: StrPath | None = None,
    progress: OnProgress = ignore_progress,
) -> Iterator[Checkpoint]:
    """Find, and if need be download, a model. Its tensors can be read until the block ends.

    With no model, this is the bundled one, even if a file in the working folder has its name.
    """
    if model is None and options is not None:
        raise UsageError("--options goes with a weights file, so name that too (--model).")
    for name, value in ("model", model), ("options", options):
        if not isinstance(value, str | os.PathLike | None):
            raise UsageError(f"{name} must be a name or a path, got {value!r:.60}.")
    model = BUNDLED if model is None else model
    with ExitStack() as stack:
        path, tokenizer = _locate(model, progress)
        try:
            weights = _weights_in(path, model, stack)
            kind = file_kind(weights)
        except OSError as error:
            raise ModelError(f"Can't read {model}: {error.strerror or error}.") from error
        if kind == "safetensors":
            if options is not None:
                raise UsageError(f"{model} has its options inside it, so leave out --options.")
            checkpoint = stack.enter_context(open_stored(weights))
        elif kind == "hdf5":
            options_file = _locate_options(weights, options, model, progress)
            vocabulary = find_companion(weights, "vocab", ".txt")
            checkpoint = stack.enter_context(open_hdf5(weights, options_file, vocabulary))
            if checkpoint.tokenizer == "words" and _is_seqvec(weights, options_file):
                tokenizer = SEQVEC.tokenizer
        else:
            raise ModelError(
                f"{weights} is not a model: it is neither HDF5, safetensors, zip nor tar. "
                "Give the weights, or their folder. If these should be the weights, they are "
                "damaged, or a Git LFS pointer: fetch them again."
            )
        yield replace(checkpoint, tokenizer=tokenizer) if tokenizer else checkpoint


def convert(
    source: StrPath,
    destination: StrPath,
    *,
    to: str | None = None,
    options: StrPath | None = None,
    tokenizer: str | None = None,
    progress: OnProgress = ignore_progress,
) -> Path:
    """Write a model in polyseme's format or in bilm-tf's, and return the weights file.

    Args:
        source: anything that `load` takes.
        destination: a file, or a folder to put the model in.
        to: "polyseme" or "hdf5". By default, "hdf5" if the destination ends in .hdf5 or .h5.
        options: the source's options file, where that isn't obvious.
        tokenizer: the tokeniser to record as the model's own.
    """
    path = Path(destination)
    named = {".safetensors": "polyseme", **dict.fromkeys(HDF5_SUFFIXES, "hdf5")}.get(
        path.suffix.lower()
    )
    to = to or named or "polyseme"
    check_choice("to", to, ("polyseme", "hdf5"))
    if named not in (None, to):
        raise UsageError(f"{destination} is named like a model in {named} format, not {to}.")
    if tokenizer is not None:
        check_choice("tokenizer", tokenizer, TOKENIZERS)
    if path.suffix.lower() in (".zip", ".tar", ".gz", ".tgz"):
        raise UsageError(
            f"convert writes no archives, so name a file or folder, not {destination}."
        )
    if path.is_dir() or not named:
        path /= "weights.hdf5" if to == "hdf5" else MODEL_FILE
    with open_checkpoint(source, options=options, progress=progress) as checkpoint:
        checkpoint = replace(checkpoint, tokenizer=tokenizer or checkpoint.tokenizer)
        if to == "hdf5":
            beside = (
                place_companion(path, "options", ".json"),
                place_companion(path, "vocab", ".txt"),
            )
            write_hdf5(checkpoint, path, *beside)
        else:
            write_checkpoint(checkpoint, path)
    return path


def _locate(model: StrPath, progress: OnProgress) -> tuple[Path, str | None]:
    """A local file or folder, and the model's tokeniser if the catalogue knows it."""
    name = os.fspath(model)
    if name and os.path.exists(local := os.path.expanduser(name)):
        return Path(local), None
    for address, kind in FOREIGN_ADDRESSES.items():
        if address in name:
            raise refuse(name, kind)
    if download.is_url(name):
        return download.fetch_model(name, progress), None
    if name.startswith("hf:"):
        return download.fetch_from_hub(name), None
    if isinstance(model, str) and (entry := CATALOGUE.get(name.lower())):
        if entry.unreadable:
            raise refuse(name, entry.unreadable)
        return BUNDLED if entry is MINI else download.fetch_entry(entry, progress), entry.tokenizer
    similar = difflib.get_close_matches(name.lower(), CATALOGUE, n=1)
    raise ModelError(
        f"There is no file, folder or published model called {name!r}. "
        + (f"Did you mean {similar[0]}? " if similar else "")
        + "`polyseme models` lists the published ones."
    )


def _weights_in(path: Path, model: StrPath, stack: ExitStack) -> Path:
    if not path.is_dir() and file_kind(path) in ("zip", "tar"):
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="polyseme-")))
        unpack(path, folder, name=model)
        path = folder
    return find_weights(path, name=model) if path.is_dir() else path


def _locate_options(
    weights: Path, options: StrPath | None, model: StrPath, progress: OnProgress
) -> Path:
    if options is None:
        if found := find_companion(weights, "options", ".json"):
            return found
        raise ModelError(
            f"Can't tell which options go with {model}. Put them beside the weights as "
            "options.json, or name their file with --options."
        )
    if download.is_url(name := os.fspath(options)):
        return download.fetch_options(name, progress)
    return Path(name).expanduser()


def _is_seqvec(weights: Path, options: Path) -> bool:
    # The options come first, which spares every other model the hashing of its weights.
    checksums = (options, SEQVEC.options_checksum), (weights, SEQVEC.weights_checksum)
    return weights.absolute().parent.name == "uniref50_v2" or all(
        checksum and download.checksum_matches(path, checksum) for path, checksum in checksums
    )
