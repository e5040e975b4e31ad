"""Tokenisers, sentence splitting and spelling."""

import lzma
import re
from itertools import chain, pairwise
from unittest import mock

import pytest
import regex
from hypothesis import example, given
from hypothesis import strategies as st
from support import shared

from polyseme import PolysemeWarning
from polyseme.text import TOKENIZERS, Speller, Token, Tokenizer, split_sentences
from polyseme.text import sentences as splitter
from polyseme.text.escapes import SIGNS

words = TOKENIZERS["words"]
BOUNDARIES = splitter.get_sentence_boundaries


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I don't, can't and cannot.", "I do n't , ca n't and can not ."),
        ("John's dogs' bowls shouldn't've gone", "John 's dogs ' bowls should n't 've gone"),
        ("It's $5, or 10% of 1,000.5 (at 10:30)", "It 's $ 5 , or 10 % of 1,000.5 ( at 10:30 )"),
        ("Mr. J. Smith left the U.S. in Jan. 1990.", "Mr. J. Smith left the U.S. in Jan. 1990 ."),
        ("a well-known U.S.-led AT&T km/h O'Neill", "a well-known U.S.-led AT&T km/h O'Neill"),
        ("No. Room No. 5. So do I. Plan B.", "No . Room No. 5 . So do I . Plan B ."),
        (
            "“Wait…” she’d said—twice -- in 1914–18",
            '" Wait ... " she \'d said — twice -- in 1914 – 18',
        ),
        ("See https://a.org/b?c=1, or me@a.org.", "See https://a.org/b?c=1 , or me@a.org ."),
        ("cafe\u0301 co\u00adop हिन्दी है।", "café coop हिन्दी है ।"),
        ("pizza🍕👩‍👩‍👧❤️!", "pizza 🍕 👩‍👩‍👧 ❤️ !"),
        ("I´m sure I don´t, don`t: it‘s `ls`", "I 'm sure I do n't , do n't : it 's ` ls `"),
        ("-LRB- so -RRB- /. x-LRB-y", "( so ) . x-LRB-y"),
        ("\ufeffa\u00a0b\u200bc\x1b", "a b c"),
    ],
)
def test_words(text, expected):
    assert [token.text for token in words(text)] == expected.split(" ")


def test_offsets_point_into_the_untouched_text():
    text = "  “Cafe\u0301”  isn’t 🍕…"
    spans = [text[token.start : token.end] for token in words(text)]
    assert spans == ["“", "Cafe\u0301", "”", "is", "n’t", "🍕", "…"]


@pytest.mark.parametrize("name", ["words", "whitespace", "chars"])
@given(st.text() | st.text("aAnst1 .,'’-@:/\u0301\u200d\ud800"))
@example("-lrb- it`s so")
def test_tokens_are_in_order_and_lose_nothing_visible(name, text):
    tokens = TOKENIZERS[name](text)
    assert all(token.text and token.start < token.end for token in tokens)
    assert all(first.end <= second.start for first, second in pairwise(tokens))
    covered = {at for token in tokens for at in range(token.start, token.end)}
    for at, letter in enumerate(text):
        assert at in covered or letter.isspace() or not letter.isprintable()
    for word, start, end in tokens:
        written = text[start:end]
        if written.isascii() and "`" not in written:  # the others may be respelt
            assert word in (written, SIGNS.get(written))


PIECES = ["cannot", "Mr", "No", "C", "a", "www", "I", "1", " ", " ", "\x1c", "é", *"\"'().,;:?!$@"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_the_short_cuts_for_plain_words_change_no_token(text):
    with mock.patch("polyseme.text.words._NOT_PLAIN", re.compile(r"\S+")):
        expected = words(text)
    assert words(text) == expected
    assert Tokenizer("words").words(text) == [token.text for token in expected]


def test_words_follows_the_corpus():
    with lzma.open(shared("data/corpus/heldout.txt.xz"), "rt", encoding="utf-8") as file:
        lines = file.read().splitlines()

    def as_typed(line):
        line = re.sub(r" (n't|'s|'re|'ve|'ll|'d|'m|[,.;:?!%)\]])(?= |$)", r"\1", line)
        return re.sub(r"([(\[$£#]) ", r"\1", line).replace("can not", "cannot")

    same = sum([token.text for token in words(as_typed(line))] == line.split() for line in lines)
    assert same / len(lines) > 0.999


def test_the_other_tokenisers():
    assert TOKENIZERS["whitespace"](" “a,\tb") == [Token("“a,", 1, 4), Token("b", 5, 6)]
    assert TOKENIZERS["chars"]("MK v") == [Token("M", 0, 1), Token("K", 1, 2), Token("v", 3, 4)]
    assert TOKENIZERS["zh"]("我爱 北京") == [
        Token("我", 0, 1),
        Token("爱", 1, 2),
        Token("北京", 3, 5),
    ]


def test_escapes_keep_their_offsets():
    for name in "words", "whitespace":
        assert Tokenizer(name)("a -LRB-") == [("a", 0, 1), ("(", 2, 7)]
        assert Tokenizer(name).words("a -LRB-") == ["a", "("]


@pytest.mark.parametrize(
    "text",
    [
        "私は毎朝コーヒーを飲みながら新聞を読みます。",
        "今天天气很好。",
        "ฉันดื่มกาแฟทุกเช้าและอ่านหนังสือพิมพ์ด้วย",
    ],
)
def test_unspaced_text_is_split_into_characters(text):
    with pytest.warns(PolysemeWarning, match="no spaces between its words"):
        found = Tokenizer("words").words(f"{text} iPad")
    assert found == [*regex.findall(r"\X", text), "iPad"]


def test_a_users_own_token_is_split_only_if_the_bilm_would_not_read_its_end():
    short, long = "今天天气很好。", "私は毎朝コーヒーを飲みながら新聞を読みます。"
    with pytest.warns(PolysemeWarning, match="read as one token"):
        assert Tokenizer("whitespace").words(short) == [short]
    with pytest.warns(PolysemeWarning, match="split into characters"):
        assert Tokenizer("whitespace").words(f"{long} i-Pad") == [*long, "i-Pad"]


def test_a_quoted_unspaced_phrase_gets_no_warning():
    before, name = ["It", "says", "that", "the", "country", "is"], "中华人民共和国中央人民政府"
    text = " ".join([*before, name])
    assert Tokenizer("whitespace").words(text) == [*before, name]
    assert Tokenizer("words").words(text) == [*before, *name]


@pytest.mark.parametrize("name", ["words", "whitespace"])
@pytest.mark.parametrize(
    "text",
    ["中华人民共和国 成立 了 。", "コミュニケーションスキル が 大切", "ฉัน อ่าน หนังสือพิมพ์", "北京"],
)
def test_segmented_text_keeps_its_words(name, text):
    assert Tokenizer(name).words(text) == text.split()


def test_a_long_text_is_split_a_piece_at_a_time():
    sentences = [
        f'Dr. Lee said "Go now" to guest {number} (who left. At once) today.'
        for number in range(2000)
    ]
    text = " ".join([*sentences, "And" + " on" * 9000 + "."])
    with mock.patch.object(splitter, "get_sentence_boundaries", wraps=BOUNDARIES) as split:
        found = split_sentences(text, words(text))
    assert [text[own[0].start : own[-1].end] for own in found[:-1]] == sentences
    lengths = [len(call.args[1]) for call in split.call_args_list]
    assert max(lengths) <= 8000
    assert sum(lengths) < 2 * len(text)


def test_sentences_keep_their_offsets():
    text = "🍕 Dr. Lee paid $3.50. Was it good? Yes!"
    sentences = split_sentences(text, words(text))
    spans = [text[tokens[0].start : tokens[-1].end] for tokens in sentences]
    assert spans == ["🍕 Dr. Lee paid $3.50.", "Was it good?", "Yes!"]


@given(st.text() | st.text('Ab .!?"\n\ud800。'))
def test_splitting_loses_no_token(text):
    sentences = split_sentences(text, words(text))
    assert all(sentences)
    assert list(chain.from_iterable(sentences)) == words(text)


def test_bytes_are_cut_inside_a_character_and_markers_are_special():
    spellings = Speller(5)(["aaé", "<S>", ""])
    assert spellings.characters.tolist() == [
        [258, 97, 97, 0xC3, 259],
        [258, 256, 259, 260, 260],
        [258, 259, 260, 260, 260],
    ]
    assert spellings.lengths.tolist() == [5, 3, 2]


def test_code_points_are_looked_up_and_words_are_cut_first():
    spellings = Speller(4, alphabet="é好", words=["<UNK>", "好é", "</S>"])(["好éx", "x", "</S>"])
    assert spellings.characters.tolist() == [[4, 1, 0, 5], [4, 7, 5, 6], [4, 3, 5, 6]]
    assert spellings.word_ids.tolist() == [1, 0, 2]


def test_a_respelt_token_is_not_found_in_a_later_word():
    lemmas = Tokenizer(lambda text: text.replace("is", "be").split())
    spans = [token[1:] for token in lemmas("It is late so bed")]
    assert spans == [(0, 2), (2, 2), (6, 10), (11, 13), (14, 17)]
    assert Tokenizer(lambda text: ["b", "a"])("(a) b a") == [("b", 4, 5), ("a", 6, 7)]
