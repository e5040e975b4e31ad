"""Comparing the output that a page shows with what was printed, and bringing it up to date.

`...` on a line of its own stands for any lines, and within a line for any part of it. Blank lines
and the width of gaps don't count. A decimal may be off by one in its last place, because CPUs
round differently.
"""

import difflib
import re

GAP = "..."
_DECIMAL = re.compile(r"(-?\d+\.\d+)")


def agrees(shown, printed):
    return _lines_agree(_filled(shown), _filled(printed))


def refreshed(shown, printed):
    """What was printed, with `...` in the places where the page has it."""
    if shown.strip() and agrees(shown, printed):
        return shown
    lines = [line.rstrip() for line in printed.strip("\n").splitlines()]
    parts = [part.splitlines() for part in re.split(r"(?m)^\.\.\.\n", shown)]
    if len(parts) > 1:
        lines = _excerpts(parts, lines)
    shortened = [line for line in shown.splitlines() if GAP in line and line != GAP]
    return "".join(f"{_shorten(line, shortened)}\n" for line in lines)


def _filled(text):
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def _lines_agree(shown, printed):
    reached = {0}  # how many printed lines the shown ones so far can stand for
    for line in shown:
        if line == GAP:
            reached = set(range(min(reached), len(printed) + 1))
        else:
            reached = {
                at + 1 for at in reached if at < len(printed) and _line_agrees(line, printed[at])
            }
        if not reached:
            return False
    return len(printed) in reached


def _line_agrees(shown, printed):
    pieces = _DECIMAL.split(shown)
    texts = [".*?".join(map(re.escape, piece.split(GAP))) for piece in pieces[::2]]
    found = re.fullmatch(_DECIMAL.pattern.join(texts), printed)
    return bool(found) and all(
        abs(float(ours) - float(theirs)) < 1.5 * 10 ** -len(ours.partition(".")[2])
        for ours, theirs in zip(pieces[1::2], found.groups(), strict=True)
    )


def _excerpts(parts, lines):
    """As many lines as each part has: from the top, from wherever is most alike, from the end."""
    first, *middle, last = parts
    kept, start = lines[: len(first)], len(first)
    end = max(start, len(lines) - len(last))
    for part in middle:
        start = max(
            range(start, max(start, end - len(part)) + 1),
            key=lambda at: _likeness(part, lines[at : at + len(part)]),
        )
        kept += [GAP, *lines[start : min(start + len(part), end)]]
        start = min(start + len(part), end)
    return [*kept, GAP, *lines[end:]]


def _likeness(ours, theirs):
    return difflib.SequenceMatcher(None, "\n".join(ours), "\n".join(theirs), False).ratio()


def _shorten(line, examples):
    """Leave out what an example leaves out, if one reads as this line does but for its numbers."""
    for example in examples:
        pieces = [map(re.escape, re.split(r"-?\d[\d,.]*", one)) for one in example.split(GAP)]
        pattern = ".*?".join("(" + r"-?\d[\d,.]*".join(piece) + ")" for piece in pieces)
        if found := re.fullmatch(re.sub(r"(\\ )+", " +", pattern), line):
            return GAP.join(found.groups())
    return line
