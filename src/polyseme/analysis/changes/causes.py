"""Telling a change of meaning from one of a recurring name, capitals or part of speech.

Each of those sorts a word's uses into categories. It is the cause if at least half of the distance
between the periods goes when each category's mean is subtracted from its uses.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from importlib.resources import files
from typing import Literal

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from polyseme.analysis.changes.periods import PeriodSentence
from polyseme.analysis.changes.sampling import UseEncoder
from polyseme.analysis.changes.statistics import compare
from polyseme.analysis.senses.clustering import Codes
from polyseme.analysis.senses.features import TokenSpan
from polyseme.arrays import Floats
from polyseme.classify import LinearDiscriminantAnalysis

Kind = Literal["meaning", "name", "capitals", "part of speech"]

_TAGS = {"n": "noun", "v": "verb", "a": "adjective", "": "other"}
_LEAST_ENGLISH = 0.2  # the share of the tokens that are English function words
_LEAST_NAME_SHARE = 0.05  # of the uses
_LEAST_STEP = 0.1  # in a category's share of the uses


class EnglishTagger:
    """Parts of speech, by linear discriminant analysis on a few model-labelled sentences."""

    def __init__(self, encoder: UseEncoder, background: Sequence[PeriodSentence]) -> None:
        tokens = [token.lower() for sentence in background for token in sentence.tokens]
        n_english = sum(token in ENGLISH_STOP_WORDS for token in tokens)
        self._encoder, self._is_english = encoder, n_english > _LEAST_ENGLISH * len(tokens)

    def __call__(self, features: Floats) -> list[str]:
        """No tags, for another language."""
        return self._model.predict(features[:, 0]).tolist() if self._is_english else []

    @cached_property
    def _model(self) -> LinearDiscriminantAnalysis:
        sentences = []
        tags: list[str] = []
        for line in files(__package__).joinpath("tagged.txt").read_text("utf-8").splitlines():
            words, _, marks = zip(*(token.partition("/") for token in line.split()), strict=True)
            sentences.append((list(words), [(at, at + 1) for at in range(len(words))]))
            tags += map(_TAGS.__getitem__, marks)
        features = np.concatenate(list(self._encoder.encode(sentences)))
        return LinearDiscriminantAnalysis(shrinkage="auto").fit(features[:, 0], tags)


def find_cause(
    vectors: Floats, periods: Codes, spans: Sequence[TokenSpan], tags: Sequence[str]
) -> tuple[Kind, str]:
    """The kind of a word's change, and the category whose share of the uses moves most."""
    sentences = np.arange(len(periods))
    whole = compare(vectors, periods, sentences, 0).distance
    for kind, categories in _categories(spans, tags):
        names, codes = np.unique(np.array(categories, dtype=object), return_inverse=True)
        members = np.eye(len(names), dtype=np.float32)[codes]
        rest = vectors - members @ (members.T @ vectors / members.sum(axis=0)[:, None])
        shares = np.array([members[periods == one].mean(axis=0) for one in np.unique(periods)])
        steps = np.ptp(shares, axis=0) * (names != "")
        if steps.max() >= _LEAST_STEP and compare(rest, periods, sentences, 0).distance < whole / 2:
            own = shares[:, steps.argmax()]
            before, after = own[sorted([own.argmin(), own.argmax()])]
            return kind, f"{names[steps.argmax()]}, from {before:.0%} to {after:.0%} of the uses"
    return "meaning", ""


def _categories(
    spans: Sequence[TokenSpan], tags: Sequence[str]
) -> Iterator[tuple[Kind, Sequence[str]]]:
    """In order of precedence. An empty string is the category of the ordinary uses."""
    names = list(map(_names, spans))
    counts = Counter(name for own in names for name in own)
    least = max(_LEAST_NAME_SHARE * len(spans), 3)
    recurring = [name for name, count in counts.most_common(3) if count >= least]
    yield "name", [next((f"“{name}”" for name in recurring if name in own), "") for own in names]
    yield "capitals", list(map(_capitals, spans))
    if tags:
        yield "part of speech", tags


def _names(span: TokenSpan) -> list[str]:
    """The pairs of capitalised words that this use is part of."""
    tokens, start, stop = span
    pairs = tokens[max(start - 1, 0) : stop], tokens[start : stop + 1]
    return [
        " ".join(pair)
        for pair in pairs
        if len(pair) > stop - start
        and all(word[:1].isupper() and word.lower() not in ENGLISH_STOP_WORDS for word in pair)
    ]


def _capitals(span: TokenSpan) -> str:
    word = " ".join(span.tokens[span.start : span.stop])
    return "" if word == word.lower() else "in capitals" if word.isupper() else "capitalised"
