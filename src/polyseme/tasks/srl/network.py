"""A deep highway LSTM of alternating directions that tags each predicate's roles (He et al. 2017).

The highway's gate reads a layer's input and output and stands outside the recurrence, so that the
layer can be PyTorch's fused kernel.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from polyseme.metrics.spans import tags_of
from polyseme.tasks.common.batches import Signature
from polyseme.tasks.common.example import Example
from polyseme.tasks.nn.inputs import EncodedText
from polyseme.tasks.nn.layers import Lstm, PaddedBiLstm, SequenceDropout, join, reverser
from polyseme.tasks.nn.network import Network, Tensors
from polyseme.tasks.srl.decoding import predicate_arrays, role_tags

_FARTHEST = 12  # tokens from the predicate that its indicator tells apart
# The tokens in an instance's frames. Dividing by it gives a token's loss, as lambda expects.
_USUAL_TOKENS = 64


class _HighwayLstm(nn.Module):
    def __init__(self, dim: int, dropout: float) -> None:
        super().__init__()
        self.lstm = Lstm(dim, dim)
        self.gate = nn.Linear(2 * dim, dim)
        self.dropout = SequenceDropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        read = self.dropout(self.lstm.read(x)).to(x.dtype)
        return x.lerp(read, self.gate(join(x, read)).sigmoid())


class RoleTagger(Network):
    """A biLSTM reads a sentence once and finds its predicates. The stack reads it for each."""

    def __init__(
        self,
        labels: Sequence[str],
        input_dim: int,
        output_dim: int,
        dropout: float,
        *,
        hidden_dim: int,
        n_pairs: int,
    ) -> None:
        super().__init__()
        self._tags = role_tags(labels)
        self._ids = {tag: number for number, tag in enumerate(self._tags)}
        self.dropout = SequenceDropout(dropout)
        self.context = PaddedBiLstm(input_dim, hidden_dim)
        self.finder = nn.Linear(2 * hidden_dim + output_dim, 1)
        self.as_word = nn.Linear(2 * hidden_dim + input_dim, hidden_dim)
        self.as_predicate = nn.Linear(2 * hidden_dim, hidden_dim)
        self.indicator = nn.Embedding(2 * _FARTHEST + 1, hidden_dim)
        nn.init.normal_(self.indicator.weight, std=0.5)
        self.layers = nn.ModuleList(_HighwayLstm(hidden_dim, dropout) for _ in range(2 * n_pairs))
        self.output = nn.Linear(hidden_dim + output_dim, len(self._tags))
        self._widths = hidden_dim, 2 * hidden_dim, output_dim

    def first_pass(self, texts: Sequence[EncodedText], given: Tensors) -> Tensors:
        """For each token, whether it is a predicate, and all that the second pass needs of it."""
        ((vectors, mask, at_output),) = texts
        context = self.dropout(self.context(vectors, mask))
        return {
            "predicate_logits": self.finder(join(context, at_output))[..., 0].float(),
            "states": join(self.as_word(join(context, vectors)), context, at_output),
        }

    def second_signature(self) -> Signature:
        return {
            "sentence_states": (np.float32, "sentences", "steps", sum(self._widths)),
            "frame_mask": (np.bool_, "frames", "steps"),
            "frame_rows": (np.int64, "frames"),
            "predicates": (np.int64, "frames"),
        }

    def second_pass(self, given: Tensors) -> Tensors:
        """(n_frames, time, n_tags) logits."""
        states, mask = given["sentence_states"], given["frame_mask"]
        rows, at = given["frame_rows"], given["predicates"]
        dim, context_dim, elmo_dim = self._widths
        offsets = torch.arange(mask.shape[1], device=at.device) - at[:, None]
        indicator = self.indicator(offsets.clamp(-_FARTHEST, _FARTHEST) + _FARTHEST)
        x = states[..., :dim].index_select(0, rows) + indicator.to(states.dtype)
        x = x + self.as_predicate(states[rows, at][:, dim : dim + context_dim])[:, None]
        reverse = reverser(mask)
        for layer in self.layers:
            x = reverse(layer(x))
        elmo = states[..., -elmo_dim:].index_select(0, rows) if elmo_dim else None
        return {"role_logits": self.output(join(x, elmo)).float()}

    def loss(
        self, texts: Sequence[EncodedText], given: Tensors, pieces: Sequence[Example]
    ) -> Tensor:
        """A target is some of a sentence's frames, and all its predicates."""
        (text,) = texts
        scores = self.first_pass(texts, given)
        finding = scores["predicate_logits"]
        is_predicate = torch.zeros(text.mask.shape)
        tags = []
        for row, piece in enumerate(pieces):
            frames, predicates = piece.target
            is_predicate[row, predicates] = 1
            n_words, n_steps = len(piece.texts[0].words), text.mask.shape[1]
            for frame in frames:
                own = [self._ids[tag] for tag in tags_of(frame.spans, n_words)]
                tags.append(own + [-1] * (n_steps - n_words))
        total = nn.functional.binary_cross_entropy_with_logits(
            finding, is_predicate.to(finding.device), text.mask.float(), reduction="sum"
        )
        if tags:
            places = [(row, f.predicate) for row, p in enumerate(pieces) for f in p.target[0]]
            arrays = predicate_arrays(places, pieces, text.mask.shape[1]).items()
            chosen = {name: torch.as_tensor(own, device=finding.device) for name, own in arrays}
            roles = self.second_pass(chosen | {"sentence_states": scores["states"]})
            logits = roles["role_logits"][: len(tags)].flatten(0, 1)
            truths = torch.tensor(tags, device=logits.device).flatten()
            total = total + nn.functional.cross_entropy(
                logits, truths, ignore_index=-1, reduction="sum"
            )
        return total / _USUAL_TOKENS
