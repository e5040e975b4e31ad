"""The biattentive classification network (McCann et al. 2017)."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from polyseme.tasks.nn.inputs import EncodedText
from polyseme.tasks.nn.layers import (
    Maxout,
    PaddedBiLstm,
    SequenceDropout,
    attend,
    compare,
    join,
    max_pool,
    mean_pool,
    transposed,
)
from polyseme.tasks.nn.network import ClassifierNetwork, Tensors


class Biattentive(ClassifierNetwork):
    def __init__(
        self,
        labels: Sequence[str],
        input_dim: int,
        output_dim: int,
        dropout: float,
        *,
        hidden_dim: int,
        maxout_dims: Sequence[int],
        pool_size: int,
    ) -> None:
        super().__init__(labels)
        self.project = nn.Sequential(
            nn.Linear(input_dim, hidden_dim), nn.ReLU(), SequenceDropout(dropout / 2)
        )
        self.encoder = PaddedBiLstm(hidden_dim, hidden_dim)
        self.integrator = PaddedBiLstm(6 * hidden_dim, hidden_dim)
        width = 2 * hidden_dim + output_dim
        self.salience = nn.Linear(width, 1)
        self.output = nn.Sequential()
        for dims in pairwise([4 * width, *maxout_dims, len(labels)]):
            self.output.extend([nn.Dropout(dropout / 2), Maxout(*dims, pool_size)])

    def forward(self, texts: Sequence[EncodedText], given: Tensors) -> Tensor:
        ((vectors, mask, at_output),) = texts
        x = self.encoder(self.project(vectors), mask)
        aligned = attend(x @ transposed(x), x, mask)
        x = join(self.integrator(join(x, *compare(x, aligned)), mask), at_output)
        salient = attend(transposed(self.salience(x)), x, mask)[:, 0]
        pooled = join(max_pool(x, mask), -max_pool(-x, mask), mean_pool(x, mask), salient)
        logits: Tensor = self.output(pooled)
        return logits
