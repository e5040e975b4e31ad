"""The tokenisers, and the warnings for text that doesn't suit them."""

import re
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Literal

from polyseme.errors import UsageError
from polyseme.errors.arguments import argument, check_choice
from polyseme.errors.extras import import_extra
from polyseme.errors.warnings import warn
from polyseme.text.escapes import SIGNS
from polyseme.text.token import Token
from polyseme.text.unspaced import is_mostly_unspaced, is_unspaced, split_characters
from polyseme.text.words import split_words, tokenize_words

TokenizerName = Literal["words", "whitespace", "chars", "zh"]
TokenizerChoice = str | Callable[[str], Iterable[str | Token]]

_SPLIT_AT_SPACES = ("words", "whitespace")
_BYTES_READ = 48  # of a token, by a biLM
_PROTEIN = re.compile(r"\s*[A-Z]{30}[A-Z\s*]*")  # thirty capitals in a row are no word


def _tokenize_characters(text: str) -> list[Token]:
    return [Token(match[0], *match.span()) for match in re.finditer(r"\S", text)]


def _tokenize_whitespace(text: str) -> list[Token]:
    found = re.finditer(r"\S+", text)
    return [Token(SIGNS.get(match[0], match[0]), *match.span()) for match in found]


def _tokenize_chinese(text: str) -> list[Token]:
    rjieba = import_extra("rjieba", extra="zh", purpose="The zh tokeniser")
    found = rjieba.tokenize(text.encode(errors="replace").decode())  # it refuses lone surrogates
    return [Token(text[start:end], start, end) for word, start, end in found if not word.isspace()]


TOKENIZERS: dict[str, Callable[[str], list[Token]]] = {
    "words": tokenize_words,
    "whitespace": _tokenize_whitespace,
    "chars": _tokenize_characters,
    "zh": _tokenize_chinese,
}


class Tokenizer:
    """A named tokeniser or a user's function, as a function from text to `Token`s."""

    def __init__(self, choice: TokenizerChoice) -> None:
        if not callable(choice):
            check_choice(argument("tokenizer"), choice, TOKENIZERS)
        self.choice = choice
        self._has_warned = False

    def __call__(self, text: str) -> list[Token]:
        if callable(self.choice):
            return _locate(self.choice(text), text)
        tokens = TOKENIZERS[self.choice](text)
        if not self._needs_segmenting(text):
            return tokens
        return [piece for token in tokens for piece in split_characters(token, text)]

    def words(self, text: str) -> list[str]:
        """The tokens without their offsets, which for some tokenisers is far quicker."""
        if self.choice == "chars":
            return list("".join(text.split()))
        if self.choice not in _SPLIT_AT_SPACES or self._needs_segmenting(text):
            return [token.text for token in self(text)]
        if self.choice == "words":
            return split_words(text)
        return [SIGNS.get(word, word) for word in text.split()]

    def _needs_segmenting(self, text: str) -> bool:
        """Whether a sentence would be one token, of which a biLM reads only the start."""
        if self.choice == "words" and _PROTEIN.fullmatch(text):
            fix = argument("tokenizer", "chars")
            self._warn(text, f"looks like a protein. Use {fix}, and a model for proteins.")
        elif self.choice in _SPLIT_AT_SPACES and is_mostly_unspaced(text):
            # A user's own tokens stay whole, as long as the biLM can read all of each.
            splits = self.choice == "words" or any(map(_is_too_long, text.split()))
            result = "split into characters" if splits else "read as one token"
            self._warn(
                text,
                f"has no spaces between its words, so such text is {result}. It needs a model "
                f"and a tokeniser for its language: {argument('tokenizer', 'zh')} for Chinese, or "
                "else put spaces between the words first.",
            )
            return splits
        return self.choice == "words" and is_unspaced(text)

    def _warn(self, text: str, message: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warn(f"{text.strip()[:20]!r}... {message}")


def _is_too_long(word: str) -> bool:
    return len(word.encode(errors="ignore")) > _BYTES_READ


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
