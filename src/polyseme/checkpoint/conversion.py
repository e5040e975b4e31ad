"""Writing a model in another format."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from polyseme.checkpoint.bilm_tf import is_converted, write_hdf5
from polyseme.checkpoint.layout import (
    HDF5_SUFFIXES,
    MODEL_FILE,
    TRAINING_FILE,
    place_companion,
)
from polyseme.checkpoint.opening import open_checkpoint
from polyseme.checkpoint.stored import write_checkpoint
from polyseme.errors import OutputError, UsageError
from polyseme.errors.arguments import argument, check_choice
from polyseme.errors.extras import import_extra
from polyseme.files import OutputKind, StrPath, guard_outputs, stored_output
from polyseme.files.onnx import onnx_output
from polyseme.progress import OnProgress, ignore_progress
from polyseme.text import TOKENIZERS, TokenizerName

_FORMATS = {".safetensors": "polyseme", ".onnx": "onnx", **dict.fromkeys(HDF5_SUFFIXES, "hdf5")}
_FILES = {"polyseme": MODEL_FILE, "hdf5": "weights.hdf5", "onnx": "model.onnx"}  # in a folder
_KIND = "biLM"
_STORED = stored_output(_KIND)
_HDF5 = OutputKind("a biLM", HDF5_SUFFIXES, is_converted)
_COMPANION = OutputKind("a model's file", (".json", ".txt"), lambda _: True)  # see write_hdf5


def convert(
    source: StrPath,
    destination: StrPath,
    *,
    to: Literal["polyseme", "hdf5", "onnx"] | None = None,
    options: StrPath | None = None,
    tokenizer: TokenizerName | None = None,
    overwrite: bool = False,
    progress: OnProgress = ignore_progress,
) -> Path:
    """Write a model in polyseme's format, in bilm-tf's, or as ONNX.

    bilm-tf's format has no place for a softmax or a sentence map. A warning says if one is lost.
    An ONNX file is for other runtimes: it gives vectors, and `load` doesn't read it.

    Args:
        source: anything that `load` takes.
        destination: a file that ends in .safetensors, .hdf5, .h5 or .onnx, or else a folder.
        to: "polyseme", "hdf5" or "onnx". By default the destination's suffix tells.
        options: the source's options file, if it isn't beside the weights.
        tokenizer: the tokeniser to record as the model's own.
        overwrite: allow replacing a file that isn't an earlier output of `convert`.
        progress: called as a download goes on.

    Returns:
        The path of the weights file.
    """
    path = Path(destination)
    named = _FORMATS.get(path.suffix.lower())
    check_choice(argument("to"), chosen := to or named or "polyseme", _FILES)
    if named not in (None, chosen):
        raise UsageError(f"{destination} is named like a model in {named} format, not {chosen}.")
    if tokenizer is not None:
        check_choice(argument("tokenizer"), tokenizer, TOKENIZERS)
    if not named and not path.exists():  # model.pt or model.zip is not meant as a folder
        guard_outputs((path, _STORED))
    if path.is_dir() or not named:
        path /= _FILES[chosen]
    beside = place_companion(path, "options", ".json"), place_companion(path, "vocab", ".txt")
    if chosen == "hdf5":
        guard_outputs((path, _HDF5), *((one, _COMPANION) for one in beside), overwrite=overwrite)
    elif chosen == "onnx":
        guard_outputs((path, onnx_output(_KIND)), overwrite=overwrite)
        import_extra("onnx", extra="onnx", purpose="Converting to ONNX")
    else:
        guard_outputs((path, _STORED), overwrite=overwrite)
    if path.name == MODEL_FILE and path.with_name(TRAINING_FILE).exists() and not overwrite:
        raise OutputError(
            f"{path} belongs to a training run. Choose another name, or replace it with "
            f"{argument('overwrite', True)}."
        )
    with open_checkpoint(source, options=options, progress=progress) as checkpoint:
        checkpoint = replace(checkpoint, tokenizer=tokenizer or checkpoint.tokenizer)
        if chosen == "hdf5":
            write_hdf5(checkpoint, path, *beside)
        elif chosen == "onnx":
            from polyseme.checkpoint.onnx_graph import write_bilm

            write_bilm(checkpoint, path, _KIND)
        else:
            write_checkpoint(checkpoint, path)
    return path
