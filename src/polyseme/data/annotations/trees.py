"""The Stanford Sentiment Treebank's trees: one on each line, with a label on every node."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from polyseme.errors import DataError
from polyseme.files.limits import DEEPEST_NESTING, too_deep
from polyseme.metrics.spans import Span
from polyseme.text.escapes import unescape

OPENING = re.compile(r"\s*\([^\s()]+ +(\([^\s()]+ .*\)|[^ ()]+) *\)\s*$")

_PARTS = re.compile(r"[()]|[^ \t\n()]+")  # a no-break space may be part of a word


class Tree(NamedTuple):
    words: list[str]
    nodes: list[Span]  # the root last


def read_trees(lines: Iterable[str], name: str) -> Iterator[tuple[int, Tree]]:
    for number, line in enumerate(lines, start=1):
        if line.strip():
            if (tree := _parse(line, f"{name}:{number}")) is None:
                raise DataError(
                    f"{name}:{number}: expected one tree such as (3 (2 It) (4 works)), with its "
                    f"brackets balanced; found {line.strip()[:40]!r}."
                )
            yield number, tree


def _parse(line: str, where: str) -> Tree | None:
    tree, unclosed = Tree([], []), list[tuple[int, str]]()
    parts = (match[0] for match in _PARTS.finditer(line))
    for part in parts:
        if not unclosed and (part != "(" or tree.nodes):
            return None
        if part == "(":
            if (label := next(parts, ")")) in "()":
                return None
            unclosed.append((len(tree.words), label))
            if len(unclosed) > DEEPEST_NESTING:
                raise too_deep(where)
        elif part == ")":
            start, label = unclosed.pop()
            if start == len(tree.words):
                return None
            tree.nodes.append(Span(start, len(tree.words), label))
        else:
            tree.words.append(unescape(part))
    return None if unclosed else tree
