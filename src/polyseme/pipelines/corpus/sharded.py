"""Embedding a corpus in shards, which workers can share out and a later run can go on from.

The input is read twice. The first pass finds its mistakes and its hash before any work is done,
and the second hands out the shards that aren't there yet.
"""

import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from polyseme.cluster import Executor, Sharding, check_unchanged
from polyseme.data.outputs import EmbeddedSentence, Writer, ids_file
from polyseme.data.outputs.folder import ShardFolder, shard_name, wait_for_file
from polyseme.data.outputs.manifest import Header, read_header, write_manifest
from polyseme.data.outputs.record import VectorRecord
from polyseme.data.outputs.shard import Shard, find_shard, read_shard, write_shard
from polyseme.data.texts.passage import Passage
from polyseme.data.texts.source import Source
from polyseme.embedder import ModelSpec, RuntimeOptions, load_cached
from polyseme.embedder.passages import spec_for
from polyseme.errors import ClusterError, DataError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import without_warnings
from polyseme.files.page_cache import release_cached_pages
from polyseme.files.pipes import rereadable
from polyseme.pipelines.corpus.input_shards import InputShard, digest_of, input_shards
from polyseme.pipelines.corpus.job import EmbedJob, EmbedSummary, RecordBuilder, embed_passages
from polyseme.progress import Progress, estimated_total

_Write = Callable[[], None]
_Key = tuple[Path, int, Shard | None]  # a shard's file, its size, and what an earlier run left


@dataclass(frozen=True)
class _ShardTask:
    """All that a worker needs besides a shard's texts."""

    spec: ModelSpec
    runtime: RuntimeOptions
    split_language: str | None
    is_protein: bool
    is_local: bool
    is_output: bool  # the shards stay, and aren't read again to be joined

    def run(self, passages: list[Passage], name: str, lease: Path) -> _Write | None:
        """A worker writes the shard. In the job's own process, that is left to the caller."""
        _check_lease(lease)
        elmo = load_cached(self.spec, self.runtime)
        embedded = list(embed_passages(passages, elmo, self.split_language, self.is_protein))
        _check_lease(lease)
        write = partial(self._write, lease.with_name(name), embedded)
        return write if self.is_local else write()

    def _write(self, path: Path, embedded: list[EmbeddedSentence]) -> None:
        write_shard(path, embedded)
        if self.is_output:
            release_cached_pages(path)


class _FirstPass(NamedTuple):
    task: _ShardTask
    header: Header
    record: VectorRecord
    size: int  # of all the shards


def embed_in_shards(
    job: EmbedJob,
    output: Path,
    write: Writer | None,
    sharding: Sharding,
    tell: Callable[[str], None],
) -> EmbedSummary:
    """With `write`, the shards are joined into one file and then removed. Otherwise they stay."""
    folder = ShardFolder(Path(f"{output}.partial") if write else output, is_output=not write)
    finished = output.parent / f".{output.name}.manifest"  # tells of a file that was joined
    earlier, resume = folder.check(), argument("resume", True)
    if write and earlier is None and sharding.resume:
        earlier = _read_finished(finished, output)
    with sharding.executor() as executor, rereadable(job.path) as path:
        job = replace(job, path=path)
        found = _first_pass(job, executor, is_output=folder.is_output)
        header = found.header
        if sharding.resume and earlier:
            check_unchanged(output, earlier.settings, header.settings)
            name = "the input, or how it is read,"
            check_unchanged(output, {name: earlier.input_hash}, {name: header.input_hash})
            if earlier.joined:
                counts = earlier.joined["n_sentences"], earlier.joined["n_tokens"]
                return EmbedSummary(*counts, n_tokens_kept=counts[1], seconds=0.0)
        elif sharding.resume:
            tell(f"No earlier run has kept shards for {output}, so this starts at the beginning.")
        elif earlier and not earlier.complete:
            tell(f"Starting again. With {resume}, this would go on from what is in {folder.path}.")

        with folder.running(header) as lease:
            run = _SecondPass(job, found, lease, reuses=sharding.resume)
            shards = run.shards(executor)
            try:
                if write is None:
                    folder.commit(header, shards)
                    return run.summary()
                rows = (row for shard in shards for row in read_shard(folder.path / shard.name))
                write(output, rows, lambda: found.record)
            except BaseException:
                if folder.has_shards():
                    tell(f"The finished shards are in {folder.path}. {resume} goes on from them.")
                raise
            summary = run.summary()
            counts_made = {"n_sentences": summary.n_sentences, "n_tokens": summary.n_tokens}
            joined = _file_status(output) | counts_made
            write_manifest(finished, replace(header, complete=True, joined=joined))
            folder.clear()
            return summary


def _first_pass(job: EmbedJob, executor: Executor, *, is_output: bool) -> _FirstPass:
    with closing(Source(job.path, job.reading)) as source:
        spec, runtime = executor.prepare(spec_for(source, job.spec, job.runtime), job.runtime)
        is_protein = source.format == "fasta"
        task = _ShardTask(
            spec, runtime, job.split_language, is_protein, executor.is_local, is_output
        )
        passages = RecordBuilder(source, job.reading)
        input_hash, size, n_shards, n_rows = digest_of([]), 0, 0, 0
        for shard in input_shards(passages, spec):
            input_hash = digest_of([input_hash, shard.digest])
            size, n_shards, n_rows = size + shard.size, n_shards + 1, n_rows + len(shard.passages)
            total = estimated_total(n_rows, source.fraction_read())
            job.runtime.progress(Progress("Reading", n_rows, total, "rows"))
    settings = spec.settings() | {
        "--precision": runtime.precision,
        "--split-sentences": task.split_language,
        "FASTA input": task.is_protein,
    }
    record = passages.record(spec)
    header = Header(
        n_shards=n_shards, input_hash=input_hash, settings=settings, record=record.to_json()
    )
    return _FirstPass(task, header, record, size)


class _SecondPass:
    def __init__(self, job: EmbedJob, found: _FirstPass, lease: Path, *, reuses: bool) -> None:
        self._job, self._found, self._lease, self._reuses = job, found, lease, reuses
        self._started = time.perf_counter()
        self._n_sentences = self._n_tokens = self._n_tokens_kept = 0

    def shards(self, executor: Executor) -> Iterator[Shard]:
        """The output's shards in order, each once it is whole."""
        size_done, n_shards, progress = 0, self._found.header.n_shards, self._job.runtime.progress
        progress(Progress("Embedding", 0, self._found.size, "tokens"))
        results = executor.run(self._tasks())
        written = _write_shards(results) if executor.is_local else (key for key, _ in results)
        for number, (path, size, kept) in enumerate(written, start=1):
            if (shard := kept or (find_shard(path) if wait_for_file(path) else None)) is None:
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

    def summary(self) -> EmbedSummary:
        seconds = time.perf_counter() - self._started
        return EmbedSummary(self._n_sentences, self._n_tokens, self._n_tokens_kept, seconds)

    def _tasks(self) -> Iterator[tuple[_Key, Callable[[], _Write | None] | None]]:
        settings, run = self._found.header.settings, self._found.task.run
        for number, (passages, size, digest) in enumerate(without_warnings(self._read_again())):
            path = self._lease.with_name(shard_name(number, digest_of([settings, digest])))
            kept = find_shard(path) if self._reuses else None
            yield (
                (path, size, kept),
                None if kept else partial(run, passages, path.name, self._lease),
            )

    def _read_again(self) -> Iterator[InputShard]:
        job, header, input_hash = self._job, self._found.header, digest_of([])
        with closing(Source(job.path, job.reading)) as source:
            for shard in islice(input_shards(source, self._found.task.spec), header.n_shards + 1):
                input_hash = digest_of([input_hash, shard.digest])
                yield shard
        if input_hash != header.input_hash:
            raise DataError(f"{job.path} changed while it was being embedded. Embed a copy of it.")


def _write_shards(results: Iterator[tuple[_Key, _Write | None]]) -> Iterator[_Key]:
    """Each key once its shard is written, which happens while the next one is embedded."""
    with ThreadPoolExecutor(1) as thread:
        following = next(results, None)
        while following:
            key, write = following
            writing = thread.submit(write or (lambda: None))
            del write, following  # so that its vectors are freed as soon as they are written
            following = next(results, None)
            writing.result()
            yield key


def _check_lease(lease: Path) -> None:
    if not wait_for_file(lease):
        raise ClusterError(
            f"The worker at {socket.gethostname()} can't see this run's files in {lease.parent}. "
            "Write to storage that every worker has at that same path."
        )


def _file_status(output: Path) -> dict[str, int]:
    """What changes if the output is touched. Raises OSError if a file of it is missing."""
    status, ids = output.stat(), ids_file(output)
    sizes = {"n_bytes": status.st_size, "modified_ns": status.st_mtime_ns}
    return sizes | ({"n_id_bytes": ids.stat().st_size} if ids else {})


def _read_finished(path: Path, output: Path) -> Header | None:
    """The header of the run that wrote the output, if that hasn't been touched since."""
    with suppress(OSError, DataError):
        header, status = read_header(path), _file_status(output)
        # Release 0.1 didn't note the size of the ids' file.
        if header.joined and all(header.joined.get(key, now) == now for key, now in status.items()):
            return header
    return None
