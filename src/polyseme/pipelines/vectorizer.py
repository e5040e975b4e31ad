"""ELMo as a step of a scikit-learn pipeline."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin

from polyseme.checkpoint import Floats
from polyseme.embedder import Embedder, load
from polyseme.embedder.layers import Layers
from polyseme.errors import UsageError
from polyseme.files import StrPath
from polyseme.text import Sentence, TokenizerChoice


class ElmoVectorizer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """From texts to one pooled vector each. It learns nothing, so `fit` only checks its settings.

    A pickle holds the settings and not the model, which is loaded again when it is needed.

    Args:
        layers, pool: as for `Embedder.encode`. Joined layers classify better than their average.
        model, precision, options, tokenizer, warm_up, device, threads: as for `polyseme.load`.
    """

    def __init__(
        self,
        model: StrPath | None = None,
        layers: Layers = "concat",
        pool: str = "mean",
        precision: str = "float32",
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
        self._encode([])
        return self

    def transform(self, X: Any) -> Floats:
        """X is texts or lists of tokens, or a table of one column. A missing text gives zeros."""
        if isinstance(X, pd.DataFrame) or (isinstance(X, np.ndarray) and X.shape[1:] == (1,)):
            if X.shape[1] != 1:
                raise UsageError(f"Expected one column of texts, got {X.shape[1]}. Choose one.")
            X = np.asarray(X)[:, 0]
        if isinstance(X, Iterable) and not isinstance(X, str | dict):
            X = ("" if pd.api.types.is_scalar(text) and pd.isna(text) else text for text in X)
        return self._encode(X)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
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
        return {key: value for key, value in super().__getstate__().items() if key != "_loaded"}

    def _encode(self, texts: Iterable[Sentence]) -> Floats:
        return self._embedder().encode(texts, layers=self.layers, pool=self.pool)

    def _embedder(self) -> Embedder:
        settings = self.get_params(deep=False)
        del settings["layers"], settings["pool"]
        if getattr(self, "_loaded", (None,))[0] != settings:
            self._loaded = settings, load(**settings)
        return self._loaded[1]
