"""Dividing a corpus into shards, by a rule that doesn't depend on what will run them."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from polyseme.data.texts.passage import Passage
from polyseme.embedder import ModelSpec

# Sizes are rough counts of tokens. Shards start small, so that a small corpus is shared out too,
# and grow with what has gone before, so that a large one has full batches and fewer files.
_SMALLEST = 4096
_LARGEST = 16_384  # a worker holds a shard's vectors: 200 MB with all of the paper's layers
_LARGEST_POOLED = 65_536
_GROWTH = 16  # a shard is at most 1/16 of those before it, which keeps the last wait short


class InputShard(NamedTuple):
    passages: list[Passage]
    size: int
    digest: str


def input_shards(passages: Iterable[Passage], spec: ModelSpec) -> Iterator[InputShard]:
    per_token = 1 if spec.tokenizer in ("chars", "zh") else 5
    largest = _LARGEST_POOLED if spec.pool else _LARGEST
    held: list[Passage] = []
    size = n_before = 0
    for passage in passages:
        held.append(passage)
        content = passage.content
        size += 1 + len(content) // (per_token if isinstance(content, str) else 1)
        if size >= min(max(n_before // _GROWTH, _SMALLEST), largest):
            yield InputShard(held, size, digest_of(held))
            held, size, n_before = [], 0, n_before + size
    if held:
        yield InputShard(held, size, digest_of(held))


def digest_of(value: object) -> str:
    """Of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
