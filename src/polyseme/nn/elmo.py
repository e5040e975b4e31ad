"""What a task model reads: learnt mixes of a biLM's layers (Peters et al. 2018, section 3.2)."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from polyseme.errors import UsageError
from polyseme.errors.arguments import check_number
from polyseme.files import StrPath
from polyseme.nn.bilm import BiLM, Inputs
from polyseme.text import Sentence, TokenizerChoice

_EPSILON = 1e-12  # bilm-tf's


class ScalarMix(nn.Module):
    """`gamma * sum(softmax(logits)[j] * layers[j])`, which starts as the plain mean.

    Args:
        n_layers: how many layers are mixed: three for the paper's model.
        layer_norm: first give each layer zero mean and unit variance over each sentence.
    """

    def __init__(self, n_layers: int, *, layer_norm: bool = False) -> None:
        super().__init__()
        check_number("n_layers", n_layers, least=1, whole=True)
        self.layer_norm = layer_norm
        self.logits = nn.Parameter(torch.zeros(n_layers))
        self.gamma = nn.Parameter(torch.ones(()))

    @property
    def weights(self) -> Tensor:
        """Each layer's share, before gamma."""
        return self.logits.softmax(dim=0)

    def forward(self, layers: Tensor | Sequence[Tensor], mask: Tensor | None = None) -> Tensor:
        """Blend the layers.

        Args:
            layers: (n_layers, batch, time, dim).
            mask: (batch, time), True at real tokens; by default, everywhere.

        Returns:
            (batch, time, dim), zero at padding.
        """
        x = layers if isinstance(layers, Tensor) else torch.stack(list(layers))
        if x.dim() != 4 or len(x) != len(self.logits):
            raise UsageError(
                f"Expected layers of shape ({len(self.logits)}, batch, time, dim), "
                f"got {tuple(x.shape)}."
            )
        is_real = (x.new_ones(x.shape[1:3]) if mask is None else mask).bool()[..., None]
        x = x.to(self.gamma.dtype).where(is_real, 0)
        if self.layer_norm:
            count = (is_real.sum(dim=1, keepdim=True) * x.shape[3]).clamp(min=1)
            x = (x - x.sum(dim=(2, 3), keepdim=True) / count).where(is_real, 0)
            x = x * (x.square().sum(dim=(2, 3), keepdim=True) / count + _EPSILON).rsqrt()
        return (self.gamma * self.weights[:, None, None, None] * x).sum(dim=0)

    def penalty(self, strength: float = 1.0) -> Tensor:
        """A pull towards the plain mean of the layers, to add to the loss.

        Args:
            strength: the paper's lambda.

        Returns:
            `strength` times the sum of the squared logits.
        """
        return strength * self.logits.square().sum()


class ElmoOutput(NamedTuple):
    mixes: tuple[Tensor, ...]  # each (batch, time, dim), zero at padding
    mask: Tensor  # (batch, time), True at real tokens


class Elmo(nn.Module):
    """A biLM, and a mix of its layers for each place where a task model uses them.

    Args:
        model: anything that `polyseme.load` takes, or a `BiLM`.
        n_mixes: how many mixes to learn.
        dropout: applied to each mix, in training mode.
        layer_norm: give each layer zero mean and unit variance over each sentence before mixing.
        trainable: whether the biLM learns too. By default a `BiLM` stays as it is, and any other
            model is frozen. The mixes always learn.
        options: the weights' options file, where that isn't obvious.
        tokenizer: a tokeniser's name, or a function from a text to its tokens.
    """

    def __init__(
        self,
        model: StrPath | BiLM | None = None,
        *,
        n_mixes: int = 1,
        dropout: float = 0.0,
        layer_norm: bool = False,
        trainable: bool | None = None,
        options: StrPath | None = None,
        tokenizer: TokenizerChoice | None = None,
    ) -> None:
        super().__init__()
        check_number("n_mixes", n_mixes, least=1, whole=True)
        check_number("dropout", dropout, least=0, below=1)
        if not isinstance(model, BiLM):
            model = BiLM.from_pretrained(model, options=options, tokenizer=tokenizer)
        elif options is not None or tokenizer is not None:
            raise UsageError("A BiLM has its options and tokenizer already, so leave those out.")
        self.bilm = model if trainable is None else model.requires_grad_(trainable)
        self.mixes = nn.ModuleList(
            ScalarMix(model.n_layers + 1, layer_norm=layer_norm) for _ in range(n_mixes)
        )
        self.dropout = nn.Dropout(dropout)

    @property
    def dim(self) -> int:
        return self.bilm.dim

    def prepare(self, sentences: Iterable[Sentence]) -> Inputs:
        """Spell and pad a batch.

        Args:
            sentences: strings, which are tokenised, or lists of tokens.

        Returns:
            The tensors that `forward` takes, on the CPU.
        """
        return self.bilm.prepare(sentences)

    def forward(self, inputs: Inputs) -> ElmoOutput:
        """Run the biLM, and mix its layers.

        Args:
            inputs: what `prepare` returns, on the module's device.

        Returns:
            `mixes`, each of shape (batch, time, dim), and `mask`.
        """
        output = self.bilm(inputs)
        mixes = (self.dropout(mix(output.layers, output.mask)) for mix in self.mixes)
        return ElmoOutput(tuple(mixes), output.mask)

    def penalty(self, strength: float = 1.0) -> Tensor:
        """Every mix's penalty, to add to the loss.

        Args:
            strength: the paper's lambda, which is usually 0.001.

        Returns:
            The sum over the mixes.
        """
        mixes = (mix for mix in self.mixes if isinstance(mix, ScalarMix))
        return torch.stack([mix.penalty(strength) for mix in mixes]).sum()
