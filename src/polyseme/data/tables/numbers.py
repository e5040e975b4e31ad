"""Numbers as people write them, with either decimal mark."""

import math
import re
from collections.abc import Collection, Sequence
from itertools import islice
from statistics import multimode

NUMBER = re.compile(r"\s*[-+]?[.,]?[0-9][0-9.,eE+-]*\s*")  # roughly, and dates too

_UNIT = r"[$€£¥₹]?\s*+"
_DIGITS = r"[0-9.,][-+0-9.,eE'\u2019\s]*?(?<!\s)"
_FORMATTED = re.compile(rf"([-+\u2212]?){_UNIT}([-+\u2212]?)({_DIGITS})\s*+(%?){_UNIT}")
_PADDED = re.compile(r"\D*+[1-9][0-9]{0,2}\.[0-9]{2}0\D*+")
_WHOLE = re.compile(r"[^\w.,]*+[1-9][0-9]*+[^\w.,]*+")
_MOST_VOTES = 200
_FROM_FULL_WIDTH = {code + 0xFEE0: code for code in map(ord, "0123456789.,+-%")}


def _form(mark: str, separators: str) -> re.Pattern[str]:
    whole = rf"[0-9]*|[1-9][0-9]{{0,2}}(?:[{separators}'\u2019\s][0-9]{{3}})+"
    whole += r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" * (mark == ".")  # as in India
    return re.compile(rf"(?=[{mark}]?[0-9])({whole})(?:[{mark}]([0-9]*))?([eE][-+]?[0-9]+)?")


_FORMS = {".": _form(".", ","), ",": _form(",", ".")}


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that makes a number of it: two, for `1,234`."""
    parts = _FORMATTED.fullmatch(cell.strip().translate(_FROM_FULL_WIDTH))
    if not parts or (parts[1] and parts[2]):
        return {}
    sign = "-" if (parts[1] or parts[2]) in ("-", "\u2212") else ""
    found = {}
    for mark, form in _FORMS.items():
        if match := form.fullmatch(parts[3]):
            value = float(
                f"{sign}0{re.sub('[^0-9]', '', match[1])}.{match[2] or 0}{match[3] or ''}"
            )
            if math.isfinite(value):
                found[mark] = value / 100 if parts[4] else value
    return found


def guess_marks(
    columns: Sequence[Collection[str]], default: str | None, had_commas: Collection[int] = ()
) -> list[str | None]:
    """Each column's decimal mark: by its own cells, the format's default, or the other columns.

    `had_commas` are columns that had decimal commas in an earlier table. They are taken to have
    them again, unless they have no comma and something else shows the mark.
    """
    own = [_evident_mark(cells) for cells in columns]
    shown = set(filter(None, own))
    usual = default or (next(iter(shown)) if len(shown) == 1 else None)
    marks = []
    for at, (cells, mark) in enumerate(zip(columns, own, strict=True)):
        is_doubtful = not mark and default == "." and _may_group_thousands(cells)
        if mark is None and at in had_commas:
            is_comma = usual is None or is_doubtful or any("," in cell for cell in cells)
            mark = "," if is_comma else None
        marks.append(mark or (None if is_doubtful else usual))
    return marks


def has_mark(cell: str) -> bool:
    return "," in cell or "." in cell


def _evident_mark(cells: Collection[str]) -> str | None:
    if not has_mark(joined := "".join(cells)):
        return None
    marked = islice(filter(has_mark, dict.fromkeys(cells)), _MOST_VOTES)
    votes = (mark for found in map(readings, marked) if len(found) == 1 for mark in found)
    return next(votes, None) if "," not in joined else next(iter(multimode(votes)), None)


def _may_group_thousands(cells: Collection[str]) -> bool:
    """A program that writes 1.2 as `1.200` writes 310 as `310.000`, and not as `310`."""
    has_padded = "." in "".join(cells) and any(map(_PADDED.fullmatch, cells))
    return has_padded and any(map(_WHOLE.fullmatch, cells))
