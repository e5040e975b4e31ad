"""What the explorer found, as a page and as text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyseme.errors.arguments import argument
from polyseme.report.page import render_page
from polyseme.report.style import PALETTE
from polyseme.wording import counted, printable

_N_TYPICAL = 3
_REACH = 44  # characters on each side of the word, in a terminal


class Use(NamedTuple):
    """A sentence in three parts, as the corpus spelt it."""

    before: str
    word: str
    after: str
    line: int  # from 1
    position: int  # among the tokens of the line or cell, from 0
    file: str = ""  # where the corpus has several

    @property
    def text(self) -> str:
        return self.before + self.word + self.after

    def _location(self) -> str:
        return f"{Path(self.file).name}:{self.line}" if self.file else str(self.line)


class SenseGroup(NamedTuple):
    keywords: list[str]  # words that tell its sentences from the other groups'
    uses: list[Use]  # the most typical first

    def _typical(self) -> list[Use]:
        """The shortest few of the most typical, with no sentence twice."""
        firsts = {use.text: use for use in reversed(self.uses)}
        best = [use for use in self.uses if firsts[use.text] is use]
        best = best[: min(max(len(best) // 4, _N_TYPICAL), 3 * _N_TYPICAL)]
        return sorted(best, key=lambda use: len(use.text))[:_N_TYPICAL]


class Neighbours(NamedTuple):
    query: Use
    uses: list[Use]  # the nearest first
    cosines: list[float]


@dataclass(frozen=True, kw_only=True)
class ExplorationResults:
    word: str
    corpus: str  # its file's name, if it has one
    n_uses: int  # in the whole corpus
    uses: list[Use]  # all of them or a sample, in the corpus's order
    groups: list[SenseGroup]  # the largest first
    nearest: list[Neighbours]
    layer: int  # which decided the groups
    _seems_one_sense: bool

    def _notes(self) -> str:
        sample = f"This is a random sample of {len(self.uses):,} of the {self.n_uses:,} uses."
        flag = argument("n_groups", 3, flag="--groups")
        whole = f"No senses stand apart. To divide the uses anyway, give {flag}."
        return " ".join([sample] * (len(self.uses) < self.n_uses) + [whole] * self._seems_one_sense)


def as_page(found: ExplorationResults, maps: Sequence[NDArray[np.float64]]) -> str:
    facts = {"Uses": f"{found.n_uses:,}"}
    facts |= {"Sampled": f"{len(found.uses):,}"} if len(found.uses) < found.n_uses else {}
    facts |= (
        {"Groups": f"{len(found.groups)}", "Grouped by": f"layer {found.layer}"} if maps else {}
    )
    return render_page(
        title=f"“{found.word}”" + (f" in {found.corpus}" if found.corpus else ""),
        facts=facts,
        template="explorer.html",
        found=found,
        notes=found._notes(),
        numbers={use: number for number, use in enumerate(found.uses)},
        colours=PALETTE,
        maps=[points.round(3).tolist() for points in maps],
        radius=float(np.clip(0.3 / np.sqrt(len(found.uses)), 0.009, 0.028)),
    )


def as_text(found: ExplorationResults) -> str:
    where = f" in {found.corpus}" if found.corpus else ""
    width = max(8, *(len(use._location()) + 1 for use in found.uses))
    shown = partial(_concordance_line, width=width)
    lines = [f"{counted(found.n_uses, 'use')} of “{found.word}”{where}. {found._notes()}"]
    for number, group in enumerate(found.groups, start=1):
        if len(group.uses) == len(found.uses) <= 2 * _N_TYPICAL:
            lines += ["", *map(shown, found.uses)]
        else:
            about = f"{counted(len(group.uses), 'use')}: {', '.join(group.keywords)}".rstrip(": ")
            lines += ["", f"Group {number}, {about}", *map(shown, group._typical())]
    for query, uses, cosines in found.nearest:
        lines += ["", f"Nearest to: {query.before}[{query.word}]{query.after}"]
        lines += [f"{cosine:6.2f}{shown(use)}" for use, cosine in zip(uses, cosines, strict=True)]
    return "\n".join(printable(line).rstrip() for line in lines)


def _concordance_line(use: Use, width: int) -> str:
    """With the word in the same column as in the lines around it."""
    before, after = (re.sub(r"\s+", " ", part) for part in (use.before, use.after))
    before = f"…{before[1 - _REACH :]}" if len(before) > _REACH else before
    after = f"{after[: _REACH - 1]}…" if len(after) > _REACH else after
    return f"{use._location():>{width}}  {before:>{_REACH}}[{use.word}]{after}"
