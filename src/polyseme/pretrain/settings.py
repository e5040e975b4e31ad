"""What a user can choose about a run, and how that is reconciled with a run that is resumed."""

import math
import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypedDict, cast

import numpy as np

from polyseme.checkpoint import Checkpoint, Config
from polyseme.checkpoint.names import absolute_path, public_name
from polyseme.errors import UsageError
from polyseme.errors.arguments import argument, check_choice, check_number
from polyseme.pretrain.recipes import RECIPES, Recipe
from polyseme.pretrain.sizes import find_size
from polyseme.text import TOKENIZERS

_TUNED_DIM = 192  # the projection size at which the default rate was chosen
_ADAPTING_RATE, _DISTILLING_RATE = 0.25, 0.7  # of the rate for new weights
_RECIPE_KEYS = ("batch_size", "unroll", "vocabulary_size", "negatives", "learning_rate", "dropout")
_PATH_KEYS = ("size", "from_model", "options", "heldout", "teacher")


class Settings(TypedDict, total=False):
    """The arguments of `pretrain` that were given, and that a resumed run may leave out."""

    heldout: str
    size: str
    from_model: str
    options: str
    new_softmax: bool
    teacher: str
    sentence_teacher: list[str]
    teacher_prompt: list[str]
    recipe: str
    batch_size: int
    unroll: int
    vocabulary_size: int
    negatives: int
    learning_rate: float
    dropout: float
    seed: int
    tokenizer: str
    pretokenized: bool
    split_sentences: bool
    language: str
    format: str
    encoding: str
    column: str | int
    delimiter: str
    header: bool
    quoting: bool
    sheet: str
    skip_rows: int
    paragraphs: bool


def given_settings(arguments: Mapping[str, Any]) -> Settings:
    """The settings among the arguments, checked, and as JSON can hold them."""
    given = {key: _plain(arguments.get(key)) for key in Settings.__annotations__}
    given = {key: value for key, value in given.items() if value not in (None, [])}
    for key in given.keys() & {"sentence_teacher", "teacher_prompt"}:
        given[key] = [given[key]] if isinstance(given[key], str) else given[key]
    check_choice(argument("recipe"), given.get("recipe", "default"), RECIPES)
    check_choice(argument("tokenizer"), given.get("tokenizer", "words"), TOKENIZERS)
    check_number(argument("seed"), given.get("seed", 0), least=0, whole=True)
    replace(RECIPES["default"], **_recipe_changes(given))
    if given.keys() >= {"size", "options"} and "from_model" not in given:
        raise UsageError(
            f"{argument('options')} decides the model's shape, so leave out {argument('size')}."
        )
    if given.get("new_softmax") and "from_model" not in given:
        raise UsageError(
            f"{argument('new_softmax')} replaces the softmax of the model that "
            f"{from_argument()} names."
        )
    if "teacher" in given and ("dropout" in given or given.get("recipe") == "paper"):
        other = argument("dropout") if "dropout" in given else argument("recipe", "paper")
        raise UsageError(f"{other} doesn't apply to a run with a teacher. Leave it out.")
    return cast(Settings, given)


def storable(settings: Settings) -> dict[str, Any]:
    """With names that serve from any folder, and hold no home folder or password."""

    def public(name: str) -> str:
        return public_name(absolute_path(name))

    stored: dict[str, Any] = dict(settings)
    stored |= {key: public(stored[key]) for key in _PATH_KEYS if key in stored}
    if "sentence_teacher" in stored:
        stored["sentence_teacher"] = list(map(public, stored["sentence_teacher"]))
    return stored


def chosen_config(settings: Settings) -> Config:
    """The shape of a model that starts from nothing, or to which one is widened."""
    usual = "base" if "teacher" in settings else "mini"
    return find_size(settings.get("size") or settings.get("options") or usual)


def first_recipe(settings: Settings, config: Config, n_processes: int) -> Recipe:
    recipe = RECIPES[settings.get("recipe", "default")]
    rate = recipe.learning_rate
    if not recipe.is_paper:
        rate *= math.sqrt(_TUNED_DIM / config.lstm.projection_dim)
        if "teacher" in settings:
            rate *= _DISTILLING_RATE
        elif "from_model" in settings:
            rate *= _ADAPTING_RATE
    recipe = replace(recipe, batch_size=recipe.batch_size * n_processes, learning_rate=rate)
    return replace(recipe, **_recipe_changes(settings))


def resumed_recipe(
    settings: Settings, earlier: Settings, recipe: Recipe, model: Checkpoint
) -> Recipe:
    """The run's own recipe. Only its learning rate may change, since that mends a divergence."""
    fixed = asdict(recipe) | {"recipe": recipe.name, "seed": earlier.get("seed", 0)}
    fixed["tokenizer"] = model.tokenizer
    del fixed["learning_rate"]
    clashes = [
        argument(key, fixed[key])
        for key, value in settings.items()
        if key in fixed and fixed[key] != value
    ]
    if "from_model" in settings:
        # By the last part of the name, so that a run and its source can move.
        was, now = (Path(storable(own).get("from_model", "")).name for own in (earlier, settings))
        if was != now:
            source = earlier.get("from_model")
            clashes.append(from_argument(source) if source else f"no {from_argument()}")
    clashes += [
        f"no {argument(key)}"
        for key in ("new_softmax", "teacher", "sentence_teacher")
        if settings.get(key) and not earlier.get(key)
    ]
    if "size" in settings or ("options" in settings and "from_model" not in settings):
        chosen = chosen_config(settings)
        if replace(chosen, word_dim=model.config.word_dim) != model.config:
            clashes.append("a model of another size")
    if clashes:
        raise UsageError(
            f"Can't resume with these settings: the run began with {' and '.join(clashes)}. Give "
            "the same ones or none, or start a new run in another folder."
        )
    return replace(recipe, learning_rate=settings.get("learning_rate", recipe.learning_rate))


def _plain(value: object) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if isinstance(value, np.generic) else value


def _recipe_changes(settings: Mapping[str, Any]) -> dict[str, Any]:
    changes = {key: settings[key] for key in _RECIPE_KEYS if key in settings}
    return changes | ({"first_dropout": changes["dropout"]} if "dropout" in changes else {})


def from_argument(value: object = None) -> str:
    return argument("from_model", value, flag="--from")
