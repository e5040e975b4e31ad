"""One word's uses in a corpus: its senses, a map of them, and the uses nearest to a sentence."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from polyseme.analysis.groups import Embedded, Reals, describe, embed_uses, find_groups
from polyseme.analysis.keywords import find_keywords
from polyseme.analysis.layout import lay_out
from polyseme.analysis.neighbours import NearestUses
from polyseme.analysis.places import Hit, Place, hits, place_of
from polyseme.analysis.search import Corpus, Search, open_corpus
from polyseme.data.passage import Passage
from polyseme.embedder import as_embedder
from polyseme.embedder.embedder import Embedder
from polyseme.embedder.layers import check_index
from polyseme.errors import DataError, UsageError
from polyseme.errors.arguments import check_number
from polyseme.errors.warnings import warn
from polyseme.files import StrPath
from polyseme.progress import OnProgress, ignore_progress
from polyseme.report.explorer import Findings, Group, Use, as_page, as_text
from polyseme.report.page import save_page
from polyseme.report.style import PALETTE

MAX_USES = 1000
_FEWEST_USES = 6  # for groups and a map


@dataclass(frozen=True, kw_only=True, repr=False)
class Exploration(Findings):
    """What `explore` found. It prints as a summary, and shows its map in a notebook."""

    _embedded: Embedded | None  # None where the uses are too few

    @cached_property
    def maps(self) -> list[Reals]:
        """From layer 0 up, each (n_uses, 2); none where the uses are too few."""
        if (embedded := self._embedded) is None:
            return []
        main = lay_out(describe(embedded, self.layer))
        return [
            main if layer == self.layer else lay_out(describe(embedded, layer), like=main)
            for layer in range(len(embedded.words))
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
    like: str | Sequence[str] | None = None,
    top: int = 10,
    layer: int | str = "top",
    n_groups: int | None = None,
    max_uses: int = MAX_USES,
    match_case: bool = False,
    split_sentences: bool = True,
    language: str = "en",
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
        split_sentences: split each line into sentences, by the rules of `language`.
    """
    forms = [word] if isinstance(word, str) else list(word)
    if not forms:
        raise UsageError("There is no word to look for.")
    check_number("--top", top, whole=True)
    check_number("--max-uses", max_uses, whole=True, below=20_001)  # its square must fit in memory
    if n_groups is not None:
        check_number("--groups", n_groups, whole=True, below=len(PALETTE) + 1)
    elmo, split_language = as_embedder(model), language if split_sentences else None
    layer = check_index(-1 if layer == "top" else layer, elmo.n_layers)
    finder = Search(forms, elmo, match_case=False, split_language=None)
    queries = [
        place_of(_find_query(text, finder), split_language)
        for text in ([like] if isinstance(like, str) else like or ())
    ]
    nearest = NearestUses(queries, elmo, layer=layer, top=top, language=split_language)
    search = Search(forms, elmo, match_case=match_case, split_language=None)
    with open_corpus(corpus) as passages:
        name, found = getattr(passages, "name", ""), hits(search.over(passages, progress))
        sample, n_uses = _sample(nearest.watch(found) if queries else found, max_uses)
    if not sample:
        raise DataError(search.describe_missing())
    if missing := search.describe_missing():
        warn(missing)

    places = [place_of(hit, split_language) for hit in sample]
    uses, spans = [place.use for place in places], [place.span for place in places]
    embedded, groups = None, [Group([], uses)]
    if len(uses) >= _FEWEST_USES:
        embedded = embed_uses(elmo, spans, progress)
        groups = _group(places, describe(embedded, layer), n_groups)
    return Exploration(
        word=forms[0],
        corpus=Path(name).name,
        n_uses=n_uses,
        uses=uses,
        groups=groups,
        nearest=nearest.found(),
        layer=layer,
        _embedded=embedded,
    )


def _find_query(text: str, search: Search) -> Hit:
    if (hit := next(hits(search.within(Passage(text, 1))), None)) is None:
        raise UsageError(
            f"The sentence for --like must have the word as a token, and {text!r} doesn't. Check "
            "its spelling, and --tokenizer."
        )
    return hit


def _sample(found: Iterable[Hit], size: int) -> tuple[list[Hit], int]:
    """A uniform sample in the corpus's order, and the number of uses."""
    rng = random.Random(0)
    kept: dict[int, tuple[int, Hit]] = {}
    n_uses = 0
    for hit in found:
        if (slot := n_uses if n_uses < size else rng.randrange(n_uses + 1)) < size:
            kept[slot] = n_uses, hit
        n_uses += 1
    return [hit for _, hit in sorted(kept.values())], n_uses


def _group(places: Sequence[Place], features: Reals, n_groups: int | None) -> list[Group]:
    codes = find_groups(features, n_groups)
    keywords = find_keywords([place.span for place in places], codes)
    groups = []
    for code in range(codes.max() + 1):
        rows = np.flatnonzero(codes == code)
        rows = rows[np.argsort(-(features[rows] @ features[rows].mean(axis=0)), kind="stable")]
        groups.append(Group(keywords[code], [places[row].use for row in rows.tolist()]))
    return groups
