"""ELMoForManyLangs's `Embedder`, on the native engine and with no PyTorch."""

from collections.abc import Iterable
from numbers import Integral
from types import SimpleNamespace

import numpy as np

from polyseme.arrays import Floats
from polyseme.checkpoint import open_checkpoint
from polyseme.checkpoint.many_langs import as_settings
from polyseme.compat.stateful import RowStates, as_token_lists, run_rows
from polyseme.engine import Engine
from polyseme.errors import UsageError
from polyseme.errors.arguments import check_number
from polyseme.files import StrPath
from polyseme.text import quote_markers

__all__ = ["Embedder"]

_AVERAGE, _ALL = -1, -2


class Embedder:
    """Like the original, it carries its state from batch to batch and from call to call.

    Sentences are batched by falling length, and each row of a batch goes on from where that row
    last ended. The original shuffles its batches; here they stay in order, so a run repeats.

    Args:
        model_dir: anything that `polyseme.load` takes.
        batch_size: the number of sentences in a batch.
    """

    use_cuda = False

    def __init__(self, model_dir: StrPath, batch_size: int = 64) -> None:
        check_number("batch_size", batch_size, whole=True)
        self.model_dir, self.batch_size = model_dir, batch_size
        with open_checkpoint(model_dir) as checkpoint:
            self._engine = Engine(checkpoint)
        self.config = as_settings(self._engine.config)
        self._states = RowStates()
        self.model = SimpleNamespace(encoder=self._states)  # where the original's users reset it

    def reset_states(self) -> None:
        """Start the next batch from zeros."""
        self._states.reset_states()

    def sents2elmo(self, sents: Iterable[Iterable[str]], output_layer: int = -1) -> list[Floats]:
        """Embed some sentences.

        Args:
            sents: sentences, each a list of tokens. A string is read letter by letter.
            output_layer: a layer's index, -1 for the mean of the layers, or -2 for all of them.

        Returns:
            (n_tokens, dim) for each sentence, or with all layers (n_layers + 1, n_tokens, dim).
        """
        config = self._engine.config
        top = config.lstm.n_layers
        if not (isinstance(output_layer, Integral) and _ALL <= int(output_layer) <= top):
            raise UsageError(
                f"output_layer must be a layer from 0 to {top}, -1 for their mean or -2 for all; "
                f"got {output_layer!r}."
            )
        rows = [quote_markers(words, config.markers) for words in as_token_lists(sents)]
        order = sorted(range(len(rows)), key=lambda index: -len(rows[index]))
        results: dict[int, Floats] = {}
        for start in range(0, len(order), self.batch_size):
            indices = order[start : start + self.batch_size]
            found = run_rows(self._engine, self._states, [rows[index] for index in indices])
            for index, layers in zip(indices, found, strict=True):
                results[index] = _select(layers[:, 1:-1], output_layer)
        return [results[index] for index in range(len(rows))]


def _select(layers: Floats, output_layer: int) -> Floats:
    if output_layer == _AVERAGE:
        return np.asarray(layers.mean(axis=0))
    return np.array(layers if output_layer == _ALL else layers[output_layer], order="C")
