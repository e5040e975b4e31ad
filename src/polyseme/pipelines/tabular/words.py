"""Texts as counts of their words."""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import regex
from scipy import sparse

from polyseme.classify.arrays import Indices, Matrix
from polyseme.text.words import UNSPACED

_WORDS = regex.compile(rf"(?V1)([{UNSPACED}]+)|([\w--[{UNSPACED}]]+|[\p{{Sc}}\p{{So}}!?])")


def terms_of(text: str) -> Iterator[str]:
    """Words and telling symbols, in lower case; without spaces, characters and their pairs.

    Saved classifiers depend on these rules.
    """
    for run, word in _WORDS.findall(unicodedata.normalize("NFKC", text).casefold()):
        if word:
            yield word
        else:
            yield from run
            yield from map(str.__add__, run, run[1:])


def count_words(text: str) -> float:
    """Roughly, to tell prose from codes."""
    return len(text.split()) + sum(len(run) for run, _ in _WORDS.findall(text)) / 2


class WordCounts(NamedTuple):
    terms: list[str]  # each occurs in some row
    counts: Matrix  # (n_rows, n_terms)

    @classmethod
    def of(cls, columns: Sequence[Sequence[str]], n_rows: int) -> Self:
        """A word in a second column of texts is another term, which starts with `1 `."""
        places: dict[str, int] = {}
        indices: list[int] = []
        ends = [0]
        for row in range(n_rows):
            for at, texts in enumerate(columns):
                terms = (f"{at} {term}" if at else term for term in terms_of(texts[row]))
                indices += [places.setdefault(term, len(places)) for term in terms]
            ends.append(len(indices))
        counts = sparse.csr_array((np.ones(len(indices)), indices, ends), (n_rows, len(places)))
        counts.sum_duplicates()
        return cls(list(places), counts)

    def select(self, rows: Indices) -> Self:
        counts = self.counts[rows]
        used, indices = np.unique(counts.indices, return_inverse=True)
        counts = sparse.csr_array((counts.data, indices, counts.indptr), (len(rows), len(used)))
        return type(self)([self.terms[at] for at in used.tolist()], counts)

    def over(self, vocabulary: dict[str, int]) -> Matrix:
        """With a column for each word of the vocabulary. Other words are left out."""
        places = np.array([vocabulary.get(term, -1) for term in self.terms], dtype=np.intp)
        known = np.flatnonzero(places >= 0)
        counts = self.counts[:, known]
        shape = counts.shape[0], len(vocabulary)
        return sparse.csr_array((counts.data, places[known][counts.indices], counts.indptr), shape)


def split_term(term: str) -> tuple[int, str]:
    """Which column of texts a term is from, and its word."""
    column, _, word = term.rpartition(" ")
    return int(column or 0), word
