"""bilm-tf's options file, to and from a config."""

from pathlib import Path
from typing import Any

from polyseme.checkpoint.config import CnnConfig, Config, LstmConfig, check_count
from polyseme.checkpoint.container import Shapes
from polyseme.checkpoint.side_files import read_json
from polyseme.errors import ModelError

FORGET_BIAS = 1.0  # TensorFlow adds it at run time

# What an options file calls the config's fields, for messages.
_OPTION_KEYS = {
    "cell_dim": "lstm.dim",
    "skip_connections": "use_skip_connections",
    "projection_clip": "proj_clip",
    "character_dim": "embedding.dim",
    "n_highways": "n_highway",
    "max_characters": "max_characters_per_token",
}


def read_options(path: Path, found: Shapes, *, always_projects: bool = False) -> Config:
    """`found` has the datasets of the weights that go with these options, if there are any.

    Where sizes agree, bilm-tf omits a projection and AllenNLP doesn't. So the weights decide, or
    else `always_projects`.
    """
    options = read_json(path, "a model's options")
    try:
        return _as_config(
            options,
            has_projection=always_projects or any(name.endswith("/W_P_0") for name in found),
            projects_tokens=always_projects or "CNN_proj/W_proj" in found,
        )
    except KeyError as error:
        raise ModelError(f"{path} should hold a model's options, but lacks {error}.") from error
    except (TypeError, AttributeError) as error:
        raise ModelError(
            f"{path} has invalid options: they aren't laid out as bilm-tf's."
        ) from error
    except ValueError as error:
        field, _, fault = str(error).partition(" ")
        raise ModelError(
            f"{path} has invalid options: {_OPTION_KEYS.get(field, field)} {fault}."
        ) from error


def _as_config(options: dict[str, Any], *, has_projection: bool, projects_tokens: bool) -> Config:
    lstm = options["lstm"]
    dim = lstm["projection_dim"]
    for name, value in ("cell_dim", lstm["dim"]), ("projection_dim", dim):
        check_count(name, value)
    has_projection = lstm["dim"] > dim or has_projection
    lstm_config = LstmConfig(
        cell_dim=lstm["dim"],
        projection_dim=dim,
        n_layers=lstm.get("n_layers", 1),
        has_projection=has_projection,
        skip_connections=lstm["use_skip_connections"],
        cell_clip=lstm.get("cell_clip"),
        # TensorFlow clips only what it has projected.
        projection_clip=lstm.get("proj_clip") if has_projection else None,
        forget_bias=FORGET_BIAS,
    )
    if (cnn := options.get("char_cnn")) is None:
        return Config(cnn=None, lstm=lstm_config, word_dim=dim, projects_tokens=False)
    # Training demands 261 and inference 262, for the same weights.
    if cnn.get("n_characters", 262) not in (261, 262):
        raise ValueError(f"n_characters must be 261 or 262, got {cnn['n_characters']!r}")
    cnn_config = CnnConfig(
        character_dim=cnn["embedding"]["dim"],
        filters=tuple(map(tuple, cnn["filters"])),
        n_highways=cnn.get("n_highway") or 0,
        activation=cnn["activation"],
        max_characters=cnn["max_characters_per_token"],
    )
    projects = cnn_config.n_filters != dim or projects_tokens
    return Config(cnn=cnn_config, lstm=lstm_config, projects_tokens=projects)


def as_options(config: Config) -> dict[str, Any]:
    lstm = config.lstm
    options: dict[str, Any] = {
        "lstm": {
            "dim": lstm.cell_dim,
            "projection_dim": lstm.projection_dim,
            "n_layers": lstm.n_layers,
            "use_skip_connections": lstm.skip_connections,
            "cell_clip": lstm.cell_clip,
            "proj_clip": lstm.projection_clip,
        }
    }
    if cnn := config.cnn:
        options["char_cnn"] = {
            "activation": cnn.activation,
            "embedding": {"dim": cnn.character_dim},
            "filters": cnn.filters,
            "max_characters_per_token": cnn.max_characters,
            "n_characters": 262,
            "n_highway": cnn.n_highways,
        }
    return options
