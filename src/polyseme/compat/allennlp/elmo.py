"""What AllenNLP's task models read: learnt mixes of the biLM's layers."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from polyseme.compat.allennlp.bilm import _ElmoBiLm
from polyseme.compat.allennlp.boundaries import remove_sentence_boundaries
from polyseme.compat.allennlp.model_files import (
    DEFAULT_OPTIONS_FILE,
    DEFAULT_WEIGHT_FILE,
    ConfigurationError,
)
from polyseme.errors.arguments import check_number
from polyseme.errors.warnings import warn
from polyseme.files import StrPath

_EPSILON = 1e-13


class ScalarMix(nn.Module):
    """A learnt weighted sum of some tensors.

    Unlike `polyseme.nn.ScalarMix`, it takes tensors of any shape and doesn't zero the padding.

    Args:
        mixture_size: the number of tensors.
        do_layer_norm: normalise each layer over the whole batch before mixing.
        initial_scalar_parameters: the tensors' weights before the softmax. By default all are 0.
        trainable: whether the weights learn.
    """

    def __init__(
        self,
        mixture_size: int,
        do_layer_norm: bool = False,
        initial_scalar_parameters: Sequence[float] | None = None,
        trainable: bool = True,
    ) -> None:
        super().__init__()
        check_number("mixture_size", mixture_size, least=1, whole=True)
        logits = initial_scalar_parameters
        if logits is not None and len(logits) != mixture_size:
            raise ConfigurationError(
                f"A mix of {mixture_size} layers needs as many scalar parameters, got {logits}."
            )
        self.mixture_size = mixture_size
        self.do_layer_norm = do_layer_norm
        self.scalar_parameters = nn.ParameterList(
            nn.Parameter(torch.tensor([float(logit)]), trainable)
            for logit in ([0.0] * mixture_size if logits is None else logits)
        )
        self.gamma = nn.Parameter(torch.ones(1), trainable)

    def forward(self, tensors: Sequence[Tensor] | Tensor, mask: Tensor | None = None) -> Tensor:
        """Mix the tensors.

        Args:
            tensors: `mixture_size` tensors of one shape.
            mask: their shape without its last axis, true at tokens. Only layer norm reads it.

        Returns:
            A tensor of the same shape as each of them.
        """
        if len(tensors) != self.mixture_size:
            raise ConfigurationError(
                f"This mix is of {self.mixture_size} tensors, and was given {len(tensors)}."
            )
        if self.do_layer_norm:
            if mask is None:
                raise ConfigurationError("With do_layer_norm, a mix needs the mask.")
            tensors = [_normalise(tensor, mask.bool()) for tensor in tensors]
        shares = torch.cat(list(self.scalar_parameters)).softmax(dim=0).split(1)
        return self.gamma * sum(share * x for share, x in zip(shares, tensors, strict=True))


def _normalise(tensor: Tensor, mask: Tensor) -> Tensor:
    wide = tensor.to(torch.promote_types(tensor.dtype, torch.float32))
    variance, mean = torch.var_mean(wide[mask.expand(tensor.shape[:-1])], correction=0)
    return ((wide - mean) * (variance + _EPSILON).rsqrt()).to(tensor.dtype)


class Elmo(nn.Module):
    """A biLM that carries its state from call to call, and some mixes of its layers.

    Args:
        options_file: the weights' options, or None if they have their own.
        weight_file: anything that `polyseme.load` takes.
        num_output_representations: the number of mixes.
        requires_grad: whether the biLM learns.
        do_layer_norm: normalise each layer over the whole batch before mixing.
        dropout: the share of the output that is zeroed in training.
        vocab_to_cache: words whose token vectors are computed once, for `word_inputs` to index.
        keep_sentence_boundaries: keep the markers' vectors in the output.
        scalar_mix_parameters: the layers' weights before the softmax. Giving them freezes the mix.
        module: a biLM to use in place of the two files, which must then be None.
    """

    def __init__(
        self,
        options_file: StrPath | None,
        weight_file: StrPath | None,
        num_output_representations: int,
        requires_grad: bool = False,
        do_layer_norm: bool = False,
        dropout: float = 0.5,
        vocab_to_cache: Iterable[str] | None = None,
        keep_sentence_boundaries: bool = False,
        scalar_mix_parameters: Sequence[float] | None = None,
        module: nn.Module | None = None,
    ) -> None:
        super().__init__()
        check_number("num_output_representations", num_output_representations, whole=True)
        if module is None:
            module = _ElmoBiLm(options_file, weight_file, requires_grad, vocab_to_cache)
        elif options_file is not None or weight_file is not None:
            raise ConfigurationError("With a module, options_file and weight_file must be None.")
        self._elmo_lstm: Any = module
        self._has_cached_vocab = vocab_to_cache is not None
        self._keep_sentence_boundaries = keep_sentence_boundaries
        self._dropout = nn.Dropout(dropout)
        self._n_mixes = num_output_representations
        n_layers: Any = module.num_layers
        is_learnt = scalar_mix_parameters is None
        for index in range(self._n_mixes):
            mix = ScalarMix(n_layers, do_layer_norm, scalar_mix_parameters, is_learnt)
            self.add_module(f"scalar_mix_{index}", mix)

    @property
    def _scalar_mixes(self) -> list[nn.Module]:
        return [self.get_submodule(f"scalar_mix_{index}") for index in range(self._n_mixes)]

    def get_output_dim(self) -> int:
        """The size of each output vector.

        Returns:
            The number of values.
        """
        return int(self._elmo_lstm.get_output_dim())

    def forward(self, inputs: Tensor, word_inputs: Tensor | None = None) -> dict[str, Any]:
        """Run the biLM, and mix its layers.

        Args:
            inputs: (..., time, 50), from `batch_to_ids`.
            word_inputs: (..., time) indices into `vocab_to_cache`, with 0 for padding.

        Returns:
            `elmo_representations`, a (..., time, dim) tensor for each mix, and `mask`, (..., time).
        """
        if word_inputs is not None and not self._has_cached_vocab:
            warn("word_inputs is ignored, because this Elmo has no vocab_to_cache.")
            word_inputs = None
        leading = None
        if isinstance(inputs, Tensor) and inputs.dim() > 3:
            leading, inputs = inputs.shape[:-2], inputs.flatten(0, -3)
        if word_inputs is not None and word_inputs.dim() > 2:
            leading, word_inputs = word_inputs.shape[:-1], word_inputs.flatten(0, -2)

        def restore(tensor: Tensor) -> Tensor:
            return tensor if leading is None else tensor.unflatten(0, leading)

        output = self._elmo_lstm(inputs, word_inputs)
        representations = []
        for mix in self._scalar_mixes:
            # The markers are cut after the mix, so they count in layer norm's statistics.
            mixed, mask = mix(output["activations"], output["mask"]), output["mask"]
            if not self._keep_sentence_boundaries:
                mixed, mask = remove_sentence_boundaries(mixed, mask)
            representations.append(restore(self._dropout(mixed)))
        return {"elmo_representations": representations, "mask": restore(mask)}


class ElmoTokenEmbedder(nn.Module):
    """An `Elmo` with one mix, which it returns as a tensor.

    Args:
        options_file: the weights' options, or None if they have their own.
        weight_file: anything that `polyseme.load` takes.
        do_layer_norm: normalise each layer over the whole batch before mixing.
        dropout: the share of the output that is zeroed in training.
        requires_grad: whether the biLM learns.
        projection_dim: if given, a learnt linear layer maps the mix to this size.
        vocab_to_cache: words whose token vectors are computed once, for `word_inputs` to index.
        scalar_mix_parameters: the layers' weights before the softmax. Giving them freezes the mix.
    """

    def __init__(
        self,
        options_file: StrPath | None = DEFAULT_OPTIONS_FILE,
        weight_file: StrPath = DEFAULT_WEIGHT_FILE,
        do_layer_norm: bool = False,
        dropout: float = 0.5,
        requires_grad: bool = False,
        projection_dim: int | None = None,
        vocab_to_cache: Iterable[str] | None = None,
        scalar_mix_parameters: Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        self._elmo = Elmo(
            *(options_file, weight_file, 1, requires_grad, do_layer_norm, dropout, vocab_to_cache),
            scalar_mix_parameters=scalar_mix_parameters,
        )
        dim = self._elmo.get_output_dim()
        self._projection = nn.Linear(dim, projection_dim) if projection_dim else None
        self.output_dim = projection_dim or dim

    def get_output_dim(self) -> int:
        """The size of each output vector.

        Returns:
            The number of values.
        """
        return self.output_dim

    def forward(self, elmo_tokens: Tensor, word_inputs: Tensor | None = None) -> Tensor:
        """Run the biLM, and mix its layers.

        Args:
            elmo_tokens: (..., time, 50), from `batch_to_ids`.
            word_inputs: (..., time) indices into `vocab_to_cache`, with 0 for padding.

        Returns:
            (..., time, output_dim).
        """
        mixed: Tensor = self._elmo(elmo_tokens, word_inputs)["elmo_representations"][0]
        return mixed if self._projection is None else self._projection(mixed)
