"""Plain text, read by lines or by paragraphs."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise

from polyseme.data.options import ReadOptions
from polyseme.data.texts.passage import Passage
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn

_SAMPLE_LINES = 1000
_WRAPPING_WIDTHS = range(40, 121)
_SENTENCE_END = re.compile(r"""[.!?]['"\u2019\u201d)\]_ ]*$""")
_INNER_SENTENCE_END = re.compile(r"""\w{3}[.!?]['"\u2019\u201d)]* +\w""")


def read_plain(
    lines: Iterable[str], options: ReadOptions, *, finds_paragraphs: bool
) -> Iterator[Passage]:
    numbered = (Passage(line.rstrip("\n"), number) for number, line in enumerate(lines, start=1))
    passages: Iterator[Passage] = islice(numbered, options.skip_rows, None)
    by_paragraphs = options.paragraphs
    if by_paragraphs is None and finds_paragraphs:
        sample = list(islice(passages, _SAMPLE_LINES))
        passages = chain(sample, passages)
        if by_paragraphs := _is_wrapped([str(passage.content).rstrip() for passage in sample]):
            warn(
                "The text is wrapped at a fixed width, so it is read by paragraphs. To read it by "
                f"lines, use {argument('paragraphs', False)}."
            )
    return _paragraphs(passages) if by_paragraphs else passages


def _is_wrapped(lines: Sequence[str]) -> bool:
    """Wrapped prose breaks its lines in mid-sentence, where the next word wouldn't have fitted."""
    breaks = [(line, following) for line, following in pairwise(lines) if line and following]
    if not breaks:
        return False
    width = sorted(len(line) for line, _ in breaks)[len(breaks) * 9 // 10]
    n_forced = sum(
        len(line) + 1 + len(following.split()[0]) > 0.85 * width and not _SENTENCE_END.search(line)
        for line, following in breaks
    )
    # Short texts of one length, one on each line, have no full stops in them.
    n_stops = sum(
        bool(_INNER_SENTENCE_END.search(line) or _SENTENCE_END.search(line)) for line in lines
    )
    return width in _WRAPPING_WIDTHS and 2 * n_forced > len(breaks) and 10 * n_stops > len(breaks)


def _paragraphs(lines: Iterable[Passage]) -> Iterator[Passage]:
    """A paragraph ends at a blank line, or before an indented line that follows a full stop."""
    held: list[str] = []
    start = 0
    for content, number, _ in chain(lines, [Passage("", 0)]):
        line = str(content)
        starts_another = line[:1].isspace() and held and not held[-1][0].isspace()
        if held and (not line.strip() or (starts_another and _SENTENCE_END.search(held[-1][-20:]))):
            yield Passage(" ".join(map(str.strip, held)), start)
            held = []
        if line.strip():
            start = start if held else number
            held.append(line)
