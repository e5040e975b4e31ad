"""The biLM as a module."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from polyseme.checkpoint import Checkpoint, open_checkpoint
from polyseme.checkpoint.stored import write_checkpoint
from polyseme.errors import UsageError
from polyseme.files import StrPath, guard_outputs, stored_output
from polyseme.nn.encoder import TokenEncoder
from polyseme.nn.recurrence import BiLstm, LstmState, Steps
from polyseme.text import (
    BEGIN,
    END,
    Batch,
    Sentence,
    Tokenizer,
    TokenizerChoice,
    as_words,
    quote_markers,
)


class Inputs(NamedTuple):
    """Sentences between their markers, padded. The batch comes first, so that it can be divided."""

    characters: Tensor  # (batch, time + 2, max_characters)
    word_ids: Tensor  # (batch, time + 2), rows of the word table if the model has one
    types: Tensor  # (batch, time + 2), equal where the words are
    lengths: Tensor  # (batch,) without the markers

    def to(self, device: torch.device | str | int, *, non_blocking: bool = False) -> "Inputs":
        """Move the batch, as `Tensor.to` does.

        Args:
            device: where to put its tensors.
            non_blocking: copy them without waiting, where that is possible.

        Returns:
            The same batch on that device.
        """
        return Inputs(*(tensor.to(device, non_blocking=non_blocking) for tensor in self))


class BiLMOutput(NamedTuple):
    # DataParallel joins its replicas' results along the first axis, so that must be the batch.
    by_sentence: Tensor  # (batch, n_layers + 1, time, dim)
    mask: Tensor  # (batch, time), True at real tokens

    @property
    def layers(self) -> Tensor:
        """(n_layers + 1, batch, time, dim), zero at padding."""
        return self.by_sentence.transpose(0, 1)


class BiLM(nn.Module):
    """Every layer's vectors for a batch of sentences, each read from a state of zeros.

    Make one with `from_pretrained`.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        *,
        tokenizer: TokenizerChoice | None = None,
        use_kernels: bool = True,
    ) -> None:
        super().__init__()
        self._config = checkpoint.config
        self._outline = replace(checkpoint, tensors={}, vocabulary=(), has_sentence_map=False)
        self._speller = checkpoint.speller()
        self._tokenizer = Tokenizer(checkpoint.tokenizer if tokenizer is None else tokenizer)
        self.encoder = TokenEncoder(checkpoint, use_kernels=use_kernels)
        self.lstm = BiLstm(checkpoint, use_kernels=use_kernels)

    @classmethod
    def from_pretrained(
        cls,
        model: StrPath | None = None,
        *,
        options: StrPath | None = None,
        tokenizer: TokenizerChoice | None = None,
        trainable: bool = False,
    ) -> Self:
        """Load a biLM as a module.

        Args:
            model: anything that `polyseme.load` takes. By default, the bundled model.
            options: the weights' options file, where that isn't obvious.
            tokenizer: a tokeniser's name, or a function from a text to its tokens. By default,
                the model's own.
            trainable: whether the weights get gradients.

        Returns:
            The module, on the CPU.
        """
        with open_checkpoint(model, options=options) as checkpoint:
            return cls(checkpoint, tokenizer=tokenizer).requires_grad_(trainable)

    @property
    def dim(self) -> int:
        return self._config.dim

    @property
    def n_layers(self) -> int:
        """The number of LSTM layers. Results have one more."""
        return self._config.lstm.n_layers

    def prepare(self, sentences: Iterable[Sentence]) -> Inputs:
        """Spell and pad a batch.

        Args:
            sentences: strings, which are tokenised, or lists of tokens.

        Returns:
            The tensors that `forward` takes, on the CPU.
        """
        rows, markers = as_words(sentences, self._tokenizer), self._config.markers
        batch = Batch.of([[BEGIN, *quote_markers(words, markers), END] for words in rows])
        if not batch.n_rows:
            raise UsageError("A batch needs at least one sentence.")
        lengths = torch.from_numpy(batch.offsets).diff()
        is_filled = torch.arange(int(lengths.max())) < lengths[:, None]
        types = torch.zeros(is_filled.shape, dtype=torch.int64)
        types[is_filled] = torch.from_numpy(batch.forward).long()
        characters, word_ids = self._spell(batch.words)
        return Inputs(characters[types], word_ids[types], types, lengths - 2)

    def _spell(self, words: Sequence[str]) -> tuple[Tensor, Tensor]:
        """What the encoder reads, on the CPU."""
        characters, _, word_ids = map(torch.from_numpy, self._speller(words))
        return characters, word_ids if self._config.word_dim else word_ids.new_zeros(len(words))

    def forward(self, inputs: Inputs) -> BiLMOutput:
        """Run the biLM.

        Args:
            inputs: what `prepare` returns, on the module's device.

        Returns:
            `layers`, of shape (n_layers + 1, batch, time, dim), and `mask`.
        """
        if not isinstance(inputs, Inputs):
            raise UsageError(f"Expected what `prepare` returns, got {type(inputs).__name__}.")
        n_rows, n_columns = inputs.types.shape
        columns = torch.arange(n_columns, device=inputs.lengths.device)
        rows, columns_read = (columns < inputs.lengths[:, None] + 2).nonzero(as_tuple=True)

        # Each distinct word is encoded once, from the place where it first stands.
        types, ids = inputs.types[rows, columns_read].unique(return_inverse=True)
        places = torch.arange(len(ids), device=ids.device)
        first = torch.zeros_like(types).scatter_reduce(0, ids, places, "amin", include_self=False)
        at = rows[first], columns_read[first]
        vectors = self.encoder(inputs.characters[at], inputs.word_ids[at])
        layers, _ = self._run(vectors, ids.expand(2, -1), inputs.lengths + 2)

        is_token = (columns_read > 0) & (columns_read <= inputs.lengths[rows])
        mask = columns[:-2] < inputs.lengths[:, None]
        padded = layers.new_zeros(len(layers), n_rows, n_columns - 2, self.dim)
        padded[:, mask] = layers[:, is_token]
        return BiLMOutput(padded.transpose(0, 1), mask)

    def _run(
        self, vectors: Tensor, ids: Tensor, lengths: Tensor, state: LstmState | None = None
    ) -> tuple[Tensor, LstmState]:
        """Read rows that lie end to end, as the engine does. Markers are the caller's to add.

        Args:
            vectors: (n_words, projection_dim), from the encoder.
            ids: (2, n_tokens), the word at each position for each direction.
            lengths: (n_rows,).
            state: a row for each row of the batch, or one for all; by default, zeros.

        Returns:
            (n_layers + 1, n_tokens, dim) vectors, and the state in which each row ended.
        """
        order, sizes, positions = _schedule(lengths.cpu())
        order, positions = order.to(ids.device), positions.to(ids.device)
        state = self.lstm.zero_state(1, vectors) if state is None else state
        state = LstmState(*(part.expand(-1, -1, len(order), -1)[:, :, order] for part in state))
        x = nn.functional.embedding(ids.gather(1, positions), vectors)
        outputs, last = self.lstm(x, Steps(sizes), state)

        in_reading_order = torch.stack([x, *outputs]).unbind(dim=1)
        halves = zip(in_reading_order, positions.argsort(dim=1), strict=True)
        layers = torch.cat([half.index_select(1, back) for half, back in halves], dim=2)
        return layers, LstmState(*(part.index_select(2, order.argsort()) for part in last))

    def _checkpoint(self) -> Checkpoint:
        """A copy of the weights as they are now."""
        return replace(self._outline, tensors=self.encoder.tensors() | self.lstm.tensors())

    def save(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write the biLM, with no softmax or sentence map, for `polyseme.load`.

        Args:
            path: a .safetensors file.
            overwrite: replace the file even if it holds something other than a biLM.
        """
        guard_outputs((path, stored_output("biLM")), overwrite=overwrite)
        write_checkpoint(self._checkpoint(), Path(path))


def _schedule(lengths: Tensor) -> tuple[Tensor, list[int], Tensor]:
    """The rows longest first, how many each step has, and (2, n_tokens) positions as read."""
    order = lengths.argsort(descending=True, stable=True)
    n_steps = int(lengths.max()) if len(lengths) else 0
    is_active = torch.arange(n_steps)[:, None] < lengths[order]
    steps, ranks = is_active.nonzero(as_tuple=True)
    ends = lengths.cumsum(0)[order][ranks]
    positions = torch.stack([ends - lengths[order][ranks] + steps, ends - 1 - steps])
    return order, is_active.sum(dim=1).tolist(), positions
