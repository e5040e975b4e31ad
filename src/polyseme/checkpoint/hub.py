"""Fetching models from the Hugging Face Hub, into its own cache."""

import glob
import re
from functools import partial
from pathlib import Path

from polyseme.checkpoint.layout import ARCHIVE_SUFFIXES, HDF5_SUFFIXES, TRAINING_FILE
from polyseme.errors import ModelError

_WEIGHTS = (".safetensors", *HDF5_SUFFIXES)
_OTHER_FORMATS = (
    *("*encoder.pkl", "*token_embedder.pkl", "*.dic", "*.json"),  # ELMoForManyLangs
    *("*.index", "*.data-?????-of-?????", "*checkpoint"),  # TensorFlow
    *("*weights.th", "*options_file"),  # AllenNLP
)


def fetch_from_hub(name: str, *, offline: bool = False) -> Path:
    """The folder or file named by `hf:owner/name`, `hf:owner/name@revision` or `hf:o/n/path`."""
    if not (match := re.fullmatch(r"hf:([^/@]+/[^/@]+)(?:@([^/]+))?(?:/(.*))?", name)):
        raise ModelError(f"{name} should have the form hf:owner/name.")
    repository, revision, inner = match[1], match[2], (match[3] or "").strip("/")
    from huggingface_hub import snapshot_download

    # The patterns are fnmatch's, so [ is special, and * also matches the folders below.
    is_file = inner.lower().endswith((*_WEIGHTS, *ARCHIVE_SUFFIXES, ".th"))
    folder = inner.rpartition("/")[0] if is_file else inner
    prefix = f"{glob.escape(folder)}/" if folder else ""
    models = [glob.escape(inner)] if is_file else [f"{prefix}*{suffix}" for suffix in _WEIGHTS]
    beside = [f"{prefix}*{pattern}" for pattern in ("options*.json", "vocab*.txt*", "module.pb")]
    if inner.endswith(".th"):
        beside += [f"{prefix}config.json", f"{prefix}*options_file"]
    unwanted = [TRAINING_FILE, f"*/{TRAINING_FILE}"]
    fetch = partial(
        snapshot_download,
        repository,
        revision=revision,
        ignore_patterns=unwanted,
        local_files_only=offline,
    )
    try:
        snapshot = fetch(allow_patterns=models + beside)
        # Only now, as a training checkpoint is far larger than the weights dumped from it.
        suffixes = {path.suffix.lower() for path in Path(snapshot, folder).rglob("*")}
        if not is_file and suffixes.isdisjoint(_WEIGHTS):
            fetch(allow_patterns=[prefix + pattern for pattern in _OTHER_FORMATS])
    except Exception as error:  # its own errors, and those of whichever HTTP library it uses
        # The reason may be on any line of its message, or in the error behind it.
        reasons = (" ".join(str(one).split()) for one in (error, error.__cause__) if one)
        raise ModelError(
            f"Can't download {name}: {' Cause: '.join(reasons):.1500}\n"
            "To use a local copy, give its folder as the model."
        ) from error
    if not Path(snapshot, inner).exists():  # patterns that match nothing are no error to the Hub
        raise ModelError(
            f"{name} holds no model. If that is in an archive, name it: hf:{repository}/model.zip."
        )
    return Path(snapshot, inner)
