"""Cutting a corpus into shards, by a rule that doesn't depend on what will run them."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from polyseme.data.passage import Passage
from polyseme.embedder.record import BilmRecord

# Sizes are rough counts of tokens. Shards start small, so that a small corpus is shared out too,
# and grow with what has gone before, so that a large one has full batches and fewer files.
_SMALLEST = 4096
_LARGEST = 16_384  # a worker holds a shard's vectors: 200 MB with all of the paper's layers
_LARGEST_POOLED = 65_536
_SHARE = 16  # a shard is at most this fraction of those before it, which keeps the last wait short


class Cut(NamedTuple):
    passages: list[Passage]
    size: int
    digest: str


def cut(passages: Iterable[Passage], record: BilmRecord) -> Iterator[Cut]:
    per_token = 1 if record.tokenizer in ("chars", "zh") else 5
    largest = _LARGEST_POOLED if record.pool else _LARGEST
    held: list[Passage] = []
    size = n_before = 0
    for passage in passages:
        held.append(passage)
        content = passage.content
        size += 1 + len(content) // (per_token if isinstance(content, str) else 1)
        if size >= min(max(n_before // _SHARE, _SMALLEST), largest):
            yield Cut(held, size, digest_of(held))
            held, size, n_before = [], 0, n_before + size
    if held:
        yield Cut(held, size, digest_of(held))


def digest_of(value: object) -> str:
    """Of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
