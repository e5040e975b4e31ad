"""`polyseme embed`."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from polyseme.cli import groups, model_flags
from polyseme.cli import options as shared
from polyseme.cli.options import argument, input_option, option, output_option
from polyseme.cli.terminal import progress_bars, say
from polyseme.errors import UsageError
from polyseme.wording import counted, printable

if TYPE_CHECKING:
    from polyseme.cluster import Sharding
    from polyseme.pipelines.corpus.job import EmbedJob, EmbedSummary

_PREVIEW_SENTENCES = 5
_PREVIEW_TOKENS = 12
_FEWEST_TIMED = 2000  # tokens; with fewer, a rate would show only the cost of starting


def embed(
    path: Annotated[str, argument("INPUT", shared.TEXT_HELP)],
    output: Annotated[
        Path | None,
        output_option(
            "FILE",
            "An .h5, .jsonl or .npz file; with --pool, also .npy or .parquet; or a folder that "
            "ends in .shards. Without it, a pipe gets JSON Lines and a terminal a preview.",
        ),
    ] = None,
    layers: Annotated[
        str | None,
        option(
            "LAYERS",
            "all, top, average, sum, concat, sentence, an index or a list such as 0,2. By default "
            "all; with --pool, the model's sentence vector if it has one, or else average.",
        ),
    ] = None,
    pool: Annotated[str | None, option("mean|max", "One vector for each sentence.")] = None,
    targets: Annotated[
        Path | None,
        option("FILE", "Words, one on each line: write only their uses' vectors, to an .npz file."),
    ] = None,
    match_case: shared.MatchCase = False,
    split_sentences: shared.SplitSentences = False,
    language: shared.Language = None,
    id_column: Annotated[
        str | None,
        input_option(
            "COLUMN", "The ids' column or field. For FASTA, `header` is the whole header.", "--id"
        ),
    ] = None,
    id_field: Annotated[
        int | None,
        input_option("N", "Take a FASTA id from this field between |s, counting from 0."),
    ] = None,
    overwrite: shared.Overwrite = False,
    *,
    reading: groups.TextReading,
    spec: model_flags.Model,
    runtime: model_flags.Runtime,
    sharding: model_flags.Shards,
) -> None:
    """Write the vectors of every sentence in a file."""
    from polyseme.pipelines.corpus.job import EmbedJob

    language = shared.language_of(language, split_sentences=split_sentences)
    is_stdout = output is None or str(output) == "-"
    if targets is not None and pool:
        raise UsageError("--targets gives a vector for each use, so leave out --pool.")
    if targets is not None and sharding.is_wanted:
        raise UsageError("--targets can't be used with --workers, --scheduler or --resume.")
    if targets is None and match_case:
        raise UsageError("--match-case goes with --targets.")
    if is_stdout and sharding.is_wanted:
        raise UsageError(
            "--workers, --scheduler and --resume keep their shards beside the output, so it "
            "can't be stdout. Add -o out.h5."
        )
    job = EmbedJob(
        path=path,
        reading=replace(reading, id_column=id_column, id_field=id_field),
        spec=replace(spec, layers=cast(Any, shared.parse_layers(layers)), pool=cast(Any, pool)),
        runtime=runtime,
        split_language=language if split_sentences else None,
    )
    try:
        if targets is not None:
            _embed_targets(job, targets, output, match_case, overwrite)
        elif output is None and sys.stdout.isatty():
            _preview(job)
        else:
            _embed_sentences(job, None if is_stdout else output, sharding, overwrite)
    except MemoryError as error:
        error.add_note("--pool, --layers top, --precision int8 or shorter lines need less.")
        raise


@contextmanager
def _with_progress(job: "EmbedJob") -> Iterator["EmbedJob"]:
    with progress_bars() as progress:
        yield replace(job, runtime=replace(job.runtime, progress=progress))


def _embed_sentences(
    job: "EmbedJob", output: Path | None, sharding: "Sharding", overwrite: bool
) -> None:
    from polyseme.data.outputs.jsonl import write_lines
    from polyseme.pipelines.corpus.job import open_stream
    from polyseme.pipelines.corpus.run import write_corpus

    if output is None:
        with _with_progress(job) as job, open_stream(job) as stream:
            write_lines(sys.stdout.buffer, stream, stream.record)
        summary = stream.summary()
    else:
        with _with_progress(job) as job:
            summary = write_corpus(job, output, sharding, overwrite=overwrite, tell=say)
        say(_describe(summary, output))
    if not summary.n_sentences:
        say(f"warning: {'stdin' if job.path == '-' else job.path} has no sentences.")


def _describe(summary: "EmbedSummary", output: Path) -> str:
    sentences, tokens = counted(summary.n_sentences, "sentence"), counted(summary.n_tokens, "token")
    n_new = summary.n_tokens - summary.n_tokens_kept
    if summary.n_tokens_kept and not n_new:
        return f"{output} is complete, with {sentences} ({tokens}). None was left to embed."
    kept = f", {summary.n_tokens_kept:,} from an earlier run" if summary.n_tokens_kept else ""
    rate = f", {n_new / summary.seconds:,.0f} a second" if n_new >= _FEWEST_TIMED else ""
    return f"Wrote {sentences} ({tokens}{kept}{rate}) to {output}."


def _embed_targets(
    job: "EmbedJob", targets: Path, output: Path | None, match_case: bool, overwrite: bool
) -> None:
    from polyseme.analysis.senses.uses import USES, collect_uses
    from polyseme.data.texts.source import Source
    from polyseme.data.texts.word_list import read_word_list
    from polyseme.embedder.passages import load_for
    from polyseme.files import guard_outputs
    from polyseme.pipelines.corpus.job import RecordBuilder
    from polyseme.pipelines.corpus.run import input_files

    if output is None or output.suffix.lower() != ".npz":
        raise UsageError("--targets writes an .npz file. Add -o uses.npz.")
    guard_outputs((output, USES), inputs=[targets, *input_files(job)], overwrite=overwrite)
    words = read_word_list(targets)
    with _with_progress(job) as job, closing(Source(job.path, job.reading)) as source:
        elmo = load_for(source, job.spec, job.runtime)
        # The record has no rows, since the output has uses.
        record = RecordBuilder(source, job.reading).record(elmo.spec)
        uses = collect_uses(
            words,
            source,
            model=elmo,
            layers=record.settings["layers"],
            match_case=match_case,
            split_sentences=job.split_language is not None,
            language=job.split_language or "en",
            progress=job.runtime.progress,
        )
    uses.save(output, overwrite=overwrite, comment=record.to_json().encode())
    n_uses = sum(uses.counts.values())
    say(f"Wrote {counted(n_uses, 'use')} of {counted(len(uses), 'word')} to {output}.")


def _preview(job: "EmbedJob") -> None:
    from polyseme.pipelines.corpus.job import open_stream

    with _with_progress(job) as job, open_stream(job) as stream:
        sentences = list(islice(stream.first(_PREVIEW_SENTENCES), _PREVIEW_SENTENCES))
    for number, (sentence, vectors) in enumerate(sentences):
        more = " ..." if len(sentence.tokens) > _PREVIEW_TOKENS else ""
        text = f"{sentence.id or number}: {' '.join(sentence.tokens[:_PREVIEW_TOKENS])}{more}"
        values = "".join(f" {value:7.3f}" for value in islice(vectors.flat, 6))
        typer.echo(f"{printable(text)}\n    {vectors.shape}{values}{' ...' if values else ''}")
    say("This is a preview of the first sentences. To keep them all, add -o out.h5.")
