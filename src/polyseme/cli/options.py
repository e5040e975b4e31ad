"""The options that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from polyseme.errors import UsageError


def option(metavar: str, help_text: str, *flags: str, **more: Any) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help_text, show_default=False, **more)


def switch(flag: str, help_text: str) -> Any:
    return typer.Option(flag, help=help_text, show_default=False)


def parse_layers(text: str | None) -> str | int | list[int] | None:
    if text is None or not re.fullmatch(r"(\s*-?[0-9]+\s*(,|$))+", text):
        return text
    indices = [int(index) for index in re.findall(r"-?[0-9]+", text)]
    return indices if "," in text else indices[0]


def _check_language(code: str | None) -> str | None:
    if code is not None and not re.fullmatch("[a-z]{2,3}", code):
        raise UsageError(f"--language takes a code such as en, de or zh; got {code!r}.")
    return code


def _read_delimiter(text: str | None) -> str | None:
    return "\t" if text in ("tab", r"\t") else text


AsJson = Annotated[bool, switch("--json", "Print JSON.")]
Report = Annotated[Path | None, option("FILE", "Also write a report, as one HTML file.")]

# For every command that runs a model.
MODEL_HELP = (
    "A weights file, folder, archive, URL, hf:owner/name, or a name from `polyseme models`."
)

Model = Annotated[str | None, option("MODEL", f"{MODEL_HELP} By default mini.", "--model", "-m")]
Options = Annotated[str | None, option("FILE", "The model's options, if not beside its weights.")]
Tokenizer = Annotated[
    str | None, option("NAME", "words, whitespace, chars or zh. By default, the model's own.")
]
WarmUp = Annotated[
    str | None,
    option("FILE|auto", "Start every sentence from the state that this text leaves, not zeros."),
]
Precision = Annotated[str, option("NAME", "float32 (the default), bfloat16 or int8.")]
Device = Annotated[str, option("NAME", "cpu (the default), cuda or cuda:N.")]
Threads = Annotated[int | None, option("N", "By default, one for each CPU that may be used.")]

# For every command that reads text.
SplitSentences = Annotated[
    bool, switch("--split-sentences", "Split each line or cell into sentences.")
]
Language = Annotated[
    str | None, option("CODE", "Whose rules to split by. By default en.", callback=_check_language)
]
MatchCase = Annotated[bool, switch("--match-case", "Tell Bank from bank.")]
Pretokenized = Annotated[bool, switch("--pretokenized", "The text has spaces between its tokens.")]
Column = Annotated[
    str | None, option("COLUMN", "The text's column or field: a name, or an index from 0.")
]
Format = Annotated[
    str | None, option("NAME", "text, jsonl, csv, tsv, conllu or fasta.", "--format")
]
Encoding = Annotated[str | None, option("NAME", "The input's encoding, such as cp1251.")]
Delimiter = Annotated[
    str | None, option("CHAR", "What separates cells: ; or tab, say.", callback=_read_delimiter)
]
Sheet = Annotated[str | None, option("NAME", "A workbook's sheet. By default the first.")]
Header = Annotated[bool | None, switch("--header/--no-header", "Whether a table has a header.")]
Quoting = Annotated[bool | None, switch("--quoting/--no-quoting", 'Whether " encloses cells.')]
