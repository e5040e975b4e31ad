"""`polyseme embed`."""

import sys
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from polyseme.cli import groups
from polyseme.cli import options as shared
from polyseme.cli.options import argument, input_option, option, output_option
from polyseme.cli.terminal import progress_bars, say
from polyseme.errors import UsageError
from polyseme.wording import counted, printable

if TYPE_CHECKING:
    from polyseme.data.outputs import Embedded
    from polyseme.data.source import ReadOptions
    from polyseme.pipelines.embed import Request, Written
    from polyseme.pipelines.settings import ModelSettings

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
            "all, top, average, sum, concat, an index or a list such as 0,2. "
            "By default all, or average with --pool.",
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
    *,
    reading: groups.TextReading,
    settings: groups.Model,
    sharding: groups.Shards,
) -> None:
    """Write the vectors of every sentence in a file."""
    from polyseme.pipelines.corpus import write_corpus
    from polyseme.pipelines.embed import Request, default_layers

    reading = replace(reading, id_column=id_column, id_field=id_field)
    language = shared.language_of(language, split_sentences=split_sentences)
    if targets is not None:
        if pool:
            raise UsageError("--targets gives a vector for each use, so leave out --pool.")
        if sharding.is_wanted:
            raise UsageError("--targets can't be used with --workers, --scheduler or --resume.")
        _embed_targets(
            *(path, targets, output, settings, reading),
            layers=shared.parse_layers("all" if layers is None else layers),
            match_case=match_case,
            split_sentences=split_sentences,
            language=language,
        )
        return
    if match_case:
        raise UsageError("--match-case goes with --targets.")
    request = Request(
        path=path,
        reading=reading,
        settings=settings,
        layers=default_layers(shared.parse_layers(layers), pool),
        pool=pool,
        split_language=language if split_sentences else None,
    )
    if output is not None and str(output) != "-":
        with progress_bars() as progress:
            written = write_corpus(request, output, sharding, progress, say)
        say(_summary(written, output))
        n_sentences = written.n_sentences
    elif sharding.is_wanted:
        raise UsageError(
            "--workers, --scheduler and --resume keep their shards beside the output, so it "
            "can't be stdout. Add -o out.h5."
        )
    else:
        n_sentences = _print(request, is_preview=output is None and sys.stdout.isatty())
    if not n_sentences:
        say(f"warning: {'stdin' if path == '-' else path} has no sentences.")


def _summary(written: "Written", output: Path) -> str:
    sentences, tokens = counted(written.n_sentences, "sentence"), counted(written.n_tokens, "token")
    n_new = written.n_tokens - written.n_tokens_kept
    if written.n_tokens_kept and not n_new:
        return f"{output} is complete, with {sentences} ({tokens}). None was left to embed."
    kept = f", {written.n_tokens_kept:,} from an earlier run" if written.n_tokens_kept else ""
    rate = f", {n_new / written.seconds:,.0f} a second" if n_new >= _FEWEST_TIMED else ""
    return f"Wrote {sentences} ({tokens}{kept}{rate}) to {output}."


def _print(request: "Request", *, is_preview: bool) -> int:
    """Returns the number of sentences."""
    from polyseme.data.outputs import jsonl
    from polyseme.data.source import Source
    from polyseme.pipelines.embed import CorpusRun

    with closing(Source(request.path, request.reading)) as source, progress_bars() as progress:
        elmo = request.settings.load_for(source, progress)
        limit = _PREVIEW_SENTENCES if is_preview else None
        run = CorpusRun(source, elmo, request, limit=limit, progress=progress)
        if is_preview:
            preview = _preview(run)
        else:
            jsonl.write_lines(sys.stdout.buffer, run)
    if is_preview:
        typer.echo(preview)
        say("This is a preview of the first sentences. To keep them all, add -o out.h5.")
    return run.n_sentences


def _embed_targets(
    path: str,
    targets: Path,
    output: Path | None,
    settings: "ModelSettings",
    reading: "ReadOptions",
    **search: Any,
) -> None:
    from polyseme.analysis.uses import collect_uses
    from polyseme.data.source import Source
    from polyseme.data.word_list import read_word_list
    from polyseme.files import check_outputs

    if output is None or output.suffix.lower() != ".npz":
        raise UsageError("--targets writes an .npz file. Add -o uses.npz.")
    check_outputs([output], inputs=[path, targets, *settings.files])
    words = read_word_list(targets)
    with closing(Source(path, reading)) as source, progress_bars() as progress:
        elmo = settings.load_for(source, progress)
        uses = collect_uses(words, source, model=elmo, progress=progress, **search)
    uses.save(output)
    n_uses = sum(uses.counts.values())
    say(f"Wrote {counted(n_uses, 'use')} of {counted(len(uses), 'word')} to {output}.")


def _preview(sentences: Iterable["Embedded"]) -> str:
    lines = []
    for number, (sentence, vectors) in enumerate(sentences):
        more = " ..." if len(sentence.tokens) > _PREVIEW_TOKENS else ""
        text = f"{sentence.id or number}: {' '.join(sentence.tokens[:_PREVIEW_TOKENS])}{more}"
        values = "".join(f" {value:7.3f}" for value in islice(vectors.flat, 6))
        lines += [printable(text), f"    {vectors.shape}{values}{' ...' if values else ''}"]
    return "\n".join(lines)
