"""An embedded sentence as it is written and read back, and its array's name in a file."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from polyseme.arrays import Floats
from polyseme.data.outputs.record import VectorRecord
from polyseme.data.tables.typed import cell_text
from polyseme.errors.warnings import warn

GetRecord = Callable[[], VectorRecord]  # a writer calls it after the last sentence

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_UNFIT_FOR_A_NAME = re.compile(r"[/\\\0\ud800-\udfff]|^\.$")
_LONGEST_NAME = 1000


class TokenizedSentence(NamedTuple):
    tokens: list[str]
    offsets: list[tuple[int, int]] | None  # into the line or cell; None for given tokens
    line: int
    id: str | None
    named_by_id: bool = False  # in place of its number


class EmbeddedSentence(NamedTuple):
    sentence: TokenizedSentence
    vectors: Floats


@dataclass(frozen=True)
class SentenceVectors:
    """A sentence that has been read back. What its file doesn't keep is None."""

    id: str  # the input's, or else the sentence's number from 0
    vectors: Floats
    tokens: list[str] | None = None
    offsets: list[tuple[int, int]] | None = None
    line: int | None = None


def as_row(name: Any, vectors: Any, details: Any = None) -> SentenceVectors:
    """From whatever types a format's library gives. `details` maps the other fields by name."""
    tokens, offsets, line = map((details or {}).get, ("tokens", "offsets", "line"))
    with np.errstate(over="raise"):  # a number too large for float32 is damage
        values = np.require(vectors, np.float32, ["ENSUREARRAY", "WRITEABLE"])
    return SentenceVectors(
        cell_text(name),
        values,
        None if tokens is None else list(tokens),
        None if offsets is None else [(int(start), int(end)) for start, end in offsets],
        None if line is None else int(line),
    )


def storable(text: str) -> str:
    """Without what JSON's escapes can spell but a UTF-8 C string can't hold."""
    return _UNSTORABLE.sub("\ufffd", text)


def storable_tokens(sentence: TokenizedSentence) -> list[str]:
    tokens = sentence.tokens
    return list(map(storable, tokens)) if _UNSTORABLE.search("".join(tokens)) else tokens


class ArrayNamer:
    """Names arrays by number, or by id where that is the custom, altering an id that won't do."""

    def __init__(self, is_taken: Callable[[str], bool], *, ids_are_in: str) -> None:
        self._is_taken = is_taken
        self._ids_are_in = ids_are_in
        self.has_altered = False

    def __call__(self, sentence: TokenizedSentence, number: int) -> str:
        if not sentence.named_by_id:
            return str(number)
        name = _UNFIT_FOR_A_NAME.sub("_", (sentence.id or str(number))[:_LONGEST_NAME])
        while self._is_taken(name):
            name = f"{name}#{number}"
        if name != sentence.id and not self.has_altered:
            self.has_altered = True
            warn(
                f"The id {sentence.id!r} (line {sentence.line}) repeats or can't be a name, so its "
                f"array is called {name!r}, and others like it are renamed too. "
                f"The ids themselves are in {self._ids_are_in}."
            )
        return name
