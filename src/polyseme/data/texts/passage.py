"""What every input format is read into."""

from typing import NamedTuple

from polyseme.text.escapes import unescape

Content = str | list[str]  # a text, or tokens that are to be taken as they are


class Passage(NamedTuple):
    content: Content
    line: int  # where it starts in its file, from 1
    id: str | None = None


# Where no column is named, the first of these that exists holds the text.
TEXT_COLUMNS = ("text", "sentence", "tokens")
ID_COLUMN = "id"


def as_tokens(value: object) -> list[str] | None:
    """A cell's tokens, if it is a list of strings."""
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return list(map(unescape, value))
    return None
