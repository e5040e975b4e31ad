"""Exact match and F1 of answers, as SQuAD defines them (Rajpurkar et al. 2016)."""

import re
import string
from collections import Counter
from collections.abc import Sequence

import regex

from polyseme.text.words import UNSPACED

_WITHOUT_PUNCTUATION = dict.fromkeys(map(ord, string.punctuation))
_ANY_PUNCTUATION = regex.compile(r"\p{P}")
_UNSPACED = regex.compile(rf"(?=[{UNSPACED}])\X")
_ARTICLES = re.compile(r"\b(?:an?|the)\b")


def answer_scores(truths: Sequence[str], found: str) -> tuple[float, float]:
    """Exact match and F1, each against the truth that suits it best.

    With no truths, the question has no answer, and only an empty one is right. In scripts
    without spaces each character counts as a word, as in CMRC 2018 and MLQA.
    """
    by_character = any(map(_UNSPACED.search, (*truths, found)))
    words = _words(found, by_character)
    if not truths:
        return float(not words), float(not words)
    options = [_words(truth, by_character) for truth in truths]
    return float(words in options), max(_f1(truth, words) for truth in options)


def _words(answer: str, by_character: bool) -> list[str]:
    plain = _ARTICLES.sub(" ", answer.lower().translate(_WITHOUT_PUNCTUATION))
    if by_character:
        plain = _UNSPACED.sub(r" \g<0> ", _ANY_PUNCTUATION.sub("", plain))
    return plain.split()


def _f1(truth: list[str], found: list[str]) -> float:
    return 2 * (Counter(truth) & Counter(found)).total() / max(len(truth) + len(found), 1)
