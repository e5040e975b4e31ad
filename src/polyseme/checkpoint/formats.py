"""The door: from whatever names a model to its checkpoint, and back out to a file."""

import difflib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import cast

from polyseme.checkpoint import download
from polyseme.checkpoint.allennlp_archive import open_allennlp
from polyseme.checkpoint.archives import unpack
from polyseme.checkpoint.bilm_tf import assemble, write_hdf5
from polyseme.checkpoint.catalogue import CATALOGUE, FOREIGN_ADDRESSES, SEQVEC, Entry
from polyseme.checkpoint.container import Checkpoint
from polyseme.checkpoint.datasets import Datasets, open_datasets
from polyseme.checkpoint.layout import (
    ARCHIVE_SUFFIXES,
    HDF5_SUFFIXES,
    MODEL_FILE,
    find_companion,
    find_index,
    find_weights,
    local_path,
    model_kind,
    place_companion,
    refuse,
)
from polyseme.checkpoint.many_langs import open_many_langs
from polyseme.checkpoint.names import catalogue_entry, is_url
from polyseme.checkpoint.softmax import add_softmax
from polyseme.checkpoint.stored import open_stored, write_checkpoint
from polyseme.checkpoint.tf_checkpoint import open_variables
from polyseme.errors import ModelError, UsageError
from polyseme.errors.arguments import argument, check_choice
from polyseme.files import StrPath
from polyseme.files.scratch import scratch_folder
from polyseme.progress import OnProgress, ignore_progress
from polyseme.text import TOKENIZERS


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
    entry = model if isinstance(model, Entry) else catalogue_entry(model)
    model = entry.name if entry else cast(StrPath, model)
    path = (
        (entry.bundled or download.fetch_entry(entry, progress))
        if entry
        else _locate(model, progress)
    )
    with ExitStack() as stack:
        try:
            weights = _weights_in(path, model, stack)
            kind = model_kind(weights)
        except OSError as error:
            raise ModelError(f"Can't read {model}: {error.strerror or error}.") from error
        if kind == "safetensors" and options is not None:
            raise UsageError(
                f"{model} has its options inside it, so leave out {argument('options')}."
            )
        options_file = None if options is None else _locate_options(options, progress)
        if kind == "safetensors":
            checkpoint = stack.enter_context(open_stored(weights))
        elif kind == "many-langs":
            checkpoint = stack.enter_context(open_many_langs(weights.parent, options_file))
        elif kind == "allennlp":
            checkpoint = stack.enter_context(open_allennlp(weights, options_file))
        elif kind in ("hdf5", "tensorflow"):
            source = (
                stack.enter_context(open_datasets(weights))
                if kind == "hdf5"
                else open_variables(weights)
            )
            checkpoint = _from_bilm_tf(source, options_file, model)
            fetched = download.fetch_softmax(entry, progress) if entry and entry.softmax else None
            checkpoint = add_softmax(checkpoint, source, fetched, stack)
        else:
            raise ModelError(
                f"{weights} is not a model: it is neither HDF5, safetensors, zip nor tar. "
                "Give the weights, or their folder. If these should be the weights, they are "
                "damaged, or a Git LFS pointer: fetch them again."
            )
        tokenizer = entry and entry.tokenizer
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
    if path.suffix.lower() in ARCHIVE_SUFFIXES:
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


def _locate(model: StrPath, progress: OnProgress) -> Path:
    """The local file or folder of a model that isn't in the catalogue."""
    name = os.fspath(model)
    if local := local_path(name):
        return local
    for address, kind in FOREIGN_ADDRESSES.items():
        if address in name:
            raise refuse(name, kind)
    if is_url(name):
        return download.fetch_model(name, progress)
    if name.startswith("hf:"):
        return download.fetch_from_hub(name)
    similar = difflib.get_close_matches(name.lower(), CATALOGUE, n=1)
    raise ModelError(
        f"There is no file, folder or published model called {name!r}. "
        + (f"Did you mean {similar[0]}? " if similar else "")
        + "`polyseme models` lists the published ones."
    )


def _weights_in(path: Path, model: StrPath, stack: ExitStack) -> Path:
    if path.is_dir():
        return find_weights(path, name=model)
    if model_kind(path) in ("zip", "tar"):
        folder = stack.enter_context(scratch_folder())
        unpack(path, folder, name=model)
        stack.enter_context(_naming(folder, model))
        return find_weights(folder, name=model)
    return (path.name == "checkpoint" and find_index(path.parent)) or path


@contextmanager
def _naming(folder: Path, archive: StrPath) -> Iterator[None]:
    """Errors name the archive, since the folder that it was unpacked into is about to go."""
    try:
        yield
    except ModelError as error:
        error.args = (str(error).replace(str(folder), os.fspath(archive)),)
        raise


def _locate_options(options: StrPath, progress: OnProgress) -> Path:
    if is_url(name := os.fspath(options)):
        return download.fetch_options(name, progress)
    return Path(name).expanduser()


def _from_bilm_tf(source: Datasets, options: Path | None, model: StrPath) -> Checkpoint:
    if not (options := options or find_companion(source.path, "options", ".json")):
        raise ModelError(
            f"Can't tell which options go with {model}. Put them beside the weights as "
            f"options.json, or name their file with {argument('options')}."
        )
    checkpoint = assemble(source, options, find_companion(source.path, "vocab", ".txt"))
    if SEQVEC.tokenizer and checkpoint.tokenizer == "words" and _is_seqvec(source.path, options):
        return replace(checkpoint, tokenizer=SEQVEC.tokenizer)
    return checkpoint


def _is_seqvec(weights: Path, options: Path) -> bool:
    # The options come first, which spares every other model the hashing of its weights.
    checksums = (options, SEQVEC.options_checksum), (weights, SEQVEC.weights_checksum)
    return weights.absolute().parent.name == "uniref50_v2" or all(
        checksum and download.checksum_matches(path, checksum) for path, checksum in checksums
    )
