"""What every input format is read into."""

from typing import NamedTuple


class Passage(NamedTuple):
    content: str | list[str]  # a text, or tokens that are to be taken as they are
    line: int  # where it starts in its file, from 1
    id: str | None = None


# Where no column is named, the first of these that exists holds the text.
TEXT_COLUMNS = ("text", "sentence", "tokens")
ID_COLUMN = "id"
