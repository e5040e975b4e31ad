"""From a survey of the table and the user's wishes to a method, a schema and empty estimators."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from polyseme import classify
from polyseme.classify.direct import Estimator
from polyseme.errors import DataError, UsageError, check_choice
from polyseme.pipelines.tabular.learner import Learner
from polyseme.pipelines.tabular.methods import METHODS
from polyseme.pipelines.tabular.schema import Column, Schema
from polyseme.pipelines.tabular.survey import Reading, Roles, Survey


@dataclass(frozen=True, kw_only=True)
class Wishes:
    """Each field is a flag."""

    method: str = "auto"
    features: str = "words"
    alpha: float | None = None
    prior_alpha: float | None = None
    shrinkage: float | str | None = None

    def __post_init__(self) -> None:
        check_choice("--method", self.method, ("auto", *METHODS))
        check_choice("--features", self.features, ("words", "elmo"))


class Plan(NamedTuple):
    readings: list[Reading]
    method: str
    reason: str  # the method again, with its settings and why it was picked
    schema: Schema
    learner: Learner  # which has seen no rows


def make_plan(found: Survey, name: str, roles: Roles, wishes: Wishes, *, has_file: bool) -> Plan:
    """`has_file` says whether there is a file of vectors."""
    has_text = bool(found.names("text"))
    if wishes.features == "elmo" and not has_text:
        raise UsageError(f"--features elmo needs a column of text in {name}. Name it with --text.")
    if not (has_file or found.names("number", "category", "text")):
        left_out = "; ".join(f"{r.name}: {r.note}" for r in found.readings if r.role == "left out")
        raise DataError(
            f"{name} has no column to learn from"
            + (f" ({left_out})." if left_out else ". If it has more columns, set --delimiter.")
        )
    has_words = has_text and wishes.features == "words"
    has_vectors = has_file or wishes.features == "elmo"
    method, why = wishes.method, ""
    if method == "auto":
        method, why = _pick(found, has_words=has_words, has_vectors=has_vectors)
    readings = [_read_for(method, reading) for reading in found.readings]
    _check_fit(method, readings, has_words=has_words, has_vectors=has_vectors)

    one_hot = not METHODS[method].takes_categories
    columns = [
        Column(r.name, r.role, list(r.categories) if one_hot else [], r.name in found.with_commas)
        for r in readings
        if r.role in ("number", "category", "text")
    ]
    schema = Schema(
        names=[reading.name for reading in readings],
        has_header=found.has_header,
        target=found.names("target")[0],
        columns=columns,
        id=found.id if has_file else None,
        label_map=list(roles.label_map),
    )
    is_wide = 2 * sum(len(column.categories) or 1 for column in columns) > found.classes.total()
    settings = _settings(method, wishes, shrinks=bool(why) or has_words or has_vectors or is_wide)
    shown = "".join(f", {key.replace('_', '-')} {value}" for key, value in settings.items())
    learner = _learner(method, settings, schema, sorted(found.classes), has_words=has_words)
    return Plan(
        readings, method, f"{method}{shown}{why and f' (picked for {why})'}", schema, learner
    )


def _pick(found: Survey, *, has_words: bool, has_vectors: bool) -> tuple[str, str]:
    if has_words:
        if has_vectors or found.names("number", "category"):
            return "mixed-nb", "words beside other columns"
        return "multinomial-nb", "words"
    if found.names("category"):
        return "mixed-nb", "categories"
    if any(reading.n_missing for reading in found.readings):
        return "mixed-nb", "missing cells"
    return "lda", "vectors" if has_vectors else "numbers"


def _read_for(method: str, reading: Reading) -> Reading:
    if reading.could_be_number and not METHODS[method].takes_categories:
        return reading._replace(role="number", categories=())
    if reading.role == "number" and method == "categorical-nb":
        return reading._replace(role="category")
    return reading


def _check_fit(method: str, readings: list[Reading], *, has_words: bool, has_vectors: bool) -> None:
    categories = [reading.name for reading in readings if reading.role == "category"]
    if method == "gaussian-nb" and categories:
        raise UsageError(
            f"gaussian-nb takes numbers, and column {categories[0]!r} holds categories. "
            "Use --method mixed-nb, or --drop it."
        )
    if has_vectors and (METHODS[method].needs_counts or method == "categorical-nb"):
        raise UsageError(f"{method} can't take vectors. Use --method lda or gaussian-nb.")
    if has_words and method == "categorical-nb":
        raise UsageError("categorical-nb can't take text. Use --method multinomial-nb or mixed-nb.")


def _settings(method: str, wishes: Wishes, *, shrinks: bool) -> dict[str, Any]:
    settings: dict[str, Any] = {"shrinkage": "auto"} if shrinks else {}
    for flag in "alpha", "prior_alpha", "shrinkage":
        if (value := getattr(wishes, flag)) is not None:
            if flag not in METHODS[method].flags:
                takers = ", ".join(name for name, other in METHODS.items() if flag in other.flags)
                raise UsageError(
                    f"--{flag.replace('_', '-')} doesn't apply to {method}. "
                    f"It is for --method {takers}."
                )
            settings[flag] = value
    return {flag: value for flag, value in settings.items() if flag in METHODS[method].flags}


def _learner(
    method: str, settings: dict[str, Any], schema: Schema, classes: list[str], *, has_words: bool
) -> Learner:
    estimator: Estimator = getattr(classify, METHODS[method].estimator)(
        **settings, **METHODS[method].fixed
    )
    if not METHODS[method].takes_categories:
        return Learner(classes=classes, columns=schema.tabular, on_matrix=estimator)
    if method == "mixed-nb":
        kinds = {"number": "gaussian", "category": "categorical"}
        estimator.set_params(
            distributions={at: kinds[c.kind] for at, c in enumerate(schema.tabular)}
        )
    on_words = classify.MultinomialNB(**settings) if has_words else None
    return Learner(classes=classes, columns=schema.tabular, on_table=estimator, on_matrix=on_words)
