"""From counted sentences to a ranking of words, and the details of the first few."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polyseme.analysis.changes.causes import EnglishTagger, find_cause
from polyseme.analysis.changes.groups import describe_groups, place_use
from polyseme.analysis.changes.results import Changes
from polyseme.analysis.changes.sampling import UseEncoder, UseSample, WordSample
from polyseme.analysis.changes.statistics import Comparison, compare, count_shuffles, score_words
from polyseme.analysis.changes.store import SentenceStore, WordFinder
from polyseme.embedder import Embedder
from polyseme.errors import DataError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn
from polyseme.progress import OnProgress, Progress
from polyseme.report.change import WordChange, WordDetails
from polyseme.wording import counted, first_few

FEWEST_SENTENCES = 3  # in a period, below which there is no variance to estimate

_FEWEST_DOCUMENTS = 5
_USUAL_USES, _FEWEST_USES = 400, 30  # that are sampled: in all the periods, and in each


@dataclass(frozen=True, kw_only=True)
class Ranker:
    store: SentenceStore
    find: WordFinder
    elmo: Embedder
    names: Sequence[str]  # of the periods, as the store numbers them
    order: Sequence[int]  # those numbers, in order of time
    is_listed: bool  # whether the user chose the words
    min_count: int
    progress: OnProgress

    def run(self, *, top: int, max_uses: int | None) -> Changes:
        counts = self._counts()
        words = [word for word, own in counts.items() if sorted(own)[-2] >= self.min_count]
        if not words:
            raise DataError(self._too_rare(list(counts)))
        most = max_uses or max(_USUAL_USES // len(self.order), _FEWEST_USES)
        wanted = [
            {word: min(own[word], most) for word in words if word in own}
            for own in map(self.store.counts.__getitem__, range(len(self.order)))
        ]
        ranks = {period: rank for rank, period in enumerate(self.order)}
        encoder = UseEncoder(self.elmo, background := self.store.background())
        sample = UseSample(self.store, self.find, encoder, wanted, ranks, self.progress)

        compared: dict[str, Comparison] = {}
        steps, n_shuffles = {}, count_shuffles(len(words))
        for done, word in enumerate(words):
            self.progress(Progress("Comparing", done, len(words), "words"))
            if uses := self._comparable(sample[word], counts[word]):
                vectors = encoder.without_shifts(uses.features)
                compared[word] = found = compare(vectors, uses.periods, uses.documents, n_shuffles)
                at = int(found.steps.argmax())
                steps[word] = np.unique(uses.periods)[at : at + 2].tolist()
        skipped = [word for word in counts if word not in compared] if self.is_listed else []
        if not compared:
            raise DataError(self._too_rare(skipped))
        if skipped:
            warn(self._too_rare(skipped))
        figures = np.column_stack(score_words(list(compared.values()))).tolist()
        ranking = [
            WordChange(word, score, low, high, p_value, counts[word], steps[word])
            for word, (score, low, high, p_value) in zip(compared, figures, strict=True)
        ]
        ranking.sort(key=lambda change: -change.score)

        details, features, tagger = {}, {}, EnglishTagger(encoder, background)
        for done, change in enumerate(ranking[:top]):
            self.progress(Progress("Grouping", done, len(ranking[:top]), "words"))
            if uses := self._comparable(sample[change.word], change.counts):
                details[change.word] = self._describe(change, uses, encoder, tagger)
                features[change.word] = uses.features
        return Changes(
            periods=[self.names[period] for period in self.order],
            n_tokens=[self.store.n_tokens[period] for period in self.order],
            n_embedded=sample.n_tokens,
            skipped=skipped,
            _ranking=ranking,
            _details=details,
            _features=features,
        )

    def _counts(self) -> dict[str, list[int]]:
        """The uses of each candidate in each period."""
        counts = [self.store.counts[period] for period in self.order]
        words = list(self.find.targets.values()) or sorted(
            word
            for own in counts
            for word, count in own.items()
            if self.is_listed or (count >= self.min_count and any(map(str.isalpha, word)))
        )
        return {word: [own[word] for own in counts] for word in words}

    def _comparable(self, uses: WordSample, counts: list[int]) -> WordSample | None:
        """The uses in the periods that have enough, if there are two such periods.

        A word that is confined to a few documents says more about those than about its period.
        If the user asked for it all the same, its sentences count as documents.
        """
        n_periods = len(counts)
        n_sentences = np.bincount(uses.periods, minlength=n_periods)
        is_first = (np.diff(uses.periods, prepend=-1) | np.diff(uses.documents, prepend=-1)) != 0
        is_spread = np.bincount(uses.periods[is_first], minlength=n_periods) >= _FEWEST_DOCUMENTS
        is_kept = (np.array(counts) >= self.min_count) & (n_sentences >= FEWEST_SENTENCES)
        if self.is_listed and (is_kept & is_spread).sum() < 2:
            uses = uses._replace(documents=uses.sentences)
        else:
            is_kept &= is_spread
        if is_kept.sum() < 2:
            return None
        rows = is_kept[uses.periods]
        return uses if rows.all() else WordSample._make(one[rows] for one in uses)

    def _describe(
        self, change: WordChange, uses: WordSample, encoder: UseEncoder, tagger: EnglishTagger
    ) -> WordDetails:
        sentences = list(map(self.store.__getitem__, uses.sentences.tolist()))
        located = list(zip(sentences, uses.starts.tolist(), uses.stops.tolist(), strict=True))
        places = [place_use(*one, self.elmo._tokenizer) for one in located]
        kind, detail = "", ""
        if change.is_significant:
            tags = [one.tags[start] if one.tags else "_" for one, start, _ in located]
            kind, detail = find_cause(
                encoder.without_shifts(uses.features),
                uses.periods,
                [place.span for place in places],
                tagger(uses.features) if "_" in tags else tags,
            )
        groups = describe_groups(uses, places, len(self.order), has_changed=change.is_significant)
        return WordDetails(kind, detail, [place.use for place in places], groups)

    def _too_rare(self, words: list[str]) -> str:
        needed = f"{self.min_count} uses, in different sentences, in each of two periods"
        if not self.is_listed:
            sizes = (f"{self.names[one]} has {self.store.n_tokens[one]:,}" for one in self.order)
            return (
                f"No word has {needed}. Of tokens, {', '.join(sizes)}. Give more text, or a lower "
                f"{argument('min_count')}."
            )
        return (
            f"{counted(len(words), 'word')} can't be scored: {first_few(words, 10)}. A word needs "
            f"{needed}.{''.join(map(self.find.search.near_spellings, words[:3]))}"
        )
