"""AllenNLP's biLM: the modules that users reach as `elmo._elmo_lstm` and below."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from polyseme.arrays import Floats
from polyseme.checkpoint import Checkpoint, Config
from polyseme.checkpoint.allennlp import state_from_checkpoint
from polyseme.compat.allennlp.boundaries import add_boundaries
from polyseme.compat.allennlp.characters import ELMoCharacterMapper, spell
from polyseme.compat.allennlp.model_files import ConfigurationError, open_model
from polyseme.compat.allennlp.parameters import add_parameters, encode, recur
from polyseme.compat.stateful import RowStates, as_token_lists
from polyseme.files import StrPath
from polyseme.nn.recurrence import LstmState
from polyseme.text import BEGIN, END

_WIDTH = ELMoCharacterMapper.max_word_length
_END_OF_WORD = ELMoCharacterMapper.end_of_word_character + 1
_PADDING = ELMoCharacterMapper.padding_character + 1
_CACHE_CHUNK_WORDS = 1024


class _Weights(NamedTuple):
    config: Config
    state: Mapping[str, Floats]


def _read(options_file: StrPath | None, weight_file: StrPath | _Weights | None) -> _Weights:
    if isinstance(weight_file, _Weights):
        return weight_file
    with open_model(options_file, weight_file) as checkpoint:
        return weights_of(checkpoint, weight_file)


def weights_of(checkpoint: Checkpoint, name: StrPath | None) -> _Weights:
    if checkpoint.alphabet or checkpoint.config.word_dim:
        raise ConfigurationError(
            f"{name} reads whole words or code points, and AllenNLP's character ids are bytes. "
            "Use polyseme.nn.Elmo or ElmoEmbedder with it."
        )
    return _Weights(checkpoint.config, state_from_checkpoint(checkpoint))


class _ElmoCharacterEncoder(nn.Module):
    """Token vectors, which have no context.

    Args:
        options_file: the weights' options, or None if they have their own.
        weight_file: anything that `polyseme.load` takes.
        requires_grad: whether the encoder learns.
    """

    def __init__(
        self,
        options_file: StrPath | None,
        weight_file: StrPath | _Weights | None,
        requires_grad: bool = False,
    ) -> None:
        super().__init__()
        self._config, state = _read(options_file, weight_file)
        self.output_dim = self._config.lstm.projection_dim
        self.requires_grad = requires_grad
        add_parameters(self, state, "_token_embedder.", requires_grad=requires_grad)

    def get_output_dim(self) -> int:
        """The size of each output vector.

        Returns:
            The number of values.
        """
        return self.output_dim

    def forward(self, inputs: Tensor) -> dict[str, Tensor]:
        """Encode each token, and the sentence markers.

        Args:
            inputs: (batch, time, 50) character ids, from `batch_to_ids`.

        Returns:
            `token_embedding` and `mask`, with time + 2 positions.
        """
        _check_ids(inputs)
        begin, end = torch.from_numpy(spell([BEGIN, END])).to(inputs.device)
        ids, mask = add_boundaries(inputs.long(), inputs.any(dim=2).bool(), begin, end)
        words, places = ids.flatten(0, 1).unique(dim=0, return_inverse=True)
        vectors = nn.functional.embedding(places.view_as(mask), self._encode(words))
        return {"mask": mask, "token_embedding": vectors}

    def _encode(self, ids: Tensor) -> Tensor:
        """From (n_words, 50) to (n_words, projection_dim)."""
        width = self._config.cnn.max_characters if self._config.cnn else _WIDTH
        if width != _WIDTH:  # the ids are 50 wide whatever the model was trained on
            ids = nn.functional.pad(ids, (0, width - _WIDTH), value=_PADDING)
            ids[:, -1] = ids[:, -1].where(ids[:, -1] == _PADDING, _END_OF_WORD)
        return encode(self, self._config, ids)


class ElmoLstm(RowStates, nn.Module):
    """Both stacks of LSTMs, and the state that they carry from call to call."""

    def __init__(self, weights: _Weights, *, requires_grad: bool) -> None:
        super().__init__()
        self._config = weights.config
        self.num_layers = weights.config.lstm.n_layers
        add_parameters(self, weights.state, "_elmo_lstm.", requires_grad=requires_grad)

    def forward(self, inputs: Tensor, mask: Tensor) -> Tensor:
        """From (batch, time, projection_dim) to (n_layers, batch, time, dim), zero at padding."""
        lstm, mask = self._config.lstm, mask.bool()

        def place(kept: Any) -> Tensor:
            return torch.as_tensor(kept).to(inputs)

        shape = 2, lstm.n_layers, len(inputs)
        first = LstmState(
            inputs.new_zeros(*shape, lstm.cell_dim), inputs.new_zeros(*shape, lstm.projection_dim)
        )
        self.recall(first, place)
        layers, last = recur(self, self._config, inputs[mask], mask.sum(dim=1), first)
        self.remember([part.detach() for part in last], torch.cat, place)
        padded = layers.new_zeros(lstm.n_layers, *mask.shape, self._config.dim)
        padded[:, mask] = layers[1:]
        return padded


class _ElmoBiLm(nn.Module):
    """Every layer's vectors, the sentence markers' included.

    Args:
        options_file: the weights' options, or None if they have their own.
        weight_file: anything that `polyseme.load` takes.
        requires_grad: whether the biLM learns.
        vocab_to_cache: words whose token vectors are computed once, for `word_inputs` to index.
    """

    _markers: Tensor  # (2, projection_dim), the cached vectors of <S> and </S>

    def __init__(
        self,
        options_file: StrPath | None,
        weight_file: StrPath | _Weights | None,
        requires_grad: bool = False,
        vocab_to_cache: Iterable[str] | None = None,
    ) -> None:
        super().__init__()
        weights = _read(options_file, weight_file)
        self._requires_grad = requires_grad
        self._token_embedder = _ElmoCharacterEncoder(None, weights, requires_grad)
        self._word_embedding: nn.Embedding | None = None
        if vocab_to_cache is not None:
            self.create_cached_cnn_embeddings(vocab_to_cache)
        self._elmo_lstm = ElmoLstm(weights, requires_grad=requires_grad)
        self.num_layers = weights.config.lstm.n_layers + 1

    def get_output_dim(self) -> int:
        """The size of each output vector.

        Returns:
            The number of values.
        """
        return 2 * self._token_embedder.get_output_dim()

    def forward(self, inputs: Tensor, word_inputs: Tensor | None = None) -> dict[str, Any]:
        """Run the biLM, going on from the state that the last call left.

        Args:
            inputs: (batch, time, 50) character ids, from `batch_to_ids`.
            word_inputs: (batch, time) indices into the cached words, with 0 for padding. If any is
                outside the cache, the whole batch is read from `inputs`.

        Returns:
            `activations`, a (batch, time + 2, dim) tensor for each layer, and `mask`.
        """
        cache = self._word_embedding
        if (
            cache is not None
            and word_inputs is not None
            and ((word_inputs >= 0) & (word_inputs < cache.num_embeddings)).all()
        ):
            vectors, mask = add_boundaries(cache(word_inputs), word_inputs > 0, *self._markers)
        else:
            encoded = self._token_embedder(inputs)
            vectors, mask = encoded["token_embedding"], encoded["mask"]
        bottom = vectors.repeat(1, 1, 2) * mask[..., None]
        return {"activations": [bottom, *self._elmo_lstm(vectors, mask)], "mask": mask}

    def create_cached_cnn_embeddings(self, tokens: Iterable[str]) -> None:
        """Compute some words' token vectors once, for `word_inputs` to index.

        Args:
            tokens: the words. The first stands for padding.
        """
        (words,) = as_token_lists([tokens])
        if not words:
            return
        ids = torch.from_numpy(spell([BEGIN, END, *words])).to(next(self.parameters()).device)
        with torch.no_grad():
            chunks = map(self._token_embedder._encode, ids.split(_CACHE_CHUNK_WORDS))
            vectors = torch.cat(list(chunks))
        vectors[2] = 0  # the first word's index means padding
        self.register_buffer("_markers", vectors[:2].clone(), persistent=False)
        self._word_embedding = nn.Embedding.from_pretrained(
            vectors[2:].clone(), freeze=not self._requires_grad, padding_idx=0
        )


def _check_ids(inputs: object) -> None:
    fix = "Make them with batch_to_ids."
    if not isinstance(inputs, Tensor):
        raise ConfigurationError(f"Expected character ids, got {type(inputs).__name__}. {fix}")
    shape = tuple(inputs.shape)
    if inputs.is_floating_point() or len(shape) != 3 or shape[2] != _WIDTH or not shape[0]:
        raise ConfigurationError(
            f"Expected integer character ids of shape (batch, time, {_WIDTH}) for at least one "
            f"sentence, got {inputs.dtype} of shape {shape}. {fix}"
        )
    if ((inputs < 0) | (inputs.long() > _PADDING)).any():
        raise ConfigurationError(
            f"Character ids run from 0 to {_PADDING}, and these from {int(inputs.min())} to "
            f"{int(inputs.max())}. {fix}"
        )
