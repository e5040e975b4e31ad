"""ELMo as a step of a scikit-learn pipeline."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin

from polyseme.arrays import Floats
from polyseme.checkpoint.catalogue import CATALOGUE, FIRST_DEFAULT
from polyseme.checkpoint.names import absolute_name
from polyseme.embedder import Embedder, ModelSpec, Precision, RuntimeOptions, load_spec
from polyseme.embedder.layers import Layers, Pool, resolve_layers
from polyseme.errors import UsageError
from polyseme.files import StrPath
from polyseme.text import Sentence, TokenizerChoice

_Record = tuple[str | None, str]  # a model's name, if it is in the catalogue, and its hash


class ElmoVectorizer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """From texts to one pooled vector each. It learns nothing, so `fit` only checks its settings.

    A pickle holds the settings and the model's hash. The model is loaded again when it is needed,
    and is refused if it has changed since `fit`.

    Args:
        model: anything that `polyseme.load` takes. By default, the default bundled model.
        layers: as for `Embedder.encode`. By default "sentence" for a model with a sentence map.
            For any other it is "concat", which classifies better than the layers' average.
        pool: "mean" or "max", over a text's tokens.
        precision: "float32", "bfloat16" or "int8".
        options: the weights' options file, if it isn't beside them.
        tokenizer: a tokeniser's name or a function. The default comes with the model.
        warm_up: sentences to read first, or "auto", as for `polyseme.load`.
        device: "cpu", "cuda" or "cuda:N".
        threads: by default, as many as the process has CPUs to use.
    """

    # The parameters `model` and `options` when a model was last used, and that model's record.
    _pinned: tuple[tuple[Any, Any], _Record] | None = None
    _loaded: tuple[tuple[ModelSpec, RuntimeOptions], Embedder] | None = None

    def __init__(
        self,
        model: StrPath | None = None,
        layers: Layers | None = None,
        pool: Pool = "mean",
        precision: Precision = "float32",
        *,
        options: StrPath | None = None,
        tokenizer: TokenizerChoice | None = None,
        warm_up: str | Iterable[Sentence] | None = None,
        device: str = "cpu",
        threads: int | None = None,
    ) -> None:
        self.model = model
        self.layers = layers
        self.pool = pool
        self.precision = precision
        self.options = options
        self.tokenizer = tokenizer
        self.warm_up = warm_up
        self.device = device
        self.threads = threads

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Load the model, and note its hash.

        Args:
            X: ignored.
            y: ignored.

        Returns:
            This vectorizer.
        """
        self._pinned = None
        self._encode([])
        return self

    def transform(self, X: Any) -> Floats:
        """Embed texts.

        Args:
            X: texts or lists of tokens, or a table of one column. A missing text gives zeros.

        Returns:
            A float32 array with a row for each text.
        """
        if isinstance(X, pd.DataFrame) or (isinstance(X, np.ndarray) and X.shape[1:] == (1,)):
            if X.shape[1] != 1:
                raise UsageError(f"Expected one column of texts, got {X.shape[1]}. Choose one.")
            X = np.asarray(X)[:, 0]
        if isinstance(X, Iterable) and not isinstance(X, str | dict):
            X = ("" if pd.api.types.is_scalar(text) and pd.isna(text) else text for text in X)
        return self._encode(X)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Name the columns that `transform` gives.

        Args:
            input_features: ignored.

        Returns:
            "elmo0", "elmo1" and so on.
        """
        width = self._encode([]).shape[1]
        return np.array([f"elmo{at}" for at in range(width)], dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = []
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = {key: value for key, value in super().__getstate__().items() if key != "_loaded"}
        if self.model is None and self._recorded() is None:  # a later release has another default
            state["_pinned"] = (None, self.options), _record(ModelSpec().pinned())
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.model is None and self._pinned is None:  # pickled by release 0.1
            self.model = FIRST_DEFAULT
            bundled = ModelSpec(model=CATALOGUE[FIRST_DEFAULT].bundled).pinned()
            self._pinned = (self.model, None), (FIRST_DEFAULT, bundled.fingerprint)

    def _encode(self, texts: Iterable[Sentence]) -> Floats:
        elmo = self._embedder()
        layers = resolve_layers(self.layers, self.pool, elmo._outline, "concat")
        return elmo.encode(texts, layers=layers, pool=self.pool)

    def _recorded(self) -> _Record | None:
        """The model that was used before, unless the parameters now name another."""
        parameters, record = self._pinned or (None, None)
        return record if parameters == (self.model, self.options) else None

    def _embedder(self) -> Embedder:
        spec = ModelSpec(
            model=self.model, options=self.options, tokenizer=self.tokenizer, warm_up=self.warm_up
        )
        runtime = RuntimeOptions(
            precision=self.precision, device=str(self.device), threads=self.threads
        )
        if self._loaded is None or self._loaded[0] != (spec, runtime):
            wanted = spec
            if recorded := self._recorded():
                name, digest = recorded
                wanted = replace(spec, model=name or absolute_name(self.model), fingerprint=digest)
            self._loaded = (spec, runtime), load_spec(wanted, runtime)
        self._pinned = (self.model, self.options), _record(self._loaded[1].spec)
        return self._loaded[1]


def _record(pinned: ModelSpec) -> _Record:
    """A path is left to the parameter `model`, so that a relative one stays relative."""
    return str(pinned.model) if pinned.model in CATALOGUE else None, pinned.fingerprint
