"""What a user can choose about a run, and how that is reconciled with a run that is resumed."""

import math
import os
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, TypedDict, cast

import numpy as np

from polyseme.checkpoint import Checkpoint, Config
from polyseme.data.source import ReadOptions
from polyseme.errors import UsageError, check_choice, check_number
from polyseme.files import StrPath
from polyseme.pretrain.recipes import RECIPES, Recipe
from polyseme.pretrain.sizes import find_size
from polyseme.text import TOKENIZERS

_TUNED_DIM = 192  # the projection size at which the default rate was chosen
_ADAPTING_RATE = 0.25  # of the rate for new weights
_RECIPE_KEYS = ("batch_size", "unroll", "vocabulary_size", "negatives", "learning_rate", "dropout")


class Settings(TypedDict, total=False):
    """Each is a flag of `polyseme pretrain`. None, like a missing key, leaves the default."""

    size: StrPath | None
    from_model: StrPath | None
    options: StrPath | None
    new_softmax: bool | None
    recipe: str | None
    batch_size: int | None
    unroll: int | None
    vocabulary_size: int | None
    negatives: int | None
    learning_rate: float | None
    dropout: float | None
    seed: int | None
    tokenizer: str | None
    pretokenized: bool | None
    split_sentences: bool | None
    language: str | None
    format: str | None
    encoding: str | None
    column: str | int | None
    delimiter: str | None
    header: bool | None
    quoting: bool | None


def checked(settings: Settings) -> Settings:
    """Just the settings that were given, as JSON can hold them."""
    if unknown := sorted(settings.keys() - Settings.__annotations__.keys()):
        raise UsageError(f"pretrain has no setting called {unknown[0]}.")
    given: dict[str, Any] = {
        key: _plain(value) for key, value in settings.items() if value is not None
    }
    check_choice("recipe", given.get("recipe", "default"), RECIPES)
    check_choice("tokenizer", given.get("tokenizer", "words"), TOKENIZERS)
    check_number("seed", given.get("seed", 0), least=0, whole=True)
    replace(RECIPES["default"], **_recipe_changes(given))
    if "column" in given:
        given["column"] = str(given["column"])
    for other in ("from_model", "options"):
        if "size" in given and other in given:
            raise UsageError(f"{_flag(other)} decides the model's shape, so leave out --size.")
    if given.get("new_softmax") and "from_model" not in given:
        raise UsageError("--new-softmax replaces the softmax of the model that --from names.")
    return cast(Settings, given)


def chosen_config(settings: Settings) -> Config:
    """The shape of a model that starts from nothing."""
    return find_size(settings.get("size") or settings.get("options") or "mini")


def read_options(settings: Settings) -> ReadOptions:
    names = {field.name for field in fields(ReadOptions)}
    given: dict[str, Any] = {key: value for key, value in settings.items() if key in names}
    return ReadOptions(**given)


def first_recipe(settings: Settings, config: Config, n_processes: int) -> Recipe:
    recipe = RECIPES[settings.get("recipe") or "default"]
    rate = recipe.learning_rate
    if not recipe.is_paper:
        rate *= math.sqrt(_TUNED_DIM / config.lstm.projection_dim)
        rate *= _ADAPTING_RATE if "from_model" in settings else 1
    recipe = replace(recipe, batch_size=recipe.batch_size * n_processes, learning_rate=rate)
    return replace(recipe, **_recipe_changes(dict(settings)))


def resumed_recipe(
    settings: Settings, earlier: Settings, recipe: Recipe, model: Checkpoint
) -> Recipe:
    """The run's own recipe. Only its learning rate may change, since that mends a divergence."""
    fixed = asdict(recipe) | {"recipe": recipe.name, "seed": earlier.get("seed", 0)}
    fixed["tokenizer"] = model.tokenizer
    del fixed["learning_rate"]
    clashes = [
        f"{_flag(key)} {fixed[key]}"
        for key, value in settings.items()
        if key in fixed and fixed[key] != value
    ]
    if "from_model" in settings:
        # By the last part of the name, so that a run and its source can move.
        was, now = (Path(own.get("from_model") or "").name for own in (earlier, settings))
        clashes += [] if was == now else [f"--from {earlier['from_model']}" if was else "no --from"]
        if settings.get("new_softmax") and not earlier.get("new_softmax"):
            clashes.append("no --new-softmax")
    elif ("size" in settings or "options" in settings) and chosen_config(settings) != model.config:
        clashes.append("a model of another size")
    if clashes:
        raise UsageError(
            f"Can't resume with these settings: the run began with {' and '.join(clashes)}. Give "
            "the same ones or none, or start a new run in another folder."
        )
    return replace(recipe, learning_rate=settings.get("learning_rate") or recipe.learning_rate)


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if isinstance(value, np.generic) else value


def _recipe_changes(settings: dict[str, Any]) -> dict[str, Any]:
    changes = {key: settings[key] for key in _RECIPE_KEYS if key in settings}
    return changes | ({"first_dropout": changes["dropout"]} if "dropout" in changes else {})


def _flag(key: str) -> str:
    return "--" + key.removesuffix("_model").replace("_", "-")
