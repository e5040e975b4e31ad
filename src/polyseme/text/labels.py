"""Labels and categories that are probably one, spelt in two ways."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable

_DECIMAL = re.compile(r"[-+]?[0-9]*\.[0-9]+")


def normalise_label(label: str) -> str:
    """Without the likely typing slips: case, spacing, letter width, a final full stop or `.0`."""
    label = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")
    return label.rstrip("0").rstrip(".") if _DECIMAL.fullmatch(label) else label


def near_duplicates(
    labels: Iterable[str], key: Callable[[str], Hashable] = normalise_label
) -> list[tuple[str, str]]:
    """Each label that has the key of an earlier one, as a pair with the earlier one first."""
    first: dict[Hashable, str] = {}
    pairs = ((first.setdefault(key(label), label), label) for label in dict.fromkeys(labels))
    return [(earlier, label) for earlier, label in pairs if earlier != label]
