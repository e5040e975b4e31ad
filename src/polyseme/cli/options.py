"""The options of every command that takes a model."""

from typing import Annotated, Any

import typer


def option(metavar: str, help_text: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help_text, show_default=False)


MODEL_HELP = (
    "A weights file, folder, archive, URL, hf:owner/name, or a name from `polyseme models`."
)

Model = Annotated[str | None, option("MODEL", MODEL_HELP, "--model", "-m")]
Options = Annotated[str | None, option("FILE", "The model's options, if not beside its weights.")]
Tokenizer = Annotated[
    str | None, option("NAME", "words, whitespace, chars or zh. By default, the model's own.")
]
WarmUp = Annotated[
    str | None,
    option("FILE|auto", "Start every sentence from the state that this text leaves, not zeros."),
]
Precision = Annotated[str, option("NAME", "float32 (the default), bfloat16 or int8.")]
Device = Annotated[str, option("NAME", "Where to run the model: cpu.")]
Threads = Annotated[int | None, option("N", "By default, one for each CPU that may be used.")]
