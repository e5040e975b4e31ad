"""End-to-end span ranking (Lee et al. 2017), with coarse-to-fine antecedents (Lee et al. 2018).

Mentions are proposed in each segment apart, and then linked in blocks, so time and memory grow in
step with a document's length.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from polyseme.data.annotations.coreference import Mention
from polyseme.tasks.common.batches import rounded_up
from polyseme.tasks.common.example import Example
from polyseme.tasks.coref.decoding import Links, spelling_features
from polyseme.tasks.nn.inputs import Encoded
from polyseme.tasks.nn.layers import (
    BiLstm,
    SequenceDropout,
    join,
    possible_spans,
)
from polyseme.tasks.nn.network import Network, to_numpy

_WIDEST = 40  # tokens in a mention
_FEWEST_KEPT = 8  # spans of a segment, since a short one can be nearly all mentions
_BLOCK = 1024  # spans that are linked at once, to each other and to so many before them
_N_BUCKETS = 16
_MOST_QUOTES = 6  # between two spans: past these, only odd or even is told
_USUAL_TOKENS = 1000  # in a training instance: this brings its loss near a token's


class Spans(NamedTuple):
    """Those that pruning kept, in the text's order."""

    starts: Tensor
    stops: Tensor
    vectors: Tensor
    logits: Tensor  # of being a mention

    def mentions(self) -> list[Mention]:
        return list(zip(self.starts.tolist(), self.stops.tolist(), strict=True))


class _Candidates(NamedTuple):
    """For a block of spans. A score is against 0, which stands for no antecedent."""

    spans: Tensor  # (n,)
    earlier: Tensor  # (m,) all that were considered
    coarse: Tensor  # (n, m)
    best: Tensor  # (n, k) of those
    scores: Tensor  # (n, k)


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
        kept: spans for each token that survive pruning.
        n_antecedents: for each of those, that get the fine score.
        singletons: whether an unlinked mention is a cluster. Only decoding uses it.
    """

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
        self._kept, self._n_antecedents = kept, n_antecedents
        width = 2 * hidden_dim + output_dim
        self.encoder = BiLstm(input_dim, hidden_dim)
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

    def _propose(self, text: Encoded) -> tuple[Tensor, list[Spans]]:
        """(batch, start, last) logits of being a mention, and the best spans of each row."""
        vectors, mask, at_output = text
        x = join(self.dropout(self.encoder(vectors, mask)), at_output)
        steps = torch.arange(mask.shape[1], device=mask.device)
        table = (self.as_start(x) @ self.as_end(x).mT).float()
        table = table + self.width_bias[_bucket(steps - steps[:, None])]
        table = table.masked_fill(~possible_spans(mask, _WIDEST), -torch.inf)

        lengths = mask.sum(dim=1).tolist()
        counts = [
            min(max(math.ceil(self._kept * n), _FEWEST_KEPT), n * (n + 1) // 2) for n in lengths
        ]
        n_columns = min(rounded_up(max(counts)), table[0].numel())
        places = table.flatten(1).topk(n_columns).indices
        is_spare = torch.arange(n_columns) >= torch.tensor(counts)[:, None]
        places = places.masked_fill(is_spare.to(mask.device), table[0].numel() - 1).sort().values
        first, last = places // len(steps), places % len(steps)

        is_outside = (steps < first[..., None]) | (steps > last[..., None])
        heads = self.headedness(x).mT.masked_fill(is_outside, -torch.inf).softmax(dim=2) @ vectors
        ends = (x.gather(1, at[..., None].expand(-1, -1, x.shape[2])) for at in (first, last))
        spans = self.span(join(*ends, heads, self.width(_bucket(last - first))))
        proposed = table.flatten(1).gather(1, places).nan_to_num(neginf=0)
        logits = self.mention(spans)[..., 0].float() + proposed
        rows = zip(first, last + 1, spans, logits, strict=True)
        return table, [Spans(*(p[:n] for p in row)) for row, n in zip(rows, counts, strict=True)]

    def _rank(self, spans: Spans, words: Sequence[str]) -> Iterator[_Candidates]:
        spelling = torch.from_numpy(spelling_features(spans.mentions(), words))
        last_same, on_device = spelling[3], spelling.to(spans.starts.device)
        string_codes, quotes = on_device[:3], on_device[4]
        log_priors = nn.functional.logsigmoid(spans.logits)
        as_anaphor, as_antecedent = self.sides(spans.vectors).chunk(2, dim=1)
        n_spans, device = len(log_priors), log_priors.device
        for start in range(0, n_spans, _BLOCK):
            stop, nearest = min(start + _BLOCK, n_spans), max(start - _BLOCK, 0)
            # A span that is spelt the same is considered however far back it is.
            far = last_same[start:stop]
            earlier = torch.cat([far[far < nearest].unique(), torch.arange(nearest, stop)])
            own, earlier = torch.arange(start, stop, device=device), earlier.to(device)
            distances = own[:, None] - earlier
            same_text, same_end = (codes[own, None] == codes[earlier] for codes in string_codes[:2])
            nearness, for_text, for_end = self.coarse_weights
            coarse = self.coarse(spans.vectors[start:stop]) @ spans.vectors[earlier].T
            coarse = coarse.float() / 4 + nearness * distances.clamp(1, _BLOCK).log()
            coarse = coarse + for_text * same_text + for_end * same_end
            coarse = coarse + log_priors[own, None] + log_priors[earlier]
            coarse = coarse.masked_fill(distances <= 0, -torch.inf)

            scores, columns = coarse.topk(min(self._n_antecedents, len(earlier)))
            best, at = earlier[columns], own[:, None]
            n_quotes = (quotes[at] - quotes[best]).clamp(min=0)
            n_quotes = n_quotes.minimum(_MOST_QUOTES + n_quotes % 2)
            flags = [codes[at] == codes[best] for codes in string_codes]
            features = join(
                nn.functional.one_hot(_bucket(at - best), _N_BUCKETS).to(as_anaphor.dtype),
                nn.functional.one_hot(n_quotes, _MOST_QUOTES + 2),
                torch.stack([*flags, spans.starts[at] < spans.stops[best]], dim=2),
            )
            hidden = self.product(spans.vectors[at] * _rows(spans.vectors, best))
            hidden = hidden + self.features(features) + as_anaphor[at] + _rows(as_antecedent, best)
            yield _Candidates(own, earlier, coarse, best, scores + self.fine(hidden)[..., 0])

    def loss(self, texts: Sequence[Encoded], pieces: Sequence[Example]) -> Tensor:
        """Of the proposals, of the kept spans being mentions, and of both rankings."""
        table, rows = self._propose(texts[0])
        total, first_row = nn.functional.softplus(table).sum(), 0
        for piece in pieces:
            segments = [text.words for text in piece.texts]
            spans = _joined(rows[first_row : first_row + len(segments)], segments)
            cluster_of = {mention: n for n, own in enumerate(piece.target, 1) for mention in own}
            total = total - table[_cells(list(cluster_of), segments, first_row)].sum()
            first_row += len(segments)

            kept = spans.mentions()
            clusters = torch.tensor([cluster_of.get(span, 0) for span in kept], device=table.device)
            total = total + nn.functional.binary_cross_entropy_with_logits(
                spans.logits, (clusters > 0).float(), reduction="sum"
            )
            for own, earlier, coarse, best, scores in self._rank(spans, [*chain(*segments)]):
                theirs = clusters[own, None].where(clusters[own, None] > 0, -1)
                total = total + _marginal_loss(coarse, theirs == clusters[earlier])
                total = total + _marginal_loss(scores, theirs == clusters[best])
        return total / _USUAL_TOKENS

    def score_batch(self, texts: Sequence[Encoded], pieces: Sequence[Example]) -> Any:
        """For each segment, the fields of its `Spans`."""
        return [list(map(to_numpy, spans)) for spans in self._propose(texts[0])[1]]

    def score_example(self, pieces: Sequence[Example], decoded: list[Any]) -> Links:
        if not pieces:
            return Links([], [], {})
        segments, device = [piece.texts[0].words for piece in pieces], self.width_bias.device
        rows = [Spans(*(torch.from_numpy(part).to(device) for part in own)) for own in decoded]
        spans, antecedents = _joined(rows, segments), dict[int, int]()
        for candidates in self._rank(spans, [*chain(*segments)]):
            scores, columns = candidates.scores.max(dim=1)
            best = candidates.best.gather(1, columns[:, None])[:, 0]
            antecedents.update(torch.stack([candidates.spans, best], dim=1)[scores > 0].tolist())
        return Links(spans.mentions(), spans.logits.tolist(), antecedents)


def _bucket(distances: Tensor) -> Tensor:
    """0 to 4 have one each, and then the ranges grow by half."""
    edges = [0, 1, 2, 3, 4, 6, 9, 13, 19, 28, 42, 63, 95, 142, 256]
    return torch.bucketize(distances, torch.tensor(edges, device=distances.device))


def _rows(table: Tensor, numbers: Tensor) -> Tensor:
    """As indexing, with a far quicker gradient."""
    return table.index_select(0, numbers.flatten()).view(*numbers.shape, -1)


def _joined(rows: Sequence[Spans], segments: Sequence[Sequence[str]]) -> Spans:
    shifts = accumulate(map(len, segments), initial=0)
    shifted = (
        row._replace(starts=row.starts + shift, stops=row.stops + shift)
        for row, shift in zip(rows, shifts, strict=False)
    )
    return Spans(*map(torch.cat, zip(*shifted, strict=True)))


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
