"""What `classify fit` saves, and making it ready to read rows."""

from dataclasses import dataclass
from functools import partial
from typing import Self

from polyseme.classify.stored import read_state, storable, write_state
from polyseme.data.vectors import VectorFile
from polyseme.embedder import Embedder
from polyseme.embedder.record import BilmRecord
from polyseme.errors import DataError, ModelError, UsageError
from polyseme.files import StrPath
from polyseme.pipelines.settings import ModelSettings
from polyseme.pipelines.tabular.features import Encode, Featuriser, Join
from polyseme.pipelines.tabular.learner import Learner
from polyseme.pipelines.tabular.schema import Places, Schema
from polyseme.progress import OnProgress, ignore_progress

_KIND = "table classifier"

storable(BilmRecord)


def encoder(elmo: Embedder, record: BilmRecord) -> Encode:
    return partial(elmo.encode, layers=record.layers, pool=record.pool or "mean")


@storable
@dataclass(frozen=True, kw_only=True)
class Fitted:
    method: str
    schema: Schema
    learner: Learner
    bilm: BilmRecord | None  # if texts become ELMo vectors
    joined_dim: int  # the width of the vectors that come from a file; 0 if none do

    def save(self, path: StrPath) -> None:
        write_state(path, self, kind=_KIND)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        if not isinstance(found := read_state(path, kind=_KIND), cls):
            raise ModelError(f"{path} is damaged. Copy it or fit it again.")
        return found

    def open_bilm(
        self, settings: ModelSettings, progress: OnProgress = ignore_progress
    ) -> Embedder | None:
        if self.bilm is None and settings.model is not None:
            raise UsageError("This classifier uses no biLM, so leave out --model.")
        return settings.reopen(self.bilm, progress) if self.bilm else None

    def open_vectors(self, path: StrPath | None) -> Join | None:
        if path is None:
            self.check_vectors("", 0)
            return None
        file = VectorFile(path)
        self.check_vectors(file.name, file.dim)
        return Join(file)

    def check_vectors(self, name: str, dim: int) -> None:
        if self.joined_dim and not dim:
            raise UsageError(
                "This classifier was fitted with --vectors, and needs these rows' too."
            )
        if dim and not self.joined_dim:
            raise UsageError("This classifier was fitted without --vectors, so leave them out.")
        if dim != self.joined_dim:
            raise DataError(
                f"{name} has vectors of {dim:,} values, and those in training had "
                f"{self.joined_dim:,}. Embed with the same --model, --layers and --pool."
            )

    def featuriser(self, places: Places, elmo: Embedder | None, join: Join | None) -> Featuriser:
        encode = encoder(elmo, self.bilm) if elmo and self.bilm else None
        return Featuriser(self.schema, self.method, places, encode, join)

    @property
    def has_probabilities(self) -> bool:
        return self.method != "fisher"

    def require_probabilities(self) -> None:
        if not self.has_probabilities:
            raise UsageError(
                "Fisher's rule gives no probabilities. Fit with --method lda for those."
            )
