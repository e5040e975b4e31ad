"""A corpus, tokenised once into a file of blocks that can be read in any order."""

import hashlib
import json
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from polyseme.errors import DataError
from polyseme.files import atomic_output
from polyseme.text.privacy import is_private

Words = list[str]

HELDOUT_TOKENS = 20_000
_HELDOUT_EVERY = 50  # sentences
_BLOCK_TOKENS = 16_384
_LONGEST_SENTENCE = 100_000  # a longer one is cut, so that blocks stay small
_PASSAGE_TOKENS = 1000  # a longer passage counts as several, or a book would have no common word
_MOST_COUNTS = 4_000_000  # past this many distinct words, the rarer half is forgotten
_INDEX = "index.2"


class Corpus:
    """The file's index is in memory, and its blocks are not.

    Attributes:
        origin: what the blocks were made from, so that they can be used again.
        digest: a hash of the tokens, wherever they came from.
        counts: how often each word occurs.
        common_words: those that a model may list, commonest first. A model is sent to others, so
            it lists no address, long number or word of only one passage.
        block_sizes: each block's tokens and sentences.
        heldout: sentences that were kept out of the blocks.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        (index,) = self._read([_INDEX])
        self.origin: Any = index["origin"]
        self.digest: str = index["digest"]
        self.counts: dict[str, int] = index["counts"]
        self.common_words: list[str] = index["common_words"]
        self.block_sizes: list[list[int]] = index["block_sizes"]
        self.heldout: list[Words] = index["heldout"]
        self.n_tokens = sum(n_tokens for n_tokens, _ in self.block_sizes)
        self.n_sentences = sum(n_sentences for _, n_sentences in self.block_sizes)

    def blocks(self, indices: Iterable[int]) -> Iterator[list[Words]]:
        return self._read(map(str, indices))

    def _read(self, names: Iterable[str]) -> Iterator[Any]:
        try:
            with zipfile.ZipFile(self._path) as archive:
                for name in names:
                    yield json.loads(archive.read(name))
        except (OSError, KeyError, zipfile.BadZipFile, zlib.error) as error:
            raise DataError(
                f"{self._path} is missing or damaged ({error}). Delete it, and resume the run."
            ) from error


def write_corpus(
    path: Path, passages: Iterable[list[Words]], *, origin: Any, holds_out: bool
) -> None:
    counts: Counter[str] = Counter()
    repeated: set[str] = set()
    digest = hashlib.sha256()
    block_sizes: list[tuple[int, int]] = []
    heldout: list[Words] = []
    sentences = (
        words[start : start + _LONGEST_SENTENCE]
        for words in _noting_repeats(passages, repeated)
        for start in range(0, len(words), _LONGEST_SENTENCE)
    )
    with (
        atomic_output(path) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for block in _in_blocks(_hold_out(sentences, heldout) if holds_out else sentences):
            text = json.dumps(block, separators=(",", ":")).encode()
            archive.writestr(str(len(block_sizes)), text)
            digest.update(text)
            block_sizes.append((sum(map(len, block)), len(block)))
            counts.update(chain.from_iterable(block))
            if len(counts) > _MOST_COUNTS:
                counts = Counter(dict(counts.most_common(_MOST_COUNTS // 2)))
        # Equals go by spelling, since the order in which they were met would spell out the text.
        common = sorted(repeated & counts.keys(), key=lambda word: (-counts[word], word))
        index = {
            "origin": origin,
            "digest": digest.hexdigest(),
            "counts": counts,
            "common_words": [word for word in common if not is_private(word)],
            "block_sizes": block_sizes,
            "heldout": heldout,
        }
        archive.writestr(_INDEX, json.dumps(index))


def _noting_repeats(passages: Iterable[list[Words]], repeated: set[str]) -> Iterator[Words]:
    """The passages' sentences. `repeated` gains each word that is in more than one passage."""
    seen: set[str] = set()
    for sentences in passages:
        tokens = list(chain.from_iterable(sentences))
        for start in range(0, len(tokens), _PASSAGE_TOKENS):
            new = set(tokens[start : start + _PASSAGE_TOKENS]) - repeated
            repeated |= new & seen
            seen |= new
        if len(seen) > _MOST_COUNTS:
            seen.clear()
        yield from sentences


def _hold_out(sentences: Iterable[Words], heldout: list[Words]) -> Iterator[Words]:
    room = HELDOUT_TOKENS
    for number, words in enumerate(sentences, start=1):
        if number % _HELDOUT_EVERY == 0 and len(words) <= room:
            heldout.append(words)
            room -= len(words)
        else:
            yield words


def _in_blocks(sentences: Iterable[Words]) -> Iterator[list[Words]]:
    block, n_tokens = [], 0
    for words in sentences:
        block.append(words)
        n_tokens += len(words)
        if n_tokens >= _BLOCK_TOKENS:
            yield block
            block, n_tokens = [], 0
    if block:
        yield block
