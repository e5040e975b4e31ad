"""Which file of a model's folder is which."""

from pathlib import Path, PurePath
from typing import Literal

from polyseme.checkpoint.bilm_tf import holds_weights
from polyseme.errors import ModelError, warn

HDF5_SUFFIXES = (".hdf5", ".h5")
MODEL_FILE = "model.safetensors"
TRAINING_FILE = "training.safetensors"  # lies beside the model in a run's folder

TF_HUB = "a TensorFlow Hub module"
EFML = "an ELMoForManyLangs model"
_FOREIGN_FILES = {
    "tfhub_module.pb": TF_HUB,
    "saved_model.pb": TF_HUB,
    "encoder.pkl": EFML,
    "*ckpt*.index": "a TensorFlow training checkpoint",
}


def refuse(model: object, kind: str) -> ModelError:
    return ModelError(
        f"{model} is {kind}, which polyseme can't read. It reads bilm-tf's weights (.hdf5) with "
        "their options.json; `polyseme models` lists published ones."
    )


def file_kind(path: Path) -> Literal["hdf5", "safetensors", "zip", "tar"] | None:
    """What a file's first bytes say it is. Downloads often have no telling name."""
    with path.open("rb") as file:
        start = file.read(262)
    if start.startswith(b"\x89HDF"):
        return "hdf5"
    if start[4:10] == b'\0\0\0\0{"':  # the header's length, then the header
        return "safetensors"
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return "zip"
    if start.startswith((b"\x1f\x8b", b"\xfd7zXZ", b"BZh")) or start[257:] == b"ustar":
        return "tar"
    return None


def find_weights(folder: Path, *, name: object) -> Path:
    """The one model in a folder, or else in the nearest folder below. `name` is for messages."""
    for depth in range(5):
        below = "*/" * depth
        # macOS leaves a "._" twin of each file in its archives.
        files = sorted(path for path in folder.glob(f"{below}[!.]*") if path.is_file())
        ours = [
            path for path in files if path.suffix == ".safetensors" and path.name != TRAINING_FILE
        ]
        theirs = [
            path for path in files if path.suffix.lower() in HDF5_SUFFIXES and holds_weights(path)
        ]
        found = ours or theirs
        if len(found) == 1:
            if ours and theirs:
                warn(f"{name} holds both {ours[0].name} and {theirs[0].name}. Using the first.")
            return found[0]
        if found:
            names = ", ".join(str(path.relative_to(folder)) for path in found)
            raise ModelError(f"{name} holds several models ({names}). Give the path of one.")
        for pattern, kind in _FOREIGN_FILES.items():
            if any(path.match(pattern) for path in files):
                raise refuse(name, kind)
    raise ModelError(f"{name} holds no model: expected an .hdf5 file, or a .safetensors file.")


def companion_name(weights: PurePath, role: str, suffix: str) -> str:
    """The name of a file that belongs to just these weights: `x_options.json` for `x_weights`."""
    stem = weights.stem
    return (stem.replace("weights", role) if "weights" in stem else f"{stem}_{role}") + suffix


def find_companion(weights: Path, role: str, suffix: str) -> Path | None:
    """The options or vocabulary beside some weights, if there is no doubt which it is."""
    for name in (companion_name(weights, role, suffix), role + suffix, f"{role}{suffix}.gz"):
        if (path := weights.with_name(name)).is_file():
            return path
    others = [
        path for path in weights.parent.glob(f"*{role}*{suffix}") if not path.name.startswith(".")
    ]
    return others[0] if len(others) == 1 else None


def place_companion(weights: Path, role: str, suffix: str) -> Path:
    """Where to write options or a vocabulary: the usual name, unless another model may use it."""
    own = weights.with_name(companion_name(weights, role, suffix))
    has_neighbour = any(
        path.suffix.lower() in HDF5_SUFFIXES and path != weights and holds_weights(path)
        for path in weights.parent.glob("*")
    )
    return own if has_neighbour or own.exists() else weights.with_name(role + suffix)
