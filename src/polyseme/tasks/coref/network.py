"""End-to-end span ranking (Lee et al. 2017), with coarse-to-fine antecedents (Lee et al. 2018).

Mentions are proposed in each segment apart, and then linked in blocks, so time and memory grow in
step with a document's length.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from polyseme.data.annotations.coreference import Mention
from polyseme.tasks.common.batches import Signature
from polyseme.tasks.common.example import Example
from polyseme.tasks.coref.decoding import BLOCK, N_SPAN_FEATURES, blocks, join_mentions
from polyseme.tasks.nn.inputs import EncodedText
from polyseme.tasks.nn.layers import PaddedBiLstm, SequenceDropout, join, possible_spans, transposed
from polyseme.tasks.nn.network import Network, Tensors

_WIDEST = 40  # tokens in a mention
_N_BUCKETS = 16
_MOST_QUOTES = 6  # between two spans: past these, only odd or even is told
_USUAL_TOKENS = 1000  # in a training instance: this brings its loss near a token's


def _network(input_dim: int, hidden_dim: int, output_dim: int, dropout: float) -> nn.Module:
    return nn.Sequential(
        nn.Linear(input_dim, hidden_dim),
        nn.ReLU(),
        nn.Dropout(dropout),
        nn.Linear(hidden_dim, output_dim),
    )


class SpanRanker(Network):
    """A piece is a segment, and a training instance is many in a row.

    Args:
        kept: spans for each token that survive pruning. Only the task's features use it.
        n_antecedents: for each of those, that get the fine score.
        singletons: whether an unlinked mention is a cluster. Only decoding uses it.
    """

    feature_signature: ClassVar[Signature] = {"is_spare": (np.bool_, "text_batch", "spans")}

    def __init__(
        self,
        labels: Sequence[str],
        input_dim: int,
        output_dim: int,
        dropout: float,
        *,
        hidden_dim: int,
        span_dim: int,
        kept: float,
        n_antecedents: int,
        singletons: bool,
    ) -> None:
        super().__init__()
        self._n_antecedents = n_antecedents
        width = 2 * hidden_dim + output_dim
        self.encoder = PaddedBiLstm(input_dim, hidden_dim)
        self.dropout = SequenceDropout(dropout)
        self.as_start, self.as_end = (_network(width, span_dim, 64, dropout / 2) for _ in range(2))
        self.width_bias = nn.Parameter(torch.full((_N_BUCKETS,), -4.0))
        self.headedness = nn.Linear(width, 1)
        self.width = nn.Embedding(_N_BUCKETS, 20)
        self.span = nn.Sequential(
            nn.Linear(2 * width + input_dim + 20, span_dim), nn.GELU(), nn.Dropout(dropout / 2)
        )
        self.mention = _network(span_dim, span_dim, 1, 0)
        self.coarse = nn.Linear(span_dim, span_dim)
        self.coarse_weights = nn.Parameter(torch.tensor([-1.0, 2.0, 2.0]))
        self.sides = nn.Linear(span_dim, 2 * span_dim)
        self.product = nn.Linear(span_dim, span_dim, bias=False)
        self.features = nn.Linear(_N_BUCKETS + _MOST_QUOTES + 6, span_dim, bias=False)
        self.fine = nn.Sequential(nn.ReLU(), nn.Linear(span_dim, 1))

    def _propose(self, text: EncodedText, is_spare: Tensor) -> tuple[Tensor, Tensors]:
        """(batch, start, last) logits of being a mention, and each row's best spans, in order."""
        vectors, mask, at_output = text
        x, n_steps = join(self.dropout(self.encoder(vectors, mask)), at_output), mask.shape[1]
        steps = torch.arange(n_steps, device=mask.device)
        table = (self.as_start(x) @ transposed(self.as_end(x))).float()
        table = table + self.width_bias[_bucket(steps - steps[:, None])]
        table = table.masked_fill(~possible_spans(mask, _WIDEST), -torch.inf)

        places = table.flatten(1).topk(is_spare.shape[1]).indices
        places = places.masked_fill(is_spare, n_steps * n_steps - 1).sort().values
        first, last = places // n_steps, places % n_steps

        is_outside = (steps < first[..., None]) | (steps > last[..., None])
        weights = transposed(self.headedness(x)).masked_fill(is_outside, -torch.inf).softmax(dim=2)
        ends = (x.gather(1, at[..., None].expand(-1, -1, x.shape[2])) for at in (first, last))
        spans = self.span(join(*ends, weights @ vectors, self.width(_bucket(last - first))))
        proposed = table.flatten(1).gather(1, places).masked_fill(is_spare, 0)
        return table, {
            "ends": torch.stack([first, last + 1], dim=2),
            "vectors": spans,
            "logits": self.mention(spans)[..., 0].float() + proposed,
        }

    def _rank(self, given: Tensors) -> tuple[Tensor, Tensor, Tensor]:
        """For a block: (n, m) coarse scores, the (n, k) best by those, and their fine scores.

        A score is against 0, which stands for no antecedent.
        """
        vectors, own = given["span_vectors"], given["anaphors"]
        numbers, starts, stops, *codes, quotes = given["span_features"].unbind(dim=1)
        log_priors, at = -nn.functional.softplus(-given["span_logits"]), own[:, None]
        distances = numbers[at] - numbers
        same_text, same_end = ((kind[at] == kind).float() for kind in codes[:2])
        nearness, for_text, for_end = self.coarse_weights.unbind()
        coarse = (self.coarse(vectors[own]) @ vectors.t()).float() / 4
        coarse = coarse + nearness * distances.float().clamp(1, BLOCK).log()
        coarse = coarse + for_text * same_text + for_end * same_end + log_priors[at] + log_priors
        coarse = coarse.masked_fill(distances <= 0, -torch.inf)

        padded = nn.functional.pad(coarse, (0, self._n_antecedents), value=-torch.inf)
        scores, best = padded.topk(self._n_antecedents)
        best = best % vectors.shape[0]  # any span will do for the padding
        n_quotes = (quotes[at] - quotes[best]).clamp(min=0)
        n_quotes = n_quotes.minimum(_MOST_QUOTES + n_quotes % 2)
        as_anaphor, as_antecedent = self.sides(vectors).chunk(2, dim=1)
        flags = [*(kind[at] == kind[best] for kind in codes), starts[at] < stops[best]]
        features = join(
            nn.functional.one_hot(_bucket(numbers[at] - numbers[best]), _N_BUCKETS).to(
                vectors.dtype
            ),
            nn.functional.one_hot(n_quotes, _MOST_QUOTES + 2),
            torch.stack(flags, dim=2),
        )
        hidden = self.product(vectors[at] * _rows(vectors, best)) + self.features(features)
        hidden = hidden + as_anaphor[at] + _rows(as_antecedent, best)
        return coarse, best, scores + self.fine(hidden)[..., 0]

    def first_pass(self, texts: Sequence[EncodedText], given: Tensors) -> Tensors:
        return self._propose(texts[0], given["is_spare"])[1]

    def second_signature(self) -> Signature:
        return {
            "span_vectors": (np.float32, "candidates", self.coarse.in_features),
            "span_logits": (np.float32, "candidates"),
            "span_features": (np.int64, "candidates", N_SPAN_FEATURES),
            "anaphors": (np.int64, "block"),
        }

    def second_pass(self, given: Tensors) -> Tensors:
        _, best, scores = self._rank(given)
        return {"antecedents": best, "antecedent_scores": scores}

    def loss(
        self, texts: Sequence[EncodedText], given: Tensors, pieces: Sequence[Example]
    ) -> Tensor:
        """Of the proposals, of the kept spans being mentions, and of both rankings."""
        table, spans = self._propose(texts[0], given["is_spare"])
        total, rows = nn.functional.softplus(table).sum(), slice(0, 0)
        for piece in pieces:
            segments = [text.words for text in piece.texts]
            rows = slice(rows.stop, rows.stop + len(segments))
            cluster_of = {mention: n for n, own in enumerate(piece.target, 1) for mention in own}
            total = total - table[_cells(list(cluster_of), segments, rows.start)].sum()

            is_kept = ~given["is_spare"][rows]
            ends, vectors, logits = (part[rows][is_kept] for part in spans.values())
            kept = join_mentions(segments, ends.split(is_kept.sum(dim=1).tolist()))
            clusters = torch.tensor([cluster_of.get(span, 0) for span in kept], device=table.device)
            total = total + nn.functional.binary_cross_entropy_with_logits(
                logits, (clusters > 0).float(), reduction="sum"
            )
            for arrays in blocks(kept, segments):
                block = {
                    name: torch.as_tensor(own).to(table.device) for name, own in arrays.items()
                }
                numbers = block["span_features"][:, 0]
                block |= {"span_vectors": _rows(vectors, numbers), "span_logits": logits[numbers]}
                coarse, best, scores = self._rank(block)
                theirs = clusters[numbers]
                own = theirs.where(theirs > 0, -1)[block["anaphors"], None]
                total = total + _marginal_loss(coarse, own == theirs)
                total = total + _marginal_loss(scores, own == theirs[best])
        return total / _USUAL_TOKENS


def _bucket(distances: Tensor) -> Tensor:
    """0 to 4 have one each, and then the ranges grow by half."""
    edges = [0, 1, 2, 3, 4, 6, 9, 13, 19, 28, 42, 63, 95, 142, 256]
    return torch.bucketize(distances, torch.tensor(edges, device=distances.device))


def _rows(table: Tensor, numbers: Tensor) -> Tensor:
    """As indexing, with a far quicker gradient."""
    return table.index_select(0, numbers.flatten()).view(*numbers.shape, -1)


def _cells(
    mentions: Sequence[Mention], segments: Sequence[Sequence[str]], first_row: int
) -> tuple[Tensor, ...]:
    """Where the mentions that can be proposed are in the table."""
    places = [(row, at) for row, own in enumerate(segments, first_row) for at in range(len(own))]
    found = [
        (*places[start], places[stop - 1][1])
        for start, stop in mentions
        if stop - start <= _WIDEST and places[start][0] == places[stop - 1][0]
    ]
    return torch.tensor(found, dtype=torch.long).view(-1, 3).unbind(dim=1)


def _marginal_loss(scores: Tensor, is_right: Tensor) -> Tensor:
    """Any right antecedent will do. Where there is none among these, none is right."""
    is_right = is_right & scores.isfinite()
    is_right = torch.cat([~is_right.any(dim=1, keepdim=True), is_right], dim=1)
    scores = nn.functional.pad(scores, (1, 0))
    return (scores.logsumexp(1) - scores.masked_fill(~is_right, -torch.inf).logsumexp(1)).sum()
