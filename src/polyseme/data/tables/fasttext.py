"""fastText's training files: a text on each line, with labels that start with `__label__`."""

import re
from collections.abc import Iterable, Iterator

from polyseme.data.tables.table import Row
from polyseme.errors.warnings import warn

_LABEL = re.compile(r"(?<!\S)__label__(\S+)")


def read_fasttext(lines: Iterable[str], name: str) -> Iterator[Row]:
    """Each line's label and text."""
    has_warned = False
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        label = " ".join(sorted(set(_LABEL.findall(line))))
        if " " in label and not has_warned:
            has_warned = True
            warn(
                f"{name}:{number}: this line has several labels. A text has one class here, so "
                f"each combination, such as {label!r}, counts as a class."
            )
        yield Row(number, [label, _LABEL.sub("", line).strip()])
