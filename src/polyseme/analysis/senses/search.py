"""Finding the uses of some words in a corpus, in one pass."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from polyseme.data.outputs import TokenizedSentence
from polyseme.data.texts.passage import Passage
from polyseme.data.texts.source import Source
from polyseme.embedder import Embedder
from polyseme.embedder.passages import tokenize_passage
from polyseme.errors import UsageError
from polyseme.progress import OnProgress, Progress, estimated_total, ignore_progress

_FEW_WORDS = 100  # that are quicker to look for one by one than a text is to tokenise
_MOST_NAMED = 10
_MOST_SPELLINGS = 500_000


class Match(NamedTuple):
    word: str  # as it was asked for
    start: int  # its tokens in the sentence: "New York" has two
    stop: int


class MatchedSentence(NamedTuple):
    """A sentence that has some of the words."""

    sentence: TokenizedSentence
    text: str | None  # what its offsets point into
    n_before: int  # tokens of the same line or cell that come before it
    matches: list[Match]
    file: str = ""  # where the corpus has several


class WordSearch:
    """Matches whole tokens, and a phrase as the tokens that the model's tokeniser makes of it.

    Args:
        split_language: split passages into sentences, by this language's rules.
    """

    def __init__(
        self, words: Sequence[str], elmo: Embedder, *, match_case: bool, split_language: str | None
    ) -> None:
        self._elmo, self._split_language = elmo, split_language
        self._fold = str if match_case else str.casefold
        # Tokens that a file gives ready-made may leave whole what our tokeniser would split.
        self._phrases: defaultdict[str, list[tuple[str, list[str]]]] = defaultdict(list)
        for word in words:
            if not isinstance(word, str) or not (tokens := elmo.tokenize(word)):
                raise UsageError(f"Expected a word to look for, got {word!r}.")
            for form in dict.fromkeys(
                [tuple(token.text for token in tokens), (*word.split(),), (word,)]
            ):
                phrase = list(map(self._fold, form))
                self._phrases[phrase[0]].append((word, phrase))
        self._name = "the sentences that were given"
        self._missing = dict.fromkeys(words)
        self._spellings: Counter[str] = Counter()  # gathered only while a word is still missing

    def over(
        self, passages: Source | Iterable[Passage], progress: OnProgress = ignore_progress
    ) -> Iterator[MatchedSentence]:
        source = passages if isinstance(passages, Source) else None
        is_protein = source is not None and source.format == "fasta"
        self._name = source.name if source else self._name
        for number, passage in enumerate(passages):
            if not number % 256:
                total = estimated_total(number, source.fraction_read() if source else None)
                progress(Progress("Searching", number, total, "rows"))
            if self._may_match(passage.content):
                file = source.current_name if source and len(source.paths) > 1 else ""
                yield from self.within(passage, file, is_protein=is_protein)

    def within(
        self, passage: Passage, file: str = "", *, is_protein: bool = False
    ) -> Iterator[MatchedSentence]:
        text, n_before = passage.content if isinstance(passage.content, str) else None, 0
        for sentence in tokenize_passage(passage, self._elmo, self._split_language, is_protein):
            if matches := self.match(sentence.tokens):
                yield MatchedSentence(sentence, text, n_before, matches, file)
            n_before += len(sentence.tokens)

    def near_spellings(self, word: str) -> str:
        """A sentence that lists them, if the word wasn't found and has any."""
        if word not in self._missing:
            return ""
        folded = {found.casefold(): found for found, _ in self._spellings.most_common()[::-1]}
        near = ", ".join(repr(folded[key]) for key in _near_spellings(word.casefold(), folded))
        return f" Near spellings: {near}." * bool(near)

    def describe_missing(self) -> str:
        """The words that weren't found, with their near spellings; empty if all were."""
        messages = [
            f"{word!r} doesn't occur in {self._name}.{self.near_spellings(word)}"
            for word in list(self._missing)[:_MOST_NAMED]
        ]
        if len(self._missing) > _MOST_NAMED:
            messages.append(f"And so on, for {len(self._missing):,} words.")
        return " ".join(messages)

    def _may_match(self, content: str | list[str]) -> bool:
        """Outside ASCII, a tokeniser may respell what it reads."""
        if self._missing or len(self._phrases) > _FEW_WORDS or not isinstance(content, str):
            return True
        folded = self._fold(content)
        return not content.isascii() or any(first in folded for first in self._phrases)

    def match(self, tokens: list[str]) -> list[Match]:
        if self._missing and len(self._spellings) < _MOST_SPELLINGS:
            self._spellings.update(tokens)
        folded = list(map(self._fold, tokens))
        if self._phrases.keys().isdisjoint(folded):
            return []
        matches = [
            Match(word, start, start + len(phrase))
            for start, token in enumerate(folded)
            for word, phrase in self._phrases.get(token, ())
            if folded[start : start + len(phrase)] == phrase
        ]
        for match in matches:
            self._missing.pop(match.word, None)
        return list(dict.fromkeys(matches))


def _near_spellings(word: str, words: Collection[str]) -> list[str]:
    """`words` has the commonest last. Words one typing error away come first."""

    def shortened(text: str) -> set[str]:
        return {text, *(text[:at] + text[at + 1 :] for at in range(len(text)))} - {""}

    own = shortened(word)
    typos = [near for near in words if abs(len(near) - len(word)) < 2 and own & shortened(near)]
    typos.reverse()
    typos.sort(key=lambda near: sorted(near) != sorted(word))
    return list(dict.fromkeys([*typos, *get_close_matches(word, words, 5, 0.75)]))[:5]
