"""A sharded output's manifest: JSON Lines with a header, and then a line for each shard in order.

It is read and written a line at a time, so its length costs no memory.
"""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from polyseme.data.outputs.embedded import SentenceVectors, as_row
from polyseme.data.outputs.record import VectorRecord, parse_record
from polyseme.data.outputs.shard import Shard, read_shard
from polyseme.errors import DataError
from polyseme.errors.arguments import argument
from polyseme.files import TextFile, atomic_output
from polyseme.files.limits import load_json
from polyseme.files.stored import check_version

FORMAT_VERSION = 2  # version 2 added the record
MANIFEST = "manifest.jsonl"

_KIND = "sharded vectors"


@dataclass(frozen=True, kw_only=True)
class Header:
    complete: bool = False  # no shard is listed until it is
    n_shards: int
    input_hash: str  # of the texts, ids and line numbers, however the file was encoded
    settings: dict[str, Any]  # all else that decides the vectors, by flag
    record: str | None = None  # a `VectorRecord`, as JSON
    joined: dict[str, int] | None = None  # about the one file that has taken the shards' place


def write_manifest(path: Path, header: Header, shards: Iterable[Shard] = ()) -> None:
    with atomic_output(path) as draft, draft.open("w", encoding="utf-8") as file:
        first = {"kind": _KIND, "format_version": FORMAT_VERSION, **asdict(header)}
        print(json.dumps(first), file=file)
        for shard in shards:
            print(json.dumps(shard._asdict()), file=file)


def read_header(path: Path) -> Header:
    with _opened(path) as values:
        fields: dict[str, Any] = next(values, {})
        if fields.pop("kind") != _KIND:
            raise ValueError("another kind of file")
        check_version(path, fields.pop("format_version"), FORMAT_VERSION, DataError)
        header = Header(**fields)
        found = header.complete, header.n_shards, header.settings, header.joined or {}
        if list(map(type, found)) != [bool, int, dict, dict]:
            raise TypeError("a field of the wrong type")
        return header


def listed_shards(path: Path) -> Iterator[Shard]:
    with _opened(path) as values:
        for number, fields in enumerate(islice(values, 1, None)):
            shard = Shard(**fields)
            if Path(shard.name).name != shard.name or int(shard.name.partition("-")[0]) != number:
                raise ValueError("a shard outside the folder, or out of order")
            yield shard


def read_record(folder: Path) -> VectorRecord | None:
    return parse_record(read_header(folder / MANIFEST).record, folder)


def read(folder: Path) -> Iterator[SentenceVectors]:
    """An output that isn't whole is refused before its first sentence."""
    if not (path := folder / MANIFEST).is_file():
        raise DataError(f"{folder} has no {MANIFEST}, so `polyseme embed` didn't write it.")
    header = read_header(path)
    fix = f"To finish it, repeat the run with {argument('resume', True)}."
    if not header.complete:
        raise DataError(f"{folder} is unfinished: its run has stopped, or is still going. {fix}")
    n_found = sum(os.path.isfile(folder / shard.name) for shard in listed_shards(path))
    if n_found != header.n_shards:
        raise DataError(f"{folder} has {n_found:,} of its {header.n_shards:,} shards. {fix}")
    rows = (row for shard in listed_shards(path) for row in read_shard(folder / shard.name))
    return (
        as_row(number if sentence.id is None else sentence.id, vectors, sentence._asdict())
        for number, (sentence, vectors) in enumerate(rows)
    )


@contextmanager
def _opened(path: Path) -> Iterator[Iterator[Any]]:
    try:
        with closing(TextFile(path).__iter__()) as lines:
            yield (load_json(line, path) for line in lines if line.strip())
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise DataError(f"{path} is damaged, or is not a manifest that polyseme wrote.") from error
