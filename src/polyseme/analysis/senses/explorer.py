"""One word's uses in a corpus: its senses, a map of them, and the uses nearest to a sentence."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from polyseme.analysis.corpus import Corpus, open_corpus
from polyseme.analysis.senses.clustering import directions, find_groups, find_senses, typical_first
from polyseme.analysis.senses.contexts import Occurrence, UseInContext, in_context, occurrences
from polyseme.analysis.senses.features import embed_uses
from polyseme.analysis.senses.keywords import find_keywords
from polyseme.analysis.senses.layout import lay_out
from polyseme.analysis.senses.neighbours import NearestUses
from polyseme.analysis.senses.search import WordSearch
from polyseme.arrays import Doubles, Floats
from polyseme.data.options import ReadOptions, TextFormat
from polyseme.data.reservoir import sample_items
from polyseme.data.texts.passage import Passage
from polyseme.embedder import as_embedder
from polyseme.embedder.embedder import Embedder
from polyseme.embedder.layers import check_index
from polyseme.errors import DataError, UsageError
from polyseme.errors.arguments import argument, check_number
from polyseme.errors.warnings import warn
from polyseme.files import REPORT, StrPath, guard_outputs
from polyseme.progress import OnProgress, ignore_progress
from polyseme.report.explorer import ExplorationResults, SenseGroup, Use, as_page, as_text
from polyseme.report.page import for_notebook, save_page
from polyseme.report.style import PALETTE

MAX_USES = 1000
_FEWEST_USES = 6  # for groups and a map


@dataclass(frozen=True, kw_only=True, repr=False)
class Exploration(ExplorationResults):
    """What `explore` found. It prints as a summary, and shows its map in a notebook."""

    _embedded: Floats | None  # (n_layers + 1, n_uses, 2, dim), or None where the uses are too few

    @cached_property
    def maps(self) -> list[Doubles]:
        """From layer 0 up, each (n_uses, 2); none where the uses are too few."""
        if (embedded := self._embedded) is None:
            return []
        main = lay_out(directions(embedded[self.layer]))
        return [
            main if layer == self.layer else lay_out(directions(embedded[layer]), like=main)
            for layer in range(len(embedded))
        ]

    def summary(self) -> dict[str, Any]:
        """The groups and the nearest uses, for JSON.

        Returns:
            What `polyseme explore --json` prints.
        """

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

    def save_report(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write one HTML file, with the map and every sentence on it.

        Args:
            path: a name that ends in .html.
            overwrite: replace the file even if it isn't an earlier report.
        """
        guard_outputs((path, REPORT), overwrite=overwrite)
        save_page(path, as_page(self, self.maps))

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return for_notebook(as_page(self, self.maps))


def explore(
    word: str | Sequence[str],
    corpus: Corpus,
    *,
    model: Embedder | StrPath | None = None,
    like: str | Sequence[str] | None = None,
    top: int = 10,
    layer: int | Literal["top"] = "top",
    n_groups: int | None = None,
    max_uses: int = MAX_USES,
    match_case: bool = False,
    split_sentences: bool = True,
    language: str = "en",
    column: str | int | None = None,
    paragraphs: bool | None = None,
    format: TextFormat | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    quoting: bool | None = None,
    sheet: str | None = None,
    skip_rows: int | None = None,
    progress: OnProgress = ignore_progress,
) -> Exploration:
    """Find a word's uses, and group them into senses. Only sentences that have it are embedded.

    Args:
        word: a word or phrase, or a list of its forms.
        corpus: a file that `polyseme embed` reads, a folder or list of such files, a DataFrame,
            or sentences as for `Embedder.embed`.
        model: what `polyseme.load` takes or returns.
        like: sentences with the word, for each of which the nearest uses are listed.
        top: how many of the nearest uses to list.
        layer: the layer that decides the groups and the nearest uses.
        n_groups: how many groups to aim for. By default up to five, or one if the word
            seems to have one sense.
        max_uses: above this many uses, a random sample is grouped.
        match_case: tell "Bank" from "bank".
        split_sentences: split each line, cell or paragraph into sentences.
        language: the code of the corpus's language, for splitting sentences.
        column: a table's column of text: a name, or an index from 0.
        paragraphs: join the lines of a text file up to each blank line. By default, this is
            done for prose that is wrapped at a fixed width.
        format: the files' format. It and the next four are detected by default.
        encoding: the files' encoding.
        delimiter: what separates a table's cells.
        header: whether a table has a header.
        quoting: whether quotation marks enclose a table's cells.
        sheet: a workbook's sheet. By default the first.
        skip_rows: the number of rows to skip at the top of each file, not counting its header.
        progress: called as the work goes on.

    Returns:
        The `uses`, their `groups` and the `nearest` uses. It prints as a summary, and shows its map
        in a notebook.

    Examples:
        >>> found = explore("bank", "corpus.txt", like="She sat on the bank.")
        >>> found.save_report("bank.html")
    """
    reading = ReadOptions.of(locals())
    forms = [word] if isinstance(word, str) else list(word)
    if not forms:
        raise UsageError("There is no word to look for.")
    check_number(argument("top"), top, whole=True)
    # The distances between all pairs of uses must fit in memory.
    check_number(argument("max_uses"), max_uses, whole=True, below=20_001)
    if n_groups is not None:
        check_number(
            argument("n_groups", flag="--groups"), n_groups, whole=True, below=len(PALETTE) + 1
        )
    elmo, split_language = as_embedder(model), language if split_sentences else None
    layer = check_index(-1 if layer == "top" else layer, elmo.n_layers)
    finder = WordSearch(forms, elmo, match_case=False, split_language=None)
    queries = [
        in_context(_find_query(text, finder), split_language)
        for text in ([like] if isinstance(like, str) else like or ())
    ]
    nearest = NearestUses(queries, elmo, layer=layer, top=top, language=split_language)
    search = WordSearch(forms, elmo, match_case=match_case, split_language=None)
    with open_corpus(corpus, reading, finds_paragraphs=True) as passages:
        name, found = getattr(passages, "name", ""), occurrences(search.over(passages, progress))
        sample, n_uses = sample_items(nearest.compare(found) if queries else found, max_uses)
    if not sample:
        raise DataError(search.describe_missing())
    if missing := search.describe_missing():
        warn(missing)

    places = [in_context(occurrence, split_language) for occurrence in sample]
    uses, spans = [place.use for place in places], [place.span for place in places]
    embedded, groups = None, [SenseGroup([], uses)]
    if len(uses) >= _FEWEST_USES:
        embedded = embed_uses(elmo, spans, progress)
        groups = _group(places, embedded[layer], n_groups)
    return Exploration(
        word=forms[0],
        corpus=Path(name).name,
        n_uses=n_uses,
        uses=uses,
        groups=groups,
        nearest=nearest.found(),
        layer=layer,
        _seems_one_sense=embedded is not None and not n_groups and len(groups) == 1,
        _embedded=embedded,
    )


def _find_query(text: str, search: WordSearch) -> Occurrence:
    if (occurrence := next(occurrences(search.within(Passage(text, 1))), None)) is None:
        raise UsageError(
            f"The sentence for {argument('like')} must have the word as a token, and {text!r} "
            "doesn't. Check its spelling, and the model's tokeniser."
        )
    return occurrence


def _group(
    places: Sequence[UseInContext], features: Floats, n_groups: int | None
) -> list[SenseGroup]:
    codes = find_groups(features, n_groups) if n_groups else find_senses(features)
    keywords = find_keywords([place.span for place in places], codes)
    return [
        SenseGroup(own, [places[row].use for row in rows])
        for own, rows in zip(keywords, typical_first(features, codes), strict=True)
    ]
