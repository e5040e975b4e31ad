"""An embedded sentence, and the name that it gets in a file of many arrays."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyseme.errors.warnings import warn

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_UNFIT_FOR_A_NAME = re.compile(r"[/\\\0\ud800-\udfff]|^\.$")
_LONGEST_NAME = 1000


class Sentence(NamedTuple):
    tokens: list[str]
    offsets: list[tuple[int, int]] | None  # into the line or cell; None for given tokens
    line: int
    id: str | None
    named_by_id: bool = False  # in place of its number


class Embedded(NamedTuple):
    sentence: Sentence
    vectors: NDArray[np.float32]


def storable(text: str) -> str:
    """Without what JSON's escapes can spell but a UTF-8 C string can't hold."""
    return _UNSTORABLE.sub("\ufffd", text)


def storable_tokens(sentence: Sentence) -> list[str]:
    tokens = sentence.tokens
    return list(map(storable, tokens)) if _UNSTORABLE.search("".join(tokens)) else tokens


class Namer:
    """Names arrays by number, or by id where that is the custom, altering an id that won't do."""

    def __init__(self, is_taken: Callable[[str], bool], *, ids_are_in: str) -> None:
        self._is_taken = is_taken
        self._ids_are_in = ids_are_in
        self.has_altered = False

    def __call__(self, sentence: Sentence, number: int) -> str:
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
