"""A token and its place."""

from typing import NamedTuple


class Token(NamedTuple):
    """`text` is what the model reads, and `source[start:end]` is what the user wrote.

    The two differ only where a tokeniser normalises, as `words` does with curly quotes.
    """

    text: str
    start: int
    end: int
