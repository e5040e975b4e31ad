"""From an input file to an output, in one piece or in shards."""

import os
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from polyseme.cluster import Sharding
from polyseme.data.outputs import choose_writer
from polyseme.data.outputs.background import write_behind
from polyseme.data.source import ReadOptions, Source
from polyseme.embedder.layers import Layers
from polyseme.errors.arguments import check_choice
from polyseme.files import StrPath, check_outputs
from polyseme.pipelines.embed import CorpusRun, Request, Written, default_layers
from polyseme.pipelines.settings import ModelSettings
from polyseme.progress import OnProgress, ignore_progress
from polyseme.text import TOKENIZERS


def embed_corpus(
    path: StrPath,
    output: StrPath,
    *,
    layers: Layers | None = None,
    pool: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    resume: bool = False,
    model: StrPath | None = None,
    options: StrPath | None = None,
    tokenizer: str | None = None,
    warm_up: StrPath | None = None,
    precision: str = "float32",
    device: str = "cpu",
    threads: int | None = None,
    split_sentences: bool = False,
    language: str = "en",
    format: str | None = None,
    encoding: str | None = None,
    column: str | int | None = None,
    id_column: str | int | None = None,
    id_field: int | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    quoting: bool | None = None,
    progress: OnProgress = ignore_progress,
) -> Written:
    """Do what `polyseme embed PATH -o OUTPUT` does, with an argument for each flag.

    `polyseme.read_vectors` reads the output. With `workers`, a script must make this call under
    `if __name__ == "__main__":`.
    """
    if tokenizer is not None:
        check_choice("For a file, tokenizer", tokenizer, TOKENIZERS)
    warm_up = None if warm_up is None else os.fspath(warm_up)
    reading = ReadOptions(
        format=format,
        encoding=encoding,
        column=None if column is None else str(column),
        id_column=None if id_column is None else str(id_column),
        id_field=id_field,
        delimiter=delimiter,
        header=header,
        quoting=quoting,
    )
    request = Request(
        path=path,
        reading=reading,
        settings=ModelSettings(model, options, tokenizer, precision, device, threads, warm_up),
        layers=default_layers(layers, pool),
        pool=pool,
        split_language=language if split_sentences else None,
    )
    sharding = Sharding(workers=workers, scheduler=scheduler, resume=resume)
    return write_corpus(request, Path(output), sharding, progress)


def write_corpus(
    request: Request,
    output: Path,
    sharding: Sharding,
    progress: OnProgress,
    tell: Callable[[str], None] = lambda message: None,
) -> Written:
    """`tell` is given remarks on what is being resumed, or could be."""
    is_folder = output.suffix.lower() == ".shards" or (
        sharding.is_wanted and (output.is_dir() or not output.suffix)
    )
    write = None
    if not is_folder:
        write = choose_writer(output, pooled=bool(request.pool), source=request.path)
        check_outputs([output], inputs=request.settings.files)
    if write is None or sharding.is_wanted:
        from polyseme.pipelines.sharded import embed_in_shards

        return embed_in_shards(request, output, write, sharding, progress, tell)
    with closing(Source(request.path, request.reading)) as source:
        elmo = request.settings.load_for(source, progress)
        started = time.perf_counter()
        run = CorpusRun(source, elmo, request, progress=progress)
        write_behind(partial(write, output), run)
    return Written(run.n_sentences, run.n_tokens, 0, time.perf_counter() - started)
