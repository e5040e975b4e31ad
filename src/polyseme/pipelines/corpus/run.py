"""From an input file to an output, whole or in shards."""

import os
from collections.abc import Callable
from pathlib import Path

from polyseme.cluster import Sharding
from polyseme.data.formats import folder_files
from polyseme.data.options import ReadOptions, TextFormat
from polyseme.data.outputs import choose_writer
from polyseme.data.outputs.background import write_behind
from polyseme.embedder import ModelSpec, Precision, RuntimeOptions
from polyseme.embedder.layers import Layers, Pool
from polyseme.errors.arguments import check_choice
from polyseme.errors.warnings import collected_warnings
from polyseme.files import StrPath
from polyseme.pipelines.corpus.job import EmbedJob, EmbedSummary, open_stream
from polyseme.progress import OnProgress, ignore_progress
from polyseme.text import TOKENIZERS, TokenizerName


def embed_corpus(
    path: StrPath,
    output: StrPath,
    *,
    layers: Layers | None = None,
    pool: Pool | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    resume: bool = False,
    model: StrPath | None = None,
    options: StrPath | None = None,
    tokenizer: TokenizerName | None = None,
    warm_up: StrPath | None = None,
    precision: Precision = "float32",
    device: str = "cpu",
    threads: int | None = None,
    split_sentences: bool = False,
    language: str = "en",
    format: TextFormat | None = None,
    encoding: str | None = None,
    column: str | int | None = None,
    id_column: str | int | None = None,
    id_field: int | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    quoting: bool | None = None,
    sheet: str | None = None,
    skip_rows: int | None = None,
    paragraphs: bool | None = None,
    progress: OnProgress = ignore_progress,
) -> EmbedSummary:
    """Write the vectors of every sentence in a file, as `polyseme embed PATH -o OUTPUT` does.

    `polyseme.read_vectors` reads the output. A reading option that is None is detected.

    Args:
        path: text, a table, CoNLL-U or FASTA; a folder of such files; or "-" for stdin.
        output: an .h5, .jsonl or .npz file, or a folder that ends in .shards. With `pool`, it may
            also be .npy or .parquet.
        layers: as for `Embedder`. By default "all". With `pool`, the default is "average", or
            "sentence" for the mean pooling of a model that has a sentence map.
        pool: "mean" or "max" gives one vector for each sentence.
        overwrite: allow replacing a file that isn't an earlier output of this function.
        workers: share the work among this many local Dask processes. A script must then make
            this call under `if __name__ == "__main__":`.
        scheduler: the address of a running Dask cluster whose workers do the work.
        resume: go on from an earlier run that had `resume`, `workers` or `scheduler`.
        model: anything that `polyseme.load` takes.
        options: the weights' options file, if it isn't beside them.
        tokenizer: by default the model's own, or "chars" for FASTA.
        warm_up: a file of text, or "auto". Each sentence starts from the state that it leaves.
        precision: "float32", "bfloat16" or "int8". Results are float32 in each case.
        device: "cpu", "cuda" or "cuda:N".
        threads: for each process. By default the CPUs are shared among the processes.
        split_sentences: divide each line or cell into sentences.
        language: the code of the language whose rules `split_sentences` follows.
        format: the input's format.
        encoding: the input's encoding, such as "cp1251".
        column: the texts' column or field, by name or by index from 0.
        id_column: the ids' column or field. For FASTA, "header" takes the whole header.
        id_field: take a FASTA id from this field of the header, counting from 0.
        delimiter: what separates a table's cells, or a FASTA header's fields.
        header: whether a table has a header.
        quoting: whether quotation marks enclose cells.
        sheet: a workbook's sheet. By default the first.
        skip_rows: how many rows to skip at the top, not counting the header.
        paragraphs: join the lines of a text file up to each blank line.
        progress: called as the work goes on.

    Returns:
        The counts `n_sentences`, `n_tokens` and `n_tokens_kept` (from an earlier run), and the
        `seconds` that embedding took.

    Examples:
        >>> embed_corpus("reviews.csv", "reviews.npy", column="text", pool="mean")
    """
    if tokenizer is not None:
        check_choice("For a file, tokenizer", tokenizer, TOKENIZERS)
    reading = ReadOptions.of(locals())
    spec = ModelSpec(
        model=model,
        options=options,
        tokenizer=tokenizer,
        warm_up=warm_up if warm_up is None or warm_up == "auto" else Path(warm_up),
        layers=layers,
        pool=pool,
    )
    job = EmbedJob(
        path=path,
        reading=reading,
        spec=spec,
        runtime=RuntimeOptions(
            precision=precision, device=device, threads=threads, progress=progress
        ),
        split_language=language if split_sentences else None,
    )
    sharding = Sharding(workers=workers, scheduler=scheduler, resume=resume)
    return write_corpus(job, Path(output), sharding, overwrite=overwrite)


def write_corpus(
    job: EmbedJob,
    output: Path,
    sharding: Sharding,
    *,
    overwrite: bool,
    tell: Callable[[str], None] = lambda message: None,
) -> EmbedSummary:
    """`tell` is given remarks on what is being resumed, or could be."""
    is_folder = output.suffix.lower() == ".shards" or (
        sharding.is_wanted and (output.is_dir() or not output.suffix)
    )
    write = None
    if not is_folder:
        is_pooled = job.spec.pool is not None
        write = choose_writer(
            output, pooled=is_pooled, inputs=input_files(job), overwrite=overwrite
        )
    if write is None or sharding.is_wanted:
        from polyseme.pipelines.corpus.sharded import embed_in_shards

        return embed_in_shards(job, output, write, sharding, tell)
    with open_stream(job) as stream:
        write_behind(lambda sentences: write(output, sentences, stream.record), stream)
    return stream.summary()


def input_files(job: EmbedJob) -> list[StrPath | None]:
    with collected_warnings():  # reading the folder gives them again
        texts = folder_files(job.path, job.reading) if os.path.isdir(job.path) else [job.path]
    return [*texts, *job.spec.files]
