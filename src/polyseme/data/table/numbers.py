"""Numbers as people write them, with either decimal mark."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

_UNIT = r"[$€£¥₹]?\s*+"
_DIGITS = r"[0-9.,][-+0-9.,eE'\s]*?(?<!\s)"
_DRESSED = re.compile(rf"([-+\u2212]?){_UNIT}([-+\u2212]?)({_DIGITS})\s*+(%?){_UNIT}")


def _form(mark: str, separators: str) -> re.Pattern[str]:
    whole = rf"[0-9]*|[1-9][0-9]{{0,2}}(?:[{separators}'\s][0-9]{{3}})+"
    return re.compile(rf"(?=[{mark}]?[0-9])({whole})(?:[{mark}]([0-9]*))?([eE][-+]?[0-9]+)?")


_FORMS = {".": _form(".", ","), ",": _form(",", ".")}


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that makes a number of it: two, for `1,234`."""
    if not (dressed := _DRESSED.fullmatch(cell.strip())) or (dressed[1] and dressed[2]):
        return {}
    sign = "-" if (dressed[1] or dressed[2]) in ("-", "\u2212") else ""
    found = {}
    for mark, form in _FORMS.items():
        if match := form.fullmatch(dressed[3]):
            value = float(
                f"{sign}0{re.sub('[^0-9]', '', match[1])}.{match[2] or 0}{match[3] or ''}"
            )
            if math.isfinite(value):
                found[mark] = value / 100 if dressed[4] else value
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
    usual = default or (shown.pop() if len(shown) == 1 else None)
    for at in had_commas:
        if own[at] is None and (usual is None or any("," in cell for cell in columns[at])):
            own[at] = ","
    return [mark or usual for mark in own]


def _evident_mark(cells: Iterable[str]) -> str | None:
    marked = [cell for cell in dict.fromkeys(cells) if "," in cell or "." in cell][:200]
    votes = Counter(mark for found in map(readings, marked) if len(found) == 1 for mark in found)
    return max(votes, key=votes.__getitem__, default=None)
