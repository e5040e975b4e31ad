"""What no saved file may spell out: e-mail addresses, URLs and long numbers."""

import re

import regex

from polyseme.text.words import UNSPACED

_LETTER = rf"[\w--[{UNSPACED}]]"
_REST = rf"[^\s<>\"{UNSPACED}]*+"
_NAME = rf"[{_LETTER}.+%\-]"
_DOMAINS = "com|org|net|edu|gov|info|biz|io|uk|de|fr|cn|ru|jp|eu|nl|au|ca|ly"
# The look-behinds start each search once for a run of characters, which keeps the time linear.
_PRIVATE = regex.compile(
    rf"(?V1i)(?<!{_NAME})(?P<email>{_NAME}++@[{_LETTER}\-]++(?:\.[{_LETTER}\-]++)*+)"
    rf"|(?<!{_LETTER})(?P<url>(?:[a-z]{{2,12}}://|www\.){_REST})"
    rf"|(?<!{_NAME})(?P<url>(?:[{_LETTER}\-]++\.){{1,8}}"
    rf"(?:(?:{_DOMAINS})\b(?:[/?:]{_REST})?|[a-z]{{2,12}}/{_REST}))"
    r"|(?P<number>\d(?:[ ()/.\-]{0,2}\d){6,}+|\d{5,}+)"
)
_HINT = re.compile(r"@|://|\.\w|\d\W{0,2}\d\W{0,2}\d")  # rules out most texts quickly


def is_private(token: str) -> bool:
    """Whether a token or a cell holds an e-mail address, a URL or a long number.

    A long number has five digits in a row, or seven in groups, as phone and card numbers have.
    """
    return bool(_HINT.search(token) and _PRIVATE.search(token))


def mask_private(text: str) -> str:
    """The text with the word `_email_`, `_url_` or `_number_` in place of each of those."""
    return (
        _PRIVATE.sub(lambda found: f" _{found.lastgroup}_ ", text) if _HINT.search(text) else text
    )
