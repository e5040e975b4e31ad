"""The options of a fit, and the methods that it can use."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from polyseme.errors import UsageError
from polyseme.errors.arguments import argument, check_choice

FeatureChoice = Literal["auto", "words", "elmo", "both"]
MethodName = Literal[
    "auto", "lda", "fisher", "lda-gaussian", "gaussian-nb", "multinomial-nb", "bernoulli-nb",
    "complement-nb", "categorical-nb", "mixed-nb",
]  # fmt: skip


@dataclass(frozen=True)
class Method:
    estimator: str  # a class in `polyseme.classify`
    settings: tuple[str, ...] = ()  # the options that it takes
    fixed: dict[str, Any] = field(default_factory=dict)
    is_discriminant: bool = False
    needs_counts: bool = False
    takes_categories: bool = False  # as they are, and not as a 0/1 column for each value


_LDA = "LinearDiscriminantAnalysis"
_SMOOTHING = ("alpha", "prior_alpha")
METHODS = {
    "lda": Method(_LDA, ("shrinkage",), is_discriminant=True),
    "fisher": Method("FisherDiscriminant", is_discriminant=True),
    "lda-gaussian": Method(_LDA, ("shrinkage",), {"rule": "gaussian"}, is_discriminant=True),
    "gaussian-nb": Method("GaussianNB"),
    "multinomial-nb": Method("MultinomialNB", _SMOOTHING, needs_counts=True),
    "bernoulli-nb": Method("BernoulliNB", _SMOOTHING),
    "complement-nb": Method("ComplementNB", ("alpha",), needs_counts=True),
    "categorical-nb": Method("CategoricalNB", _SMOOTHING, takes_categories=True),
    "mixed-nb": Method("MixedNB", _SMOOTHING, takes_categories=True),
}


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """The arguments of `fit_classifier` that decide how a table is learnt."""

    target: str
    only: Sequence[str] = ()
    text: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    drop: Sequence[str] = ()
    id_column: str | None = None
    label_map: Sequence[str] = ()
    method: str = "auto"
    features: str = "auto"
    alpha: float | None = None
    prior_alpha: float | None = None
    shrinkage: float | str | None = None
    is_labelling: bool = False  # the table's other rows are to be predicted
    word_weight: float = 0.0  # of naive Bayes beside LDA, once `choose_features` has chosen both

    def __post_init__(self) -> None:
        check_choice(argument("method"), self.method, ("auto", *METHODS))
        check_choice(argument("features"), self.features, get_args(FeatureChoice))
        if self.features == "both" and self.method not in ("auto", "lda"):
            raise UsageError(
                f"{argument('features', 'both')} goes with {argument('method', 'lda')}."
            )

    @property
    def names_estimator(self) -> bool:
        """Whether the user chose a method, or one of its settings."""
        return self.method != "auto" or {self.alpha, self.prior_alpha, self.shrinkage} != {None}

    def named_columns(self) -> list[tuple[str, str]]:
        """Each column that the user named, after the option that names it."""
        lists = ("only", "text", "categorical", "numeric", "drop")
        return [
            ("target", self.target),
            *((option, column) for option in lists for column in getattr(self, option)),
            *([("id_column", self.id_column)] if self.id_column else []),
        ]

    def settings_for(self, method: str) -> dict[str, Any]:
        """The estimator's settings that the user gave."""
        given = {name: getattr(self, name) for name in ("alpha", "prior_alpha", "shrinkage")}
        given = {name: value for name, value in given.items() if value is not None}
        for name in given:
            if name not in METHODS[method].settings:
                others = ", ".join(key for key, other in METHODS.items() if name in other.settings)
                raise UsageError(f"{argument(name)} doesn't apply to {method}. It is for {others}.")
        return given


def option_name(name: str) -> str:
    """An option of `FitOptions`, for a message."""
    return argument(name, flag="--id" if name == "id_column" else None)
