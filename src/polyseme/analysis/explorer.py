"""One word's uses in a corpus: its senses, a map of them, and the uses nearest to a sentence."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from html import escape
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from polyseme.analysis.groups import Embedded, Reals, Span, describe, embed_uses, find_groups, unit
from polyseme.analysis.keywords import find_keywords
from polyseme.analysis.layout import lay_out
from polyseme.analysis.search import Corpus, Found, Match, Search, open_corpus
from polyseme.data.passage import Passage
from polyseme.embedder.embedder import Embedder, as_embedder
from polyseme.embedder.layers import check_index
from polyseme.errors import DataError, UsageError, check_number
from polyseme.files import StrPath
from polyseme.progress import OnProgress, ignore_progress
from polyseme.report.explorer import Findings, Group, Neighbours, Use, as_page, as_text
from polyseme.report.page import save_page

MAX_USES = 1000
_FEWEST_USES = 6  # for groups and a map
_REACH = 100  # tokens that are read on each side, where a sentence runs on


class _Place(NamedTuple):
    use: Use
    span: Span


@dataclass(frozen=True, kw_only=True, repr=False)
class Exploration(Findings):
    """What `explore` found. It prints as a summary, and shows its map in a notebook."""

    _features: Sequence[Reals]  # by layer; none where the uses are too few

    @cached_property
    def maps(self) -> list[Reals]:
        """From layer 0 up, each (n_uses, 2); none where the uses are too few."""
        if not self._features:
            return []
        main = lay_out(self._features[self.layer])
        return [
            main if layer == self.layer else lay_out(features, like=main)
            for layer, features in enumerate(self._features)
        ]

    def summary(self) -> dict[str, Any]:
        """The groups and neighbours, for JSON."""

        def listed(uses: Iterable[Use]) -> list[dict[str, Any]]:
            return [{**use._asdict(), "text": use.text} for use in uses]

        return {
            **{name: getattr(self, name) for name in ("word", "n_uses", "layer")},
            "n_sampled": len(self.uses),
            "groups": [{"keywords": g.keywords, "uses": listed(g.uses)} for g in self.groups],
            "nearest": [
                {"like": found.query.text, "uses": listed(found.uses), "cosines": found.cosines}
                for found in self.nearest
            ],
        }

    def save_report(self, path: StrPath) -> None:
        """Write one HTML file, with the map and every sentence on it."""
        save_page(path, as_page(self, self.maps))

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        page = escape(as_page(self, self.maps))
        frame = f'<iframe srcdoc="{page}" style="width: 100%; height: 50rem; border: 0"></iframe>'
        return f"<div>{frame}</div>"


def explore(
    word: str | Sequence[str],
    corpus: Corpus,
    *,
    model: Embedder | StrPath | None = None,
    like: str | Sequence[str] = (),
    top: int = 10,
    layer: int = -1,
    n_groups: int | None = None,
    max_uses: int = MAX_USES,
    match_case: bool = False,
    split_language: str | None = "en",
    progress: OnProgress = ignore_progress,
) -> Exploration:
    """Find a word's uses, and group them into senses. Only sentences that have it are embedded.

    Args:
        word: a word or phrase, or a list of its forms.
        corpus: a file that `polyseme embed` reads, or sentences as for `Embedder.embed`.
        model: what `polyseme.load` takes or returns.
        like: sentences with the word, for each of which the `top` nearest uses are listed.
        layer: the one that decides the groups and the nearest uses.
        n_groups: by default, up to five.
        max_uses: more uses than this are sampled.
        split_language: whose rules split each line into sentences; None leaves lines whole.
    """
    forms = [word] if isinstance(word, str) else list(word)
    if not forms:
        raise UsageError("There is no word to look for.")
    check_number("top", top, whole=True)
    check_number("max_uses", max_uses, whole=True, below=20_001)  # its square must fit in memory
    if n_groups is not None:
        check_number("n_groups", n_groups, whole=True, below=19)
    elmo = as_embedder(model)
    layer = check_index(layer, elmo.n_layers)
    splitter = Search(forms, elmo, match_case=False, split_language=split_language)
    queries = [_find_query(text, splitter) for text in ([like] if isinstance(like, str) else like)]
    search = Search(forms, elmo, match_case=match_case, split_language=None)
    with open_corpus(corpus) as passages:
        name = getattr(passages, "name", "")
        sample, n_uses = _sample(search.over(passages, progress), max_uses)
    if not sample:
        raise DataError(search.describe_missing(forms[0]))

    places = list(_in_sentences(sample, splitter))
    uses, spans = [place.use for place in places], [place.span for place in places]
    embedded = embed_uses(elmo, spans, progress)
    features, groups = [], [Group([], uses)]
    if len(uses) >= _FEWEST_USES:
        features = [describe(embedded, at) for at in range(elmo.n_layers + 1)]
        groups = _group(places, features[layer], n_groups)
    return Exploration(
        word=forms[0],
        corpus=Path(name).name,
        n_uses=n_uses,
        uses=uses,
        groups=groups,
        nearest=[_nearest(query, elmo, uses, embedded, layer, top) for query in queries],
        layer=layer,
        _features=features,
    )


def _find_query(text: str, search: Search) -> _Place:
    if (found := next(search.within(Passage(text, 1)), None)) is None:
        raise UsageError(f"The sentence for --like must have the word in it, and {text!r} doesn't.")
    return _place(found, found.matches[0])


def _sample(passages: Iterable[Found], size: int) -> tuple[list[tuple[Found, Match]], int]:
    """A uniform sample in the corpus's order, and the number of uses."""
    rng = random.Random(0)
    kept: dict[int, tuple[int, Found, Match]] = {}
    n_uses = 0
    for found in passages:
        for match in {match.start: match for match in found.matches}.values():
            if (slot := n_uses if n_uses < size else rng.randrange(n_uses + 1)) < size:
                kept[slot] = n_uses, found, match
            n_uses += 1
    return [(found, match) for _, found, match in sorted(kept.values())], n_uses


def _in_sentences(sample: Iterable[tuple[Found, Match]], splitter: Search) -> Iterator[_Place]:
    """Splitting is slow, so it waits until the sample is known."""
    for _, same in groupby(sample, key=lambda pair: id(pair[0])):
        (whole, _), *_ = pairs = list(same)
        passage = Passage(whole.text or whole.sentence.tokens, whole.sentence.line)
        narrower = {
            (found.n_before + match.start, match.word): (found, match)
            for found in splitter.within(passage)
            for match in found.matches
        }
        for _, match in pairs:
            yield _place(*narrower.get((match.start, match.word), (whole, match)))


def _place(found: Found, match: Match) -> _Place:
    tokens, offsets, line, *_ = found.sentence
    _, start, stop = match
    first, last = max(start - _REACH, 0), min(stop + _REACH, len(tokens))
    if found.text is None or offsets is None:
        before = "".join(f"{token} " for token in tokens[first:start])
        word, after = " ".join(tokens[start:stop]), "".join(f" {t}" for t in tokens[stop:last])
    else:
        cuts = offsets[first][0], offsets[start][0], offsets[stop - 1][1], offsets[last - 1][1]
        before, word, after = (found.text[a:b] for a, b in pairwise(cuts))
    before, after = "… " * (first > 0) + before, after + " …" * (last < len(tokens))
    use = Use(before, word, after, line, found.n_before + start)
    return _Place(use, Span(tokens[first:last], start - first, stop - first))


def _group(places: Sequence[_Place], features: Reals, n_groups: int | None) -> list[Group]:
    codes = find_groups(features, n_groups)
    keywords = find_keywords([place.span for place in places], codes)
    groups = []
    for code in range(codes.max() + 1):
        rows = np.flatnonzero(codes == code)
        rows = rows[np.argsort(-(features[rows] @ features[rows].mean(axis=0)), kind="stable")]
        groups.append(Group(keywords[code], [places[row].use for row in rows.tolist()]))
    return groups


def _nearest(
    query: _Place, elmo: Embedder, uses: Sequence[Use], embedded: Embedded, layer: int, top: int
) -> Neighbours:
    """By the plain cosine of the word's vectors, as in the paper's table 4."""
    (vector,) = unit(embed_uses(elmo, [query.span]).words[layer])
    cosines = (unit(embedded.words[layer]) @ vector).clip(-1, 1)
    best = np.argsort(-cosines, kind="stable")[:top]
    return Neighbours(query.use, [uses[row] for row in best], cosines[best].tolist())
