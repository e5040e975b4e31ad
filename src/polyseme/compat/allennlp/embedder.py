"""The `ElmoEmbedder` of AllenNLP 0.9, on the engine."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from polyseme.arrays import Floats
from polyseme.checkpoint import Checkpoint
from polyseme.checkpoint.fingerprint import fingerprint
from polyseme.compat.allennlp.characters import CharactersIndexer, length_mask
from polyseme.compat.allennlp.dump import DUMP, read_sentences, write_dump
from polyseme.compat.allennlp.model_files import (
    DEFAULT_OPTIONS_FILE,
    DEFAULT_WEIGHT_FILE,
    open_model,
)
from polyseme.compat.stateful import (
    RowStates,
    Tokens,
    as_array,
    as_token_lists,
    in_batches,
    run_rows,
)
from polyseme.embedder.runtime import start_back_end
from polyseme.embedder.spec import ModelChangedError
from polyseme.engine import BackEnd
from polyseme.errors.arguments import argument, check_number
from polyseme.errors.extras import import_extra
from polyseme.files import StrPath, guard_outputs

if TYPE_CHECKING:
    from torch import Tensor

    from polyseme.compat.allennlp.bilm import _ElmoBiLm

DEFAULT_BATCH_SIZE = 64


def empty_embedding() -> NDArray[np.float64]:
    """What an empty sentence gets.

    Returns:
        An array of (3, 0, 1024), whatever the model's size.
    """
    return np.zeros((3, 0, 1024))


class EngineBiLm:
    """`ElmoEmbedder.elmo_bilm`: what callers use of AllenNLP's module, with no need of PyTorch."""

    _fingerprint: str | None = None

    def __init__(self, options_file: StrPath | None, weight_file: StrPath, device: str) -> None:
        self._files, self.device = (options_file, weight_file), device
        self._elmo_lstm = RowStates()
        self.num_layers = self._engine.config.lstm.n_layers + 1
        self.training = True

    @cached_property
    def _engine(self) -> BackEnd:
        with self._open() as checkpoint:
            return start_back_end(checkpoint, device=self.device)

    @cached_property
    def _module(self) -> "_ElmoBiLm":
        from polyseme.compat.allennlp.bilm import _ElmoBiLm, weights_of

        with self._open() as checkpoint:
            return _ElmoBiLm(None, weights_of(checkpoint, self._files[1])).to(self.device)

    @contextmanager
    def _open(self) -> Iterator[Checkpoint]:
        """The files are read again after unpickling, when they must still hold the same model."""
        with open_model(*self._files) as checkpoint:
            found = fingerprint(checkpoint)
            if self._fingerprint not in (None, found):
                raise ModelChangedError(self._files[1], "Put the earlier model back there.")
            self._fingerprint = found
            yield checkpoint

    def __getstate__(self) -> dict[str, Any]:
        """A pickle has the files' names and the state, and loads the weights again."""
        return {k: v for k, v in vars(self).items() if k not in ("_engine", "_module")}

    def __call__(self, inputs: "Tensor", word_inputs: "Tensor | None" = None) -> dict[str, Any]:
        """The engine reads words, so character ids go to PyTorch, with the same state."""
        ours, theirs = self._elmo_lstm, self._module._elmo_lstm
        theirs.stateful, theirs._states = ours.stateful, ours._states
        output: dict[str, Any] = self._module(inputs, word_inputs)
        ours._states = tuple(map(as_array, theirs._states or ()))
        return output

    def embed(self, sentences: list[list[str]]) -> list[Floats]:
        """(n_layers + 1, n_tokens, dim) for each sentence."""
        rows = run_rows(self._engine, self._elmo_lstm, sentences)
        return [row[:, 1:-1].copy() for row in rows]

    def get_output_dim(self) -> int:
        return self._engine.config.dim

    def train(self, mode: bool = True) -> Self:
        """The biLM has no dropout, so the mode changes nothing."""
        self.training = mode
        return self

    def eval(self) -> Self:
        return self.train(False)

    def to(self, device: object) -> Self:
        name = f"cuda:{device}" if isinstance(device, int) else str(device)
        if name != self.device:
            with self._open() as checkpoint:
                self.device, self._engine = name, start_back_end(checkpoint, device=name)
            vars(self).pop("_module", None)
        return self

    def cpu(self) -> Self:
        return self.to("cpu")

    def cuda(self, device: object = "cuda") -> Self:
        return self.to(device)


class ElmoEmbedder:
    """Every layer's vectors as NumPy arrays.

    Row `r` of a batch goes on from the state in which row `r` last ended, until
    `elmo_bilm._elmo_lstm.reset_states()`.

    Args:
        options_file: the weights' options, or None if they have their own.
        weight_file: anything that `polyseme.load` takes.
        cuda_device: a GPU's number, or -1 for the CPU.
    """

    def __init__(
        self,
        options_file: StrPath | None = DEFAULT_OPTIONS_FILE,
        weight_file: StrPath = DEFAULT_WEIGHT_FILE,
        cuda_device: int = -1,
    ) -> None:
        check_number(argument("cuda_device"), cuda_device, least=-1, whole=True)
        self.indexer = CharactersIndexer()
        self.cuda_device = cuda_device
        device = f"cuda:{cuda_device}" if cuda_device >= 0 else "cpu"
        self.elmo_bilm = EngineBiLm(options_file, weight_file, device)

    def batch_to_embeddings(self, batch: Iterable[Tokens]) -> tuple["Tensor", "Tensor"]:
        """Embed one batch as padded tensors.

        Args:
            batch: sentences, each a list of tokens.

        Returns:
            (batch, n_layers + 1, time, dim), zero at padding, and a (batch, time) int64 mask.
        """
        torch = import_extra("torch", extra="torch", purpose="batch_to_embeddings")
        sentences, bilm = as_token_lists(batch), self.elmo_bilm
        mask = length_mask(sentences).astype(np.int64)
        shape = len(mask), bilm.num_layers, mask.shape[1], bilm.get_output_dim()
        padded = np.zeros(shape, dtype=np.float32)
        for row, layers in zip(padded, bilm.embed(sentences), strict=True):
            row[:, : layers.shape[1]] = layers
        return torch.from_numpy(padded).to(bilm.device), torch.from_numpy(mask).to(bilm.device)

    def embed_sentence(self, sentence: Tokens) -> NDArray[Any]:
        """Embed one sentence.

        Args:
            sentence: its tokens. A string is read letter by letter.

        Returns:
            (n_layers + 1, n_tokens, dim).
        """
        return self.embed_batch([sentence])[0]

    def embed_batch(self, batch: Iterable[Tokens]) -> list[NDArray[Any]]:
        """Embed one batch.

        Args:
            batch: sentences, each a list of tokens.

        Returns:
            (n_layers + 1, n_tokens, dim) for each sentence.
        """
        sentences = as_token_lists(batch)
        if sentences == [[]]:  # among others, an empty sentence changes its row's state
            return [empty_embedding()]
        rows = self.elmo_bilm.embed(sentences)
        return [layers if layers.size else empty_embedding() for layers in rows]

    def embed_sentences(
        self, sentences: Iterable[Tokens], batch_size: int = DEFAULT_BATCH_SIZE
    ) -> Iterator[NDArray[Any]]:
        """Embed any number of sentences, a batch at a time as they are needed.

        Args:
            sentences: sentences, each a list of tokens.
            batch_size: the number of sentences in a batch.

        Returns:
            (n_layers + 1, n_tokens, dim) for each sentence, in order.
        """
        batches = in_batches(sentences, batch_size)
        return (layers for batch in batches for layers in self.embed_batch(batch))

    def embed_file(
        self,
        input_file: IO[str],
        output_file_path: StrPath,
        output_format: Literal["all", "top", "average"] = "all",
        batch_size: int = DEFAULT_BATCH_SIZE,
        forget_sentences: bool = False,
        use_sentence_keys: bool = False,
        *,
        overwrite: bool = False,
    ) -> None:
        """Write an HDF5 dataset for each line of an open file, which is then closed.

        Args:
            input_file: a sentence on each line, with spaces between its tokens.
            output_file_path: the HDF5 file to write.
            output_format: every layer, the top one, or their mean.
            batch_size: the number of sentences in a batch.
            forget_sentences: leave out `sentence_to_index`.
            use_sentence_keys: name each dataset by its sentence, and not by its number.
            overwrite: replace the output even if it is another kind of file.
        """
        guard_outputs((output_file_path, DUMP), overwrite=overwrite)
        sentences = read_sentences(input_file, are_keys=use_sentence_keys)
        write_dump(
            output_file_path,
            sentences,
            self.embed_sentences(map(str.split, sentences), batch_size),
            output_format=output_format,
            forget_sentences=forget_sentences,
            use_sentence_keys=use_sentence_keys,
        )
        input_file.close()
