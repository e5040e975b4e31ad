"""Keeping a model's sentence vectors while it is adapted with no teacher."""

from dataclasses import replace
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from polyseme.checkpoint import Checkpoint
from polyseme.embedder import Embedder, RuntimeOptions
from polyseme.nn.tensors import to_array
from polyseme.pretrain.corpus import Corpus

_N_BLOCKS, _LONGEST_SENTENCE = 4, 128
_RIDGE = 0.01  # of the pooled layers' mean variance


class SentenceMapRefit(nn.Module):
    """Training moves the layers that a sentence map reads. So the map is fitted again, to give
    some sentences of the corpus the vectors that they had at the start."""

    def __init__(self, model: Checkpoint, corpus: Corpus, runtime: RuntimeOptions) -> None:
        super().__init__()
        n_blocks = len(corpus.block_sizes)
        blocks = corpus.blocks(range(0, n_blocks, -(-n_blocks // _N_BLOCKS)))
        self._sentences = [words[:_LONGEST_SENTENCE] for words in chain.from_iterable(blocks)]
        self._runtime = runtime
        self.first_map = nn.Buffer(torch.tensor(np.vstack(model.linear("sentence"))))
        self.first_vectors = nn.Buffer(self._pooled(model).float() @ self.first_map)

    def _pooled(self, model: Checkpoint) -> Tensor:
        """With a last column of ones, for the bias."""
        embedder = Embedder(replace(model, vocabulary=(), has_sentence_map=False), self._runtime)
        pooled = torch.from_numpy(embedder.encode(self._sentences, layers="concat"))
        return nn.functional.pad(pooled.double(), (0, 1), value=1)

    def added_to(self, model: Checkpoint) -> Checkpoint:
        """Ridge regression, which keeps the first map wherever the sentences say nothing."""
        x, first = self._pooled(model), self.first_map.cpu().double()
        gram = x.T @ x
        gram.diagonal().add_(_RIDGE * len(x) * float(x.var(dim=0, correction=0).mean()) + 1e-6)
        change = torch.linalg.solve(gram, x.T @ (self.first_vectors.cpu() - x @ first))
        fitted = to_array(first + change)
        tensors = {**model.tensors, "sentence.weight": fitted[:-1], "sentence.bias": fitted[-1]}
        return replace(model, tensors=tensors, has_sentence_map=True)
