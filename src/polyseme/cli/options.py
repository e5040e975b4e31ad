"""The options that several commands share."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from polyseme.defaults import DEFAULT_MODEL
from polyseme.errors import UsageError
from polyseme.errors.warnings import warn


def argument(metavar: str, help_text: str) -> Any:
    return typer.Argument(metavar=metavar, help=help_text)


def option(
    metavar: str | None, help_text: str, *flags: str, section: str | None = None, **more: Any
) -> Any:
    return typer.Option(
        *flags, metavar=metavar, help=help_text, show_default=False, rich_help_panel=section, **more
    )


def switch(flag: str, help_text: str, section: str | None = None) -> Any:
    return option(None, help_text, flag, section=section)


def output_option(metavar: str, help_text: str) -> Any:
    return option(metavar, help_text, "--output", "-o")


# The sections of a command's help.
INPUT, MODEL, HARDWARE = "Reading the input", "The biLM", "Hardware"
LIMITS, TUNING = "Stopping and resuming", "Tuning"
input_option = partial(option, section=INPUT)
model_option = partial(option, section=MODEL)
hardware_option = partial(option, section=HARDWARE)
limit_option = partial(option, section=LIMITS)
tuning_option = partial(option, section=TUNING)


def parse_layers(text: str | None) -> str | int | list[int] | None:
    if text is None or not re.fullmatch(r"(\s*-?[0-9]+\s*(,|$))+", text):
        return text
    indices = [int(index) for index in re.findall(r"-?[0-9]+", text)]
    return indices if "," in text else indices[0]


def _check_language(code: str | None) -> str | None:
    if code is not None and not re.fullmatch("[a-z]{2,3}", code):
        raise UsageError(f"--language takes a code such as en, de or zh; got {code!r}.")
    return code


def language_of(code: str | None, *, split_sentences: bool) -> str:
    if code is not None and not split_sentences:
        warn("--language only tells --split-sentences how to split. --model chooses the model.")
    return code or "en"


AsJson = Annotated[bool, switch("--json", "Print JSON.")]
Report = Annotated[Path | None, option("FILE", "Also write a report, as one HTML file.")]
Overwrite = Annotated[
    bool, switch("--overwrite", "Replace a file even if it is no earlier output of this command.")
]
MatchCase = Annotated[bool, switch("--match-case", "Tell Bank from bank.")]

# For commands that run a model.
MODEL_HELP = (
    "A weights file, folder, archive, URL, hf:owner/name, or a name from `polyseme models`."
)
Model = Annotated[
    str | None, model_option("MODEL", f"{MODEL_HELP} By default {DEFAULT_MODEL}.", "--model", "-m")
]
Options = Annotated[
    str | None, model_option("FILE", "The model's options, if not beside its weights.")
]
Tokenizer = Annotated[
    str | None, model_option("NAME", "words, whitespace, chars or zh. By default the model's own.")
]
Pretokenized = Annotated[
    bool, switch("--pretokenized", "The text has spaces between its tokens.", MODEL)
]
Device = Annotated[str, hardware_option("NAME", "cpu (the default), cuda or cuda:N.")]
Threads = Annotated[
    int | None, hardware_option("N", "By default one for each CPU that may be used.")
]

# For commands that read text.
TEXT_HELP = (
    "Text, a table (CSV, TSV, xlsx, Parquet, JSON Lines), CoNLL-U or FASTA; a folder of such "
    "files; or - for stdin. Text may be compressed."
)
SplitSentences = Annotated[
    bool, switch("--split-sentences", "Split each line or cell into sentences.", INPUT)
]
Language = Annotated[
    str | None,
    input_option("CODE", "Whose rules split sentences. By default en.", callback=_check_language),
]
Encoding = Annotated[str | None, input_option("NAME", "Such as cp1251. By default it is detected.")]

# For commands that train.
RunFolder = Annotated[Path, output_option("DIR", "The run's folder.")]
MaxMinutes = Annotated[float | None, limit_option("N", "End after this many minutes in all.")]
Epochs = Annotated[float | None, limit_option("N", "End after this many passes over the data.")]
MaxSteps = Annotated[int | None, limit_option("N", "End after this many steps.")]
Resume = Annotated[bool, switch("--resume", "Go on from the folder's checkpoint.", LIMITS)]
LearningRate = Annotated[float | None, tuning_option("RATE", "The rate at its highest.")]
