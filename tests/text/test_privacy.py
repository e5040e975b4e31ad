"""Which tokens are private, and which labels are near-duplicates."""

import pytest

from polyseme.text.labels import near_duplicates
from polyseme.text.privacy import is_private, mask_private


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("write to Maria.Keller+x@mail.example.org today", "write to _email_ today"),
        ("see https://a.example/p?token=1 or www.example.se", "see _url_ or _url_"),
        ("see clinic.example.com, or t.co/ab12", "see _url_ , or _url_"),
        ("call 0171 5550123 or (555) 010-9999", "call _number_ or ( _number_"),
        ("card 4111 1111 1111 1111 order AB12345", "card _number_ order AB _number_"),
        ("请写信到li@example.cn谢谢", "请写信到 _email_ 谢谢"),
    ],
)
def test_private_tokens_become_their_kind(text, masked):
    assert is_private(text)
    assert mask_private(text).split() == masked.split()


@pytest.mark.parametrize("text", ["in 1984", "10,000", "3.14", "e.g. U.S.", "@home", "and/or"])
def test_ordinary_tokens_are_not_private(text):
    assert not is_private(text)


def test_every_near_duplicate_is_paired_with_the_first_spelling():
    labels = ["Positive", "10", "positive ", "1", "POSITIVE.", "1.0", "Positive"]
    assert near_duplicates(labels) == [
        *(("Positive", "positive "), ("Positive", "POSITIVE."), ("1", "1.0"))
    ]
