"""The tokenisers, and the warnings for text that doesn't suit them."""

import re
from collections.abc import Callable, Iterable
from itertools import pairwise

from polyseme.errors import UsageError
from polyseme.errors.arguments import check_choice
from polyseme.errors.extras import import_extra
from polyseme.errors.warnings import warn
from polyseme.text.token import Token
from polyseme.text.words import split_words, tokenize_words

TokenizerChoice = str | Callable[[str], Iterable[str | Token]]

# Thirty residues in a row, or twelve Chinese characters, are no word in any language.
_PROTEIN = re.compile(r"\s*[A-Z]{30}[A-Z\s*]*")
_UNSEGMENTED_CHINESE = re.compile(r"[\u4e00-\u9fff]{12}|^\s*(?:[\u4e00-\u9fff]{5,}[，。！？])")  # noqa: RUF001


def _matches(pattern: str) -> Callable[[str], list[Token]]:
    find = re.compile(pattern).finditer
    return lambda text: [Token(match[0], *match.span()) for match in find(text)]


def _tokenize_chinese(text: str) -> list[Token]:
    rjieba = import_extra("rjieba", extra="zh", purpose="The zh tokeniser")
    found = rjieba.tokenize(text.encode(errors="replace").decode())  # it refuses lone surrogates
    return [Token(text[start:end], start, end) for word, start, end in found if not word.isspace()]


TOKENIZERS: dict[str, Callable[[str], list[Token]]] = {
    "words": tokenize_words,
    "whitespace": _matches(r"\S+"),
    "chars": _matches(r"\S"),
    "zh": _tokenize_chinese,
}


class Tokenizer:
    """A named tokeniser or a user's function, as a function from text to `Token`s."""

    def __init__(self, choice: TokenizerChoice) -> None:
        if not callable(choice):
            check_choice("tokenizer", choice, TOKENIZERS)
        self.choice = choice
        self._watches_fit = choice == "words"

    def __call__(self, text: str) -> list[Token]:
        if callable(self.choice):
            return _locate(self.choice(text), text)
        self._check_fit(text)
        return TOKENIZERS[self.choice](text)

    def words(self, text: str) -> list[str]:
        """The tokens without their offsets, which for some tokenisers is far quicker."""
        if self.choice == "words":
            self._check_fit(text)
            return split_words(text)
        if self.choice == "whitespace":
            return text.split()
        if self.choice == "chars":
            return list("".join(text.split()))
        return [token.text for token in self(text)]

    def _check_fit(self, text: str) -> None:
        if not self._watches_fit:
            return
        if _PROTEIN.fullmatch(text):
            kind, fix = "a protein", "chars"
        elif not text.isascii() and _UNSEGMENTED_CHINESE.search(text):
            kind, fix = "Chinese without spaces", "zh"
        else:
            return
        self._watches_fit = False
        warn(
            f"{text.strip()[:20]!r}... looks like {kind}, which the words tokeniser doesn't split. "
            f'Use --tokenizer {fix} (in Python, tokenizer="{fix}") and a model for such text.'
        )


def _fold(text: str) -> str:
    """Lower case of the same length: only the dotted capital I would grow."""
    return text.replace("\u0130", "i").lower()


def _locate(tokens: Iterable[str | Token], text: str) -> list[Token]:
    """Find a function's tokens in the text. Case aside, one that it respelt gets an empty span."""
    if isinstance(tokens, str) or not isinstance(tokens, Iterable):
        raise UsageError(f"A tokenizer must return a list of tokens; it returned {tokens!r}.")
    located: list[Token] = []
    folded = _fold(text)
    for token, following in pairwise([*tokens, ""]):
        cursor = located[-1].end if located else 0
        if isinstance(token, Token):
            located.append(token)
        elif not isinstance(token, str):
            raise UsageError(f"A tokenizer must return strings or Tokens; it returned {token!r}.")
        elif (start := _find(_fold(token), following, folded, cursor)) >= 0:
            located.append(Token(token, start, start + len(token)))
        else:
            located.append(Token(token, cursor, cursor))
    return located


def _find(token: str, following: object, text: str, cursor: int) -> int:
    """Not so far on that the next token, one word from here, would be passed: that word is it."""
    start = text.find(token, cursor)
    if isinstance(following, str) and following and text[cursor : max(start, 0)].strip():
        pattern = rf"\s*\w+\b\s*{re.escape(_fold(following))}(?!\w)"
        return -1 if re.match(pattern, text[cursor:start]) else start
    return start
