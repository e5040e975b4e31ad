"""What `classify fit` saves."""

from dataclasses import dataclass, replace
from typing import Any

from scipy import special

from polyseme.arrays import Doubles
from polyseme.classify.stored import read_state, stored_as, write_state
from polyseme.embedder import ModelSpec
from polyseme.errors import ModelError, UsageError
from polyseme.files import StrPath, stored_output
from polyseme.pipelines.tabular.calibration import Calibration
from polyseme.pipelines.tabular.features import Features
from polyseme.pipelines.tabular.model import FeatureModel, has_evidence
from polyseme.pipelines.tabular.options import METHODS
from polyseme.pipelines.tabular.schema import Column, Schema
from polyseme.pipelines.tabular.words import Vocabulary

_KIND, _VERSION = "table classifier", 2
CLASSIFIER = stored_output(_KIND)

stored_as("BilmRecord")(ModelSpec)


@stored_as("FittedClassifier")
@dataclass(frozen=True, kw_only=True)
class FittedClassifier:
    method: str
    schema: Schema
    model: FeatureModel
    calibration: Calibration | None  # None in version 1
    bilm: ModelSpec | None  # if texts become ELMo vectors
    joined_dim: int  # the width of the vectors that come from a file; 0 if none do
    joined_settings: dict[str, Any] | None = None  # what `embed` made those with
    has_top_layer: bool = False  # as in `TextEncoder`

    def save(self, path: StrPath) -> None:
        write_state(path, self, kind=_KIND, version=_VERSION)

    @classmethod
    def load(cls, path: StrPath) -> "FittedClassifier":
        found = read_state(path, kind=_KIND, version=_VERSION)
        if isinstance(found, _ClassifierV1):
            return found.upgraded()
        if not isinstance(found, cls):
            raise ModelError(f"{path} is damaged. Copy it or fit it again.")
        return found

    def score(self, features: Features) -> tuple[Doubles, Doubles]:
        """The scores, whose highest is the prediction, and the log-probabilities."""
        if self.calibration:
            scores, is_empty = self.model.scores(features)
            return scores, self.calibration.log_probabilities(scores, is_empty)
        scores = self.model.textbook_scores(features)
        if METHODS[self.method].is_discriminant and features.columns:  # version 1 refused these
            scores[~has_evidence(features)] = self.model.log_priors()
        return scores, special.log_softmax(scores, axis=1)

    @property
    def has_probabilities(self) -> bool:
        return self.method != "fisher" or self.calibration is not None

    def require_probabilities(self) -> None:
        if not self.has_probabilities:
            raise UsageError("This classifier has no probabilities. Fit it again to get them.")


@stored_as("Learner")
@dataclass(frozen=True, kw_only=True)
class _ModelV1:
    classes: list[str]
    columns: list[Column]
    on_table: Any
    on_matrix: Any
    vector_dim: int
    vocabulary: dict[str, int]


@stored_as("Fitted")
@dataclass(frozen=True, kw_only=True)
class _ClassifierV1:
    method: str
    schema: Schema
    learner: _ModelV1
    bilm: ModelSpec | None
    joined_dim: int

    def upgraded(self) -> FittedClassifier:
        fields = dict(vars(self.learner))
        terms = list(fields.pop("vocabulary"))
        return FittedClassifier(
            method=self.method,
            schema=replace(self.schema, vocabulary=Vocabulary(terms, masks_private=False)),
            model=FeatureModel(**fields, n_words=len(terms)),
            calibration=None,
            bilm=self.bilm,
            joined_dim=self.joined_dim,
        )
