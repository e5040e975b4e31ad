"""A token and its place."""

from typing import NamedTuple


class Token(NamedTuple):
    """A token, and its place in the text that it came from.

    Args:
        text: what the model reads. A tokeniser may have normalised it, as `words` does quotes.
        start: where it starts in the untouched text, in code points.
        end: where it ends, so that `source[start:end]` is what the user wrote.
    """

    text: str
    start: int
    end: int
