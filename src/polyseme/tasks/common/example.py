"""An example, tokenised."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import regex

from polyseme.data.annotations.entities import token_offsets
from polyseme.data.annotations.records import UNKNOWN_LAYOUT, Layout, Record
from polyseme.data.texts.passage import Content
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn
from polyseme.text import TOKENIZERS, Token
from polyseme.text.unspaced import is_mostly_unspaced, split_characters
from polyseme.text.words import PLAIN_SIGNS, UNSPACED

_MOST_TOKENS = 512  # of a text that is read whole, since attention takes their square
_HAS_UNSPACED = regex.compile(f"[{UNSPACED}]")


class Text(NamedTuple):
    words: tuple[str, ...]
    offsets: list[tuple[int, int]]  # into `source`
    source: str  # for tokens that were given, those joined by spaces
    is_pretokenized: bool

    def cut(self, start: int, stop: int) -> "Text":
        return self._replace(words=self.words[start:stop], offsets=self.offsets[start:stop])

    def truncated(self) -> "Text":
        """A long text loses its middle, and an empty one gets an empty word."""
        if len(self.words) <= _MOST_TOKENS:
            return self if self.words else self._replace(words=("",), offsets=[(0, 0)])
        warn(f"Only the first and last {_MOST_TOKENS // 2} tokens of longer texts are read.")
        head, tail = self.cut(0, _MOST_TOKENS // 2), self.cut(-_MOST_TOKENS // 2, len(self.words))
        return self._replace(words=head.words + tail.words, offsets=head.offsets + tail.offsets)

    def with_plain_quotes(self) -> "Text":
        """With quotation marks as the `words` tokeniser writes them, whatever a corpus has."""
        return self._replace(words=tuple(word.translate(PLAIN_SIGNS) for word in self.words))

    def characters(self, start: int, stop: int) -> tuple[int, int]:
        """Where a span of tokens lies in the source."""
        return self.offsets[start][0], self.offsets[stop - 1][1]

    def quote(self, start: int, stop: int) -> dict[str, Any]:
        """A span of tokens, as predictions give it."""
        first, end = self.characters(start, stop)
        return {"start": first, "end": end, "text": self.source[first:end]}


class Example(NamedTuple):
    texts: tuple[Text, ...]
    target: Any  # the task's own; None where it isn't known
    where: str
    id: Any = None
    layout: Layout = UNKNOWN_LAYOUT
    cells: Mapping[str, Any] | None = None

    @property
    def n_tokens(self) -> int:
        return sum(len(text.words) for text in self.texts)


class ExampleTokenizer:
    """Tokenises records. `words` makes a token of each character of Chinese, Thai and the like."""

    def __init__(self, tokenizer: str) -> None:
        self._name, self._tokenize = tokenizer, TOKENIZERS[tokenizer]
        self._last: tuple[Content, Text] | None = None  # a premise often comes several times

    def __call__(self, record: Record) -> Example:
        if not self._last or self._last[0] != record.texts[0]:
            self._last = record.texts[0], self._read(record.texts[0])
        texts = self._last[1], *map(self._read, record.texts[1:])
        return Example(texts, *record[1:])

    def _read(self, content: Content) -> Text:
        if not isinstance(content, str):
            return Text(tuple(content), token_offsets(content), " ".join(content), True)
        tokens = self._tokenize(content)
        if self._name == "words" and not content.isascii():
            tokens = [part for token in tokens for part in _split_unspaced(token, content)]
        elif self._name == "whitespace" and is_mostly_unspaced(content):
            fix = argument("tokenizer", "words")
            warn(
                f"Some text has no spaces between its words, so it is read as one token. Use {fix}."
            )
        words, offsets = tuple(token.text for token in tokens), [token[1:] for token in tokens]
        return Text(words, offsets, content, self._name == "whitespace")


def _split_unspaced(token: Token, text: str) -> list[Token]:
    return split_characters(token, text) if _HAS_UNSPACED.search(token.text) else [token]
