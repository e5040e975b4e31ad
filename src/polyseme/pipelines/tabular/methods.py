"""The values of --method."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Method:
    estimator: str
    flags: tuple[str, ...] = ()  # the settings that it takes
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
