"""A list of words or phrases, one on each line."""

from polyseme.errors import DataError
from polyseme.files import StrPath, TextFile


def read_word_list(path: StrPath) -> list[str]:
    """Blank lines are skipped, and so is whatever follows a tab, such as a score."""
    file = TextFile(path)
    words = [" ".join(line.strip().partition("\t")[0].split()) for line in file if line.strip()]
    if not words:
        raise DataError(f"{file.name} has no words. List them, one on each line.")
    return words
