"""The Stanford Sentiment Treebank's trees: one on each line, with a label on every node."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from polyseme.errors import DataError
from polyseme.metrics.spans import Span

OPENING = re.compile(r"\s*\([^\s()]+ +(\([^\s()]+ .*\)|[^ ()]+) *\)\s*$")

_PARTS = re.compile(r"[()]|[^ \t\n()]+")  # a no-break space may be part of a word
_PLAIN = {"-LRB-": "(", "-RRB-": ")", "``": '"', "''": '"', "`": "'"}


class Tree(NamedTuple):
    words: list[str]
    nodes: list[Span]  # the root last


def read_trees(lines: Iterable[str], name: str) -> Iterator[tuple[int, Tree]]:
    for number, line in enumerate(lines, start=1):
        if line.strip():
            if (tree := _parse(line)) is None:
                raise DataError(
                    f"{name}:{number}: expected one tree such as (3 (2 It) (4 works)), with its "
                    f"brackets balanced; found {line.strip()[:40]!r}."
                )
            yield number, tree


def _parse(line: str) -> Tree | None:
    tree, unclosed = Tree([], []), list[tuple[int, str]]()
    parts = iter(_PARTS.findall(line))
    for part in parts:
        if not unclosed and (part != "(" or tree.nodes):
            return None
        if part == "(":
            if (label := next(parts, ")")) in "()":
                return None
            unclosed.append((len(tree.words), label))
        elif part == ")":
            start, label = unclosed.pop()
            if start == len(tree.words):
                return None
            tree.nodes.append(Span(start, len(tree.words), label))
        else:
            tree.words.append(_PLAIN.get(part, part).replace("\\/", "/").replace("\\*", "*"))
    return None if unclosed else tree
