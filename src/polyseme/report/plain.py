"""Results as plain text, and as tables for a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape

# Part of ordinary text: spaces of other widths, and the joiners of Persian, Hindi and emoji.
_UNSEEN = frozenset(map(chr, (0xA0, *range(0x2000, 0x200E), 0x202F, 0x205F, 0x3000)))


class Tabular(ABC):
    """A result that shows itself as a line and a table."""

    @abstractmethod
    def _caption(self) -> str: ...

    @abstractmethod
    def _table(self) -> list[list[str]]:
        """The first row is the header."""

    def __repr__(self) -> str:
        return f"{printable(self._caption())}\n\n{aligned(self._table())}"

    def _repr_html_(self) -> str:
        rows = (
            "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
            for at, row in enumerate(self._table())
            for tag in ["td" if at else "th"]
        )
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        return f"<p>{escape(self._caption())}</p><table>{body}</table>"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}"


def printable(text: str) -> str:
    """Users' text, with nothing in it that would steer a terminal."""
    return "".join(letter if letter.isprintable() or letter in _UNSEEN else "?" for letter in text)


def aligned(table: Sequence[Sequence[str]], *, n_left: int = 1) -> str:
    """The first `n_left` columns are set to the left, and the rest to the right."""
    rows = [list(map(printable, row)) for row in table]
    for at, column in enumerate(zip(*rows, strict=True)):
        width, pad = max(map(len, column)), str.ljust if at < n_left else str.rjust
        for row in rows:
            row[at] = pad(row[at], width)
    return "\n".join("  ".join(row).rstrip() for row in rows)
