"""Exact match and F1 of answers, as SQuAD defines them (Rajpurkar et al. 2016)."""

import re
import string
from collections import Counter
from collections.abc import Sequence

_WITHOUT_PUNCTUATION = dict.fromkeys(map(ord, string.punctuation))
_ARTICLES = re.compile(r"\b(?:an?|the)\b")


def answer_scores(truths: Sequence[str], found: str) -> tuple[float, float]:
    """Exact match and F1, each against the truth that suits it best.

    With no truths, the question has no answer, and only an empty one is right.
    """
    words = _words(found)
    if not truths:
        return float(not words), float(not words)
    options = list(map(_words, truths))
    return float(words in options), max(_f1(truth, words) for truth in options)


def _words(answer: str) -> list[str]:
    return _ARTICLES.sub(" ", answer.lower().translate(_WITHOUT_PUNCTUATION)).split()


def _f1(truth: list[str], found: list[str]) -> float:
    return 2 * (Counter(truth) & Counter(found)).total() / max(len(truth) + len(found), 1)
