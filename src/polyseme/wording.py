"""Numbers and users' values, as messages and tables show them."""

from collections.abc import Sequence

# Part of ordinary text: spaces of other widths, and the joiners of Persian, Hindi and emoji.
_UNSEEN = frozenset(map(chr, (0xA0, *range(0x2000, 0x200E), 0x202F, 0x205F, 0x3000)))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}"


def printable(text: str) -> str:
    """Users' text, with nothing in it that would steer a terminal."""
    return "".join(letter if letter.isprintable() or letter in _UNSEEN else "?" for letter in text)


def shortened(text: str, length: int = 120) -> str:
    """On one line, and cut at this length."""
    text = " ".join(text.split())
    return text if len(text) <= length else f"{text[: length - 1]}…"


def first_few(values: Sequence[object], most: int) -> str:
    """The first few, quoted, for a message."""
    return ", ".join(map(repr, values[:most])) + (", ..." if len(values) > most else "")
