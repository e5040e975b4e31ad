"""Text in scripts that put no spaces between words, such as Chinese, Japanese and Thai."""

import regex

from polyseme.text.token import Token
from polyseme.text.words import UNSPACED

_LETTER = rf"[{UNSPACED}]"
_CJK = r"[\p{Han}\p{Hiragana}]"  # not Katakana, in which one loan word can be long
# Each of these is longer than a word of text that has been segmented.
_SENTENCE = regex.compile(
    rf"""
      {_CJK}{{10}}
    | {_LETTER}{{24}}
    | (?= {_LETTER}{{12}} ) {_LETTER}{{0,11}} {_CJK}
    | {_LETTER}{{4}} [\uff0c\u3002\uff01\uff1f\u3001]
    """,
    regex.VERBOSE,
)
_PIECES = regex.compile(rf"(?={_LETTER})\X|[^{UNSPACED}]+")


def is_unspaced(text: str) -> bool:
    return not text.isascii() and bool(_SENTENCE.search(text))


def is_mostly_unspaced(text: str) -> bool:
    """False for text with spaces that only quotes such a script."""
    return is_unspaced(text) and 2 * sum(map(len, filter(is_unspaced, text.split()))) > len(text)


def split_characters(token: Token, text: str) -> list[Token]:
    """A token of `text` as several, one for each character of an unspaced script."""
    pieces = list(_PIECES.finditer(text, token.start, token.end))
    return [Token(piece[0], *piece.span()) for piece in pieces] if pieces[1:] else [token]
