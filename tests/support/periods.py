"""Small seeded corpora in which one word changes, model-labelled by the rules that made them."""

import itertools

import numpy as np

_WHO = ("My aunt", "The old king", "A farmer", "Our teacher", "His sister", "The doctor", "We")
_WHEN = ("yesterday", "last year", "at night", "on Monday", "in June", "again", "at last", "today")

ORDINARY = ("read a book", "painted the wall", "sang a song", "baked some bread", "drove a car")
RIVER = (
    "camped on the bank of the river",
    "swam to the muddy bank of the stream",
    "fished from the grassy river bank",
    "climbed the steep bank of the canal",
)
MONEY = (
    "asked the bank for a loan",
    "opened a savings account at the bank",
    "borrowed money from an investment bank",
    "paid interest to the central bank",
)


def sentences(deeds, n_sentences, seed=0):
    """No two are the same."""
    every = [f"{who} {deed} {when}." for who, deed, when in itertools.product(_WHO, deeds, _WHEN)]
    return np.random.default_rng(seed).choice(every, n_sentences, replace=False).tolist()


def period(n_river, n_money, seed):
    """So many uses of "bank" in each sense, among ordinary sentences."""
    parts = (RIVER, n_river), (MONEY, n_money), (ORDINARY, 120)
    return [text for deeds, count in parts for text in sentences(deeds, count, seed)]
