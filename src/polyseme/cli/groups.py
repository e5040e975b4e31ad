"""Groups of flags that a command takes as one argument, so that each is declared once."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from polyseme.cli import options as shared
from polyseme.cli.commands import Group
from polyseme.cli.options import INPUT, hardware_option, input_option, model_option, switch
from polyseme.errors import UsageError

if TYPE_CHECKING:
    from polyseme.cluster import Sharding
    from polyseme.data.options import ReadOptions
    from polyseme.pipelines.settings import ModelSettings


def _reading(
    format: Annotated[
        str | None,
        input_option("NAME", "Such as text, csv, tsv, xlsx or jsonl. By default it is detected."),
    ] = None,
    encoding: shared.Encoding = None,
    delimiter: Annotated[
        str | None,
        input_option("CHAR", "What separates cells, or a FASTA header's fields: ; or tab, say."),
    ] = None,
    header: Annotated[
        bool | None, switch("--header/--no-header", "Whether a table has a header.", INPUT)
    ] = None,
    quoting: Annotated[
        bool | None, switch("--quoting/--no-quoting", 'Whether " encloses cells.', INPUT)
    ] = None,
    sheet: Annotated[
        str | None, input_option("NAME", "A workbook's sheet. By default the first.")
    ] = None,
    skip_rows: Annotated[
        int | None,
        input_option(
            "N", "Skip the first N rows, not counting the header. 1 skips a second header."
        ),
    ] = None,
) -> "ReadOptions":
    from polyseme.data.options import ReadOptions

    return ReadOptions(
        format=format,
        encoding=encoding,
        delimiter="\t" if delimiter in ("tab", r"\t") else delimiter,
        header=header,
        quoting=quoting,
        sheet=sheet,
        skip_rows=skip_rows,
    )


Reading = Annotated["ReadOptions", Group(_reading)]


def _text_reading(
    column: Annotated[
        str | None,
        input_option(
            "COLUMN",
            "The text's column or field: a name, or an index from 0.",
            "--column",
            "--text",
        ),
    ] = None,
    paragraphs: Annotated[
        bool | None,
        switch("--paragraphs/--no-paragraphs", "Join lines of text up to each blank line.", INPUT),
    ] = None,
    *,
    rest: Reading,
) -> "ReadOptions":
    return replace(rest, text=() if column is None else (column,), paragraphs=paragraphs)


def _table_reading(
    decimal: Annotated[str | None, input_option(".|,", "The decimal mark.")] = None,
    *,
    rest: Reading,
) -> "ReadOptions":
    return replace(rest, decimal=decimal)


def _task_reading(
    text: Annotated[
        list[str] | None,
        input_option("COLUMN", "The text's column or field; twice for entailment and qa."),
    ] = None,
    target: Annotated[str | None, input_option("COLUMN", "The labels' column or field.")] = None,
    *,
    rest: Reading,
) -> "ReadOptions":
    return replace(rest, text=tuple(text or ()), target=target)


TextReading = Annotated["ReadOptions", Group(_text_reading)]
TableReading = Annotated["ReadOptions", Group(_table_reading)]
TaskReading = Annotated["ReadOptions", Group(_task_reading)]


def _text_flags(reading: TextReading) -> dict[str, Any]:
    given = reading.given()
    return {"column": next(iter(given.pop("text", ())), None), **given}


def _task_flags(reading: TaskReading) -> dict[str, Any]:
    return reading.given()


TextFlags = Annotated[dict[str, Any], Group(_text_flags)]
TaskFlags = Annotated[dict[str, Any], Group(_task_flags)]


def _running(
    options: shared.Options = None,
    tokenizer: shared.Tokenizer = None,
    pretokenized: shared.Pretokenized = False,
    warm_up: Annotated[
        str | None,
        model_option("FILE|auto", "Start each sentence from the state that this text leaves."),
    ] = None,
    precision: Annotated[
        str, hardware_option("NAME", "float32 (the default), or the quicker bfloat16 or int8.")
    ] = "float32",
    device: shared.Device = "cpu",
    threads: shared.Threads = None,
) -> "ModelSettings":
    from polyseme.pipelines.settings import ModelSettings

    if pretokenized and tokenizer not in (None, "whitespace"):
        raise UsageError(f"--pretokenized and --tokenizer {tokenizer} contradict each other.")
    tokenizer = "whitespace" if pretokenized else tokenizer
    return ModelSettings(None, options, tokenizer, precision, device, threads, warm_up)


_Running = Annotated["ModelSettings", Group(_running)]


def _model(model: shared.Model = None, *, rest: _Running) -> "ModelSettings":
    return replace(rest, model=model)


def _elmo(
    elmo: Annotated[
        str | None, model_option("MODEL", f"{shared.MODEL_HELP} By default mini; none for no biLM.")
    ] = None,
    *,
    rest: _Running,
) -> "ModelSettings":
    return replace(rest, model=elmo)


Model = Annotated["ModelSettings", Group(_model)]
Elmo = Annotated["ModelSettings", Group(_elmo)]


def _sharding(
    workers: Annotated[
        int | None, hardware_option("N", "Share the work among this many processes, with Dask.")
    ] = None,
    scheduler: Annotated[
        str | None, hardware_option("ADDRESS", "Use the workers of a running Dask cluster.")
    ] = None,
    resume: Annotated[
        bool,
        switch(
            "--resume",
            "Go on from a run that had --resume, --workers or --scheduler, if there was one.",
        ),
    ] = False,
) -> "Sharding":
    from polyseme.cluster import Sharding

    return Sharding(workers=workers, scheduler=scheduler, resume=resume)


Shards = Annotated["Sharding", Group(_sharding)]
