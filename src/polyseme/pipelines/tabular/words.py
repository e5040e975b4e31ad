"""Texts as counts of their words, over a vocabulary that spells out nothing private."""

import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import regex
from scipy import sparse

from polyseme.classify.arrays import Matrix
from polyseme.classify.stored import stored_as
from polyseme.text.privacy import mask_private
from polyseme.text.words import UNSPACED

_WORDS = regex.compile(rf"(?V1)([{UNSPACED}]+)|([\w--[{UNSPACED}]]+|[\p{{Sc}}\p{{So}}!?])")
_MOST_REMEMBERED = 200_000  # texts, to recognise a repeated one
# A word that occurs in one text is hashed in a table of up to this many texts. In a larger one it
# is dropped, which is safer, and there costs no accuracy.
_MOST_HASHED_TEXTS = 2000


def terms_of(text: str) -> list[str]:
    """Words and symbols in lower case; in unspaced scripts, characters and their pairs.

    Saved classifiers depend on these rules.
    """
    terms = []
    for run, word in _WORDS.findall(unicodedata.normalize("NFKC", text).casefold()):
        if word:
            terms.append(word)
        else:
            terms += [*run, *map(str.__add__, run, run[1:])]
    return terms


def count_words(text: str) -> float:
    """Roughly, to tell prose from codes."""
    return len(text.split()) + sum(len(run) for run, _ in _WORDS.findall(text)) / 2


def count_buckets(n_values: int) -> int:
    """Enough that few of the values share one, and few enough that many other words do."""
    return 64 * max(n_values, 256) if n_values else 0


def bucket(value: str, n_buckets: int) -> str:
    """What is stored in place of a value that must not be readable."""
    return f"\0{zlib.crc32(value.encode(errors='replace')) % n_buckets}"


def is_bucket(value: object) -> bool:
    return isinstance(value, str) and value.startswith("\0")


def split_term(term: str) -> tuple[int, str]:
    """Which column of texts a term is from, and its word."""
    column, _, word = term.rpartition(" ")
    return int(column or 0), word


class TermCounter:
    """In how many distinct texts of a column each term occurs."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.seen: set[int] = set()

    def add(self, texts: Iterable[str]) -> None:
        for text in texts:
            terms = frozenset(terms_of(mask_private(text)))
            if hash(terms) not in self.seen:
                self.counts.update(terms)
                if len(self.seen) < _MOST_REMEMBERED:
                    self.seen.add(hash(terms))


@stored_as("Vocabulary")
@dataclass(frozen=True)
class Vocabulary:
    """A word in a second column of texts is another term, which starts with `1 `."""

    terms: list[str] = field(default_factory=list)  # some of which may be buckets
    n_buckets: int = 0
    masks_private: bool = True

    @classmethod
    def of(cls, counters: Sequence[TermCounter], most: int | None = None) -> Self:
        """Sorted, since the order in which terms came would give the texts away.

        With `most`, it has only that many of the commonest terms.
        """
        counts = {
            f"{at} {term}" if at else term: count
            for at, counter in enumerate(counters)
            for term, count in counter.counts.items()
        }
        common = sorted(term for term, count in counts.items() if count > 1)
        if most:
            return cls(sorted(sorted(common, key=lambda term: -counts[term])[:most]))
        is_small = all(len(counter.seen) <= _MOST_HASHED_TEXTS for counter in counters)
        rare = [term for term, count in counts.items() if count == 1 and is_small]
        n_buckets = count_buckets(len(rare))
        return cls(common + sorted({bucket(term, n_buckets) for term in rare}), n_buckets)

    def __len__(self) -> int:
        return len(self.terms)

    def terms_in(self, text: str, column: int) -> list[str]:
        terms = terms_of(mask_private(text) if self.masks_private else text)
        return [f"{column} {term}" for term in terms] if column else terms

    def find(self, term: str) -> int:
        """The term's index, or -1."""
        index = self._indices.get(term, -1)
        if index < 0 and self.n_buckets:
            return self._indices.get(bucket(term, self.n_buckets), -1)
        return index

    def count(self, columns: Sequence[Sequence[str]], n_rows: int) -> Matrix:
        """(n_rows, n_terms), from columns of texts. Unknown words are left out."""
        indices: list[int] = []
        ends = [0]
        for row in range(n_rows):
            for at, texts in enumerate(columns):
                indices += [i for i in map(self.find, self.terms_in(texts[row], at)) if i >= 0]
            ends.append(len(indices))
        counts = sparse.csr_array((np.ones(len(indices)), indices, ends), (n_rows, len(self)))
        counts.sum_duplicates()
        return counts

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {term: at for at, term in enumerate(self.terms)}
