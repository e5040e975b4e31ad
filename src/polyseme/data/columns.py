"""The names of columns."""

import re
import unicodedata
from collections.abc import Collection, Iterable

INDEX = re.compile(r"-?[0-9]+")  # a column that is given by its number


def fold(name: str) -> str:
    """A column's name in a form that ignores case, spacing and Unicode normalisation."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def has_name(cells: Iterable[str], names: Collection[str]) -> bool:
    return not set(map(fold, cells)).isdisjoint(map(fold, names))
