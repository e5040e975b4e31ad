"""Groups of flags that a command takes as one argument, so that each is declared once."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, cast

from polyseme.cli import options as shared
from polyseme.cli.options import option
from polyseme.errors import UsageError

if TYPE_CHECKING:
    from polyseme.data.source import ReadOptions
    from polyseme.data.table import TableOptions
    from polyseme.pipelines.cluster import Sharding
    from polyseme.pipelines.settings import ModelSettings
    from polyseme.tasks.datasets import Reading

    ElmoSettings = ModelSettings


def _model_settings(
    model: shared.Model = None,
    options: shared.Options = None,
    tokenizer: shared.Tokenizer = None,
    pretokenized: shared.Pretokenized = False,
    warm_up: shared.WarmUp = None,
    precision: shared.Precision = "float32",
    device: shared.Device = "cpu",
    threads: shared.Threads = None,
) -> "ModelSettings":
    from polyseme.pipelines.settings import ModelSettings

    if pretokenized and tokenizer not in (None, "whitespace"):
        raise UsageError(f"--pretokenized and --tokenizer {tokenizer} contradict each other.")
    tokenizer = "whitespace" if pretokenized else tokenizer
    return ModelSettings(model, options, tokenizer, precision, device, threads, warm_up)


def _elmo_settings(
    elmo: Annotated[
        str | None, option("MODEL", f"{shared.MODEL_HELP} By default mini; none for no biLM.")
    ] = None,
    options: shared.Options = None,
    tokenizer: shared.Tokenizer = None,
    pretokenized: shared.Pretokenized = False,
    warm_up: shared.WarmUp = None,
    precision: shared.Precision = "float32",
    device: shared.Device = "cpu",
    threads: shared.Threads = None,
) -> "ElmoSettings":
    return _model_settings(*locals().values())


def _task_reading(
    text: Annotated[
        list[str] | None, option("COLUMN", "The text's column or field; twice for entailment.")
    ] = None,
    label: Annotated[str | None, option("COLUMN", "The labels' column or field.")] = None,
    format: Annotated[
        str | None, option("NAME", "conll, trees, jsonl, csv, tsv, xlsx, parquet or text.")
    ] = None,
    sheet: shared.Sheet = None,
    encoding: shared.Encoding = None,
    delimiter: shared.Delimiter = None,
    header: shared.Header = None,
    quoting: shared.Quoting = None,
) -> "Reading":
    return cast("Reading", dict(locals()))


def _read_options(
    column: shared.Column = None,
    format: shared.Format = None,
    encoding: shared.Encoding = None,
    delimiter: shared.Delimiter = None,
    header: shared.Header = None,
    quoting: shared.Quoting = None,
) -> "ReadOptions":
    flags = dict(locals())
    from polyseme.data.source import ReadOptions

    return ReadOptions(**flags)


def _table_options(
    format: Annotated[str | None, option("NAME", "csv, tsv, xlsx, parquet or jsonl.")] = None,
    sheet: shared.Sheet = None,
    decimal: Annotated[str | None, option(".|,", "The decimal mark.")] = None,
    encoding: shared.Encoding = None,
    delimiter: shared.Delimiter = None,
    header: shared.Header = None,
    quoting: shared.Quoting = None,
) -> "TableOptions":
    flags = dict(locals())
    from polyseme.data.table import TableOptions

    return TableOptions(**flags)


def _sharding(
    workers: Annotated[
        int | None, option("N", "Share the work among this many local processes, with Dask.")
    ] = None,
    scheduler: Annotated[
        str | None, option("ADDRESS", "Use the workers of a running Dask cluster.")
    ] = None,
    resume: Annotated[
        bool,
        shared.switch(
            "--resume",
            "Go on from a run that had --resume, --workers or --scheduler, if there was one.",
        ),
    ] = False,
) -> "Sharding":
    from polyseme.pipelines.cluster import Sharding

    return Sharding(workers=workers, scheduler=scheduler, resume=resume)


_GROUPS: dict[str, Callable[..., Any]] = {
    build.__annotations__["return"]: build
    for build in (
        _model_settings,
        _elmo_settings,
        _task_reading,
        _read_options,
        _table_options,
        _sharding,
    )
}


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer a group's flags in place of each argument that has a group's type."""
    own = inspect.signature(command).parameters
    builders = {
        name: _GROUPS[found.annotation]
        for name, found in own.items()
        if isinstance(found.annotation, str)
    }
    flags = {name: inspect.signature(build).parameters for name, build in builders.items()}

    @functools.wraps(command)
    def run(**given: Any) -> None:
        for name, build in builders.items():
            given[name] = build(**{flag: given.pop(flag) for flag in flags[name]})
        command(**given)

    shown = [
        flag for name, found in own.items() for flag in flags.get(name, {name: found}).values()
    ]
    run.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    run.__annotations__ = {flag.name: flag.annotation for flag in shown}
    return run
