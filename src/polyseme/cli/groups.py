"""The flags that say how to read a file, which a command takes as one argument."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from polyseme.cli import options as shared
from polyseme.cli.commands import Group
from polyseme.cli.options import INPUT, input_option, switch

if TYPE_CHECKING:
    from polyseme.data.options import ReadOptions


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
        input_option(
            "COLUMN",
            "The text's column or field; twice for entailment and qa.",
            "--text",
            "--column",
        ),
    ] = None,
    target: Annotated[str | None, input_option("COLUMN", "The labels' column or field.")] = None,
    *,
    rest: Reading,
) -> "ReadOptions":
    return replace(rest, text=tuple(text or ()), target=target)


TextReading = Annotated["ReadOptions", Group(_text_reading)]
TableReading = Annotated["ReadOptions", Group(_table_reading)]
TaskReading = Annotated["ReadOptions", Group(_task_reading)]
