"""How long jobs report their progress. The library reports, and the command line draws."""

from collections.abc import Callable
from typing import Literal, NamedTuple


class Progress(NamedTuple):
    task: str
    done: int
    total: int | None  # an estimate, or None where there is none
    unit: Literal["bytes", "tokens", "rows", "probes", "uses", "words"]
    note: str = ""


OnProgress = Callable[[Progress], None]


def estimated_total(done: int, fraction: float | None) -> int | None:
    return round(done / fraction) if fraction else None


def ignore_progress(progress: Progress) -> None:
    """The callback for callers who gave none."""
