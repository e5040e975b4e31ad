"""Which file of a model's folder is which."""

import glob
import os
import re
import warnings
from itertools import groupby
from pathlib import Path, PurePath
from typing import Literal

from polyseme.checkpoint.datasets import holds_only_softmax, holds_weights, is_intact
from polyseme.checkpoint.many_langs import WEIGHT_FILES
from polyseme.checkpoint.tf_checkpoint import newest_index
from polyseme.errors import ModelError
from polyseme.errors.warnings import warn
from polyseme.files import StrPath, format_suffix

ARCHIVE_SUFFIXES = (".zip", ".tar", ".gz", ".tgz", ".xz", ".bz2")
HDF5_SUFFIXES = (".hdf5", ".h5")
MODEL_FILE = "model.safetensors"
TRAINING_FILE = "training.safetensors"  # lies beside the model in a run's folder

_TF_HUB_FILES = ("tfhub_module.pb", "saved_model.pb")
_ALLENNLP_FILES = ("weights.th", "best.th")  # in an archive, and in the folder of a run


def tf_hub_error(model: object) -> ModelError:
    return ModelError(
        f"{model} is a TensorFlow Hub module, which polyseme can't read. It reads bilm-tf's "
        "weights (.hdf5) with their options.json; `polyseme models` lists published ones."
    )


def local_path(name: str) -> Path | None:
    """The file or folder of this name. Any way to name a TensorFlow checkpoint gives its index."""
    path = os.path.expanduser(name)
    prefix = re.sub(r"\.(meta|data-[0-9]+-of-[0-9]+)$", "", path)
    if not os.path.isdir(path) and _is_index(index := Path(f"{prefix}.index")):
        return index
    return Path(path) if os.path.exists(path) else None


def model_kind(path: Path) -> str | None:
    """As `file_kind`, but some formats go by name: a state dict is a zip too."""
    if path.name in WEIGHT_FILES:
        return "many-langs"
    return {".index": "tensorflow", ".th": "allennlp"}.get(path.suffix) or file_kind(path)


def file_kind(path: Path) -> Literal["hdf5", "safetensors", "zip", "tar"] | None:
    """What a file's first bytes say it is. Downloads often have no telling name."""
    with path.open("rb") as file:
        start = file.read(262)
    if start.startswith(b"\x89HDF"):
        return "hdf5"
    if start[4:9] == b"\0\0\0\0{":  # the header's length, then the header
        return "safetensors"
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return "zip"
    if re.match(rb"\x1f\x8b|\xfd7zXZ|BZh", start) or start[257:] == b"ustar":
        return "tar"
    return "hdf5" if is_intact(path) else None  # its signature may follow a user block


def find_weights(folder: Path, *, name: object) -> Path:
    """The one model in a folder, or else in the nearest folder below. `name` is for messages."""
    for depth in range(5):
        below = "*/" * depth
        # macOS leaves a "._" twin of each file in its archives.
        files = sorted(path for path in folder.glob(f"{below}[!.]*") if path.is_file())
        ours = [
            path for path in files if path.suffix == ".safetensors" and path.name != TRAINING_FILE
        ]
        theirs = [path for path in files if _is_hdf5_model(path)]
        found = ours or theirs or _other_models(files, name)
        if len(found) == 1:
            if ours and theirs:
                warn(f"{name} holds both {ours[0].name} and {theirs[0].name}. Using the first.")
            return found[0]
        if found:
            names = ", ".join(str(path.relative_to(folder)) for path in found)
            raise ModelError(f"{name} holds several models ({names}). Give the path of one.")
    raise ModelError(
        f"{name} holds no model: expected an .hdf5 or .safetensors file, a TensorFlow checkpoint's "
        ".index, ELMoForManyLangs's encoder.pkl or AllenNLP's weights.th."
    )


def holds_model(folder: Path) -> bool:
    """Whether a folder has a model in it or below it, even one that is damaged or unfinished."""
    patterns = ("*.safetensors", "*.hdf5", "*.h5", "*.index", *WEIGHT_FILES, *_ALLENNLP_FILES)
    return any(any(folder.glob("*/" * depth + name)) for depth in range(5) for name in patterns)


def model_files(model: StrPath | None) -> list[Path | None]:
    """What a local model is read from. Whatever is wrong with it is left for loading to say."""
    if model is None or (path := local_path(os.fspath(model))) is None:
        return []
    try:
        with warnings.catch_warnings(action="ignore"):
            weights = find_weights(path, name=model) if path.is_dir() else path
        if model_kind(weights) not in ("hdf5", "tensorflow"):
            return [weights]
        options = find_companion(weights, "options", ".json")
        return [weights, options, find_softmax(weights), *find_vocabularies(weights)]
    except (ModelError, OSError):
        return [path]


def _other_models(files: list[Path], name: object) -> list[Path]:
    """A file that stands for each model of several files."""
    if any(path.name in _TF_HUB_FILES for path in files):
        raise tf_hub_error(name)
    found = []
    for folder, group in groupby(files, key=lambda path: path.parent):
        beside = {path.name: path for path in group}
        if index := find_index(folder):
            found.append(index)
        for names in (WEIGHT_FILES, _ALLENNLP_FILES):
            found += [beside[file] for file in names if file in beside][:1]
    return found


def find_index(folder: Path) -> Path | None:
    """The index of a folder's newest TensorFlow checkpoint."""
    indexes = sorted(filter(_is_index, folder.glob("[!.]*.index")))
    return newest_index(indexes) if indexes else None


def _is_index(path: Path) -> bool:
    """Other programs use the suffix too."""
    shards = f"{glob.escape(path.stem)}.data-*"
    return os.path.isfile(path) and ("ckpt" in path.name or any(path.parent.glob(shards)))


def _is_hdf5_model(path: Path) -> bool:
    return path.suffix.lower() in HDF5_SUFFIXES and holds_weights(path) and not _is_softmax(path)


def _is_softmax(path: Path) -> bool:
    """A damaged file goes by its name alone."""
    if "softmax" not in path.name.lower() or path.suffix.lower() not in HDF5_SUFFIXES:
        return False
    return not is_intact(path) or holds_only_softmax(path)


def find_softmax(weights: Path) -> Path | None:
    """`x_softmax_weights.hdf5` for `x_weights.hdf5`, or the only softmax beside the only model."""
    if (own := weights.with_name(companion_name(weights, "softmax_weights", ".hdf5"))).is_file():
        return own
    beside = [path for path in weights.parent.glob("[!.]*") if path.name != weights.name]
    found = list(filter(_is_softmax, beside))
    if len(found) != 1 or any(map(_is_hdf5_model, beside)):
        return None
    is_for_others = "_weights" in weights.name and "_softmax_weights" in found[0].name
    return None if is_for_others else found[0]


def find_vocabularies(weights: Path) -> list[Path]:
    """The vocabulary named for these weights, or else all that lie beside them."""
    if found := find_companion(weights, "vocab", ".txt"):
        return [found]
    return sorted(
        path
        for path in weights.parent.glob("*vocab*")
        if path.is_file() and not path.name.startswith(".") and format_suffix(path) == ".txt"
    )


def companion_name(weights: PurePath, role: str, suffix: str) -> str:
    """The name of a file that belongs to just these weights: `x_options.json` for `x_weights`."""
    stem = weights.stem
    return (stem.replace("weights", role) if "weights" in stem else f"{stem}_{role}") + suffix


def find_companion(weights: Path, role: str, suffix: str) -> Path | None:
    """The options or vocabulary beside some weights, if there is no doubt which it is."""
    for name in (companion_name(weights, role, suffix), role + suffix, f"{role}{suffix}.gz"):
        if (path := weights.with_name(name)).is_file():
            return path
    claimed = {companion_name(path, role, suffix) for path in _neighbours(weights)}
    others = [
        path
        for path in weights.parent.glob(f"*{role}*{suffix}")
        if not path.name.startswith(".") and path.name not in claimed
    ]
    return others[0] if len(others) == 1 else None


def place_companion(weights: Path, role: str, suffix: str) -> Path:
    """Where to write options or a vocabulary: the usual name, unless another model may use it."""
    own = weights.with_name(companion_name(weights, role, suffix))
    usual = weights.with_name(role + suffix)
    is_taken = any(map(holds_weights, _neighbours(weights))) or (
        usual.exists() and not weights.exists()
    )
    return own if is_taken or own.exists() else usual


def _neighbours(weights: Path) -> list[Path]:
    beside = weights.parent.glob("*")
    return [path for path in beside if path.suffix.lower() in HDF5_SUFFIXES and path != weights]
