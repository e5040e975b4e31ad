"""Embedding a corpus in shards, which workers can share out and a later run can go on from.

The input is read twice. The first pass finds its mistakes and its hash before any work is done,
and the second hands out the shards that aren't there yet.
"""

import socket
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, tee
from pathlib import Path
from typing import NamedTuple

from polyseme.cluster import Executor as Team
from polyseme.cluster import Sharding, SharedBilm, check_unchanged, settings_of
from polyseme.data.outputs import Embedded, Writer
from polyseme.data.outputs.folder import ShardFolder, appears, shard_name
from polyseme.data.outputs.manifest import Header, read_header, write_manifest
from polyseme.data.outputs.shard import Shard, find_shard, read_shard, write_shard
from polyseme.data.passage import Passage
from polyseme.data.source import ReadOptions, Source
from polyseme.embedder.passages import spec_for
from polyseme.errors import ClusterError, DataError
from polyseme.errors.warnings import without_warnings
from polyseme.files import StrPath
from polyseme.files.pipes import rereadable
from polyseme.pipelines.cutting import Cut, cut, digest_of
from polyseme.pipelines.embed import Request, Written, divide
from polyseme.progress import OnProgress, Progress, estimated_total


@dataclass(frozen=True, kw_only=True)
class _Recipe:
    """All that a worker needs besides a shard's texts."""

    bilm: SharedBilm
    split_language: str | None
    is_protein: bool

    def make(self, passages: list[Passage], name: str, lease: Path) -> None:
        _check_lease(lease)
        elmo, record = self.bilm.load(), self.bilm.record
        sentences, ahead = tee(
            sentence
            for passage in passages
            for sentence in divide(passage, elmo, self.split_language, self.is_protein)
        )
        words = (sentence.tokens for sentence in ahead)
        vectors = elmo.stream(words, layers=record.layers, pool=record.pool)
        embedded = list(map(Embedded, sentences, vectors))
        _check_lease(lease)
        write_shard(lease.with_name(name), embedded)


class _Survey(NamedTuple):
    recipe: _Recipe
    header: Header
    size: int  # of all the shards


def embed_in_shards(
    request: Request,
    output: Path,
    write: Writer | None,
    sharding: Sharding,
    progress: OnProgress,
    tell: Callable[[str], None],
) -> Written:
    """With `write`, the shards are joined into one file and then removed. Otherwise they stay."""
    folder = ShardFolder(Path(f"{output}.partial") if write else output, is_output=not write)
    receipt = output.parent / f".{output.name}.manifest"
    earlier = folder.earlier()
    if write and earlier is None and sharding.resume:
        earlier = _read_receipt(receipt, output)
    with sharding.team() as team, rereadable(request.path) as path:
        found = _survey(path, request, team, progress)
        header = found.header
        if sharding.resume and earlier:
            check_unchanged(output, earlier.settings, header.settings)
            name = "the input, or how it is read,"
            check_unchanged(output, {name: earlier.input_hash}, {name: header.input_hash})
            if earlier.joined:
                counts = earlier.joined["n_sentences"], earlier.joined["n_tokens"]
                return Written(*counts, n_tokens_kept=counts[1], seconds=0.0)
        elif sharding.resume:
            tell(f"No earlier run has kept shards for {output}, so this starts at the beginning.")
        elif earlier and not earlier.complete:
            tell(f"Starting again. With --resume, this would go on from what is in {folder.path}.")

        with folder.running(header) as lease:
            run = _Run(found, lease, reuses=sharding.resume)
            shards = run.shards(
                without_warnings(_cut_again(path, request.reading, found)), team, progress
            )
            try:
                if write is None:
                    folder.commit(header, shards)
                    return run.written()
                write(output, (row for one in shards for row in read_shard(folder.path / one.name)))
            except BaseException:
                if folder.has_shards():
                    tell(f"The finished shards are in {folder.path}. --resume goes on from them.")
                raise
            written = run.written()
            joined = dict(
                _stamp(output), n_sentences=written.n_sentences, n_tokens=written.n_tokens
            )
            write_manifest(receipt, replace(header, complete=True, joined=joined))
            folder.clear()
            return written


class _Run:
    def __init__(self, found: _Survey, lease: Path, *, reuses: bool) -> None:
        self._found, self._lease, self._reuses = found, lease, reuses
        self._started = time.perf_counter()
        self._n_sentences = self._n_tokens = self._n_tokens_kept = 0

    def shards(self, cuts: Iterator[Cut], team: Team, progress: OnProgress) -> Iterator[Shard]:
        """In order, each as soon as it is whole."""
        size_done, n_shards = 0, self._found.header.n_shards
        progress(Progress("Embedding", 0, self._found.size, "tokens"))
        for number, ((path, size, kept), _) in enumerate(team.run(self._tasks(cuts)), start=1):
            if (shard := kept or (find_shard(path) if appears(path) else None)) is None:
                raise ClusterError(
                    f"A worker wrote {path}, but it isn't there, or isn't whole. The workers and "
                    "this machine must share that folder's storage."
                )
            self._n_sentences += shard.n_sentences
            self._n_tokens += shard.n_tokens
            self._n_tokens_kept += shard.n_tokens if kept else 0
            size_done += size
            total = round(self._n_tokens * self._found.size / size_done)
            note = f"shard {number:,} of {n_shards:,}"
            progress(Progress("Embedding", self._n_tokens, total, "tokens", note))
            yield shard

    def written(self) -> Written:
        seconds = time.perf_counter() - self._started
        return Written(self._n_sentences, self._n_tokens, self._n_tokens_kept, seconds)

    def _tasks(
        self, cuts: Iterator[Cut]
    ) -> Iterator[tuple[tuple[Path, int, Shard | None], Callable[[], None] | None]]:
        recipe, header, _ = self._found
        for number, (passages, size, digest) in enumerate(cuts):
            path = self._lease.with_name(shard_name(number, digest_of([header.settings, digest])))
            kept = find_shard(path) if self._reuses else None
            task = None if kept else partial(recipe.make, passages, path.name, self._lease)
            yield (path, size, kept), task


def _survey(path: StrPath, request: Request, team: Team, progress: OnProgress) -> _Survey:
    settings = request.settings
    with closing(Source(path, request.reading)) as source:
        record = settings.record(layers=request.layers, pool=request.pool)
        bilm = team.share(
            spec_for(source, record, settings.running(progress)), settings.running(progress)
        )
        is_protein = source.format == "fasta"
        input_hash, size, n_shards, n_rows = digest_of([]), 0, 0, 0
        for shard in cut(source, bilm.record):
            input_hash = digest_of([input_hash, shard.digest])
            size, n_shards, n_rows = size + shard.size, n_shards + 1, n_rows + len(shard.passages)
            fraction = source.fraction_read()
            total = estimated_total(n_rows, fraction)
            progress(Progress("Reading", n_rows, total, "rows"))
    chosen = {"--split-sentences": request.split_language, "FASTA input": is_protein}
    header = Header(n_shards=n_shards, input_hash=input_hash, settings=settings_of(bilm) | chosen)
    recipe = _Recipe(bilm=bilm, split_language=request.split_language, is_protein=is_protein)
    return _Survey(recipe, header, size)


def _cut_again(path: StrPath, reading: ReadOptions, found: _Survey) -> Iterator[Cut]:
    input_hash = digest_of([])
    with closing(Source(path, reading)) as source:
        for shard in islice(cut(source, found.recipe.bilm.record), found.header.n_shards + 1):
            input_hash = digest_of([input_hash, shard.digest])
            yield shard
    if input_hash != found.header.input_hash:
        raise DataError(f"{path} changed while it was being embedded. Embed a copy of it.")


def _check_lease(lease: Path) -> None:
    if not appears(lease):
        raise ClusterError(
            f"The worker at {socket.gethostname()} can't see this run's files in {lease.parent}. "
            "Write to storage that every worker has at that same path."
        )


def _stamp(output: Path) -> dict[str, int]:
    status = output.stat()
    return {"n_bytes": status.st_size, "modified_ns": status.st_mtime_ns}


def _read_receipt(receipt: Path, output: Path) -> Header | None:
    """The header of the run that wrote the file, if that has not been touched since."""
    with suppress(OSError, DataError):
        header = read_header(receipt)
        if header.joined and _stamp(output).items() <= header.joined.items():
            return header
    return None
