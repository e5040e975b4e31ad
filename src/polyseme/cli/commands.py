"""How a function becomes a command: its groups of flags are spread out, and its help sectioned."""

import functools
import inspect
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import typer
from typer.core import TyperArgument, TyperCommand


@dataclass(frozen=True)
class Group:
    """Annotates an argument that `build` makes from flags, which may be in groups themselves."""

    build: Callable[..., Any]


def add_commands(app: typer.Typer, *functions: Callable[..., None]) -> None:
    for function in functions:
        app.command(cls=_Command)(_with_flags(function))


def _with_flags(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same function, taking each group's flags in place of the group."""
    own = inspect.signature(function).parameters
    builders = {
        name: _with_flags(note.build)
        for name, parameter in own.items()
        for note in getattr(parameter.annotation, "__metadata__", ())
        if isinstance(note, Group)
    }
    flags = {name: inspect.signature(build).parameters for name, build in builders.items()}

    @functools.wraps(function)
    def run(**given: Any) -> Any:
        built = {
            name: build(**{flag: given.pop(flag) for flag in flags[name]})
            for name, build in builders.items()
        }
        return function(**given, **built)

    shown = [
        flag.replace(kind=flag.KEYWORD_ONLY)
        for name, parameter in own.items()
        for flag in flags.get(name, {name: parameter}).values()
    ]
    run.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    run.__annotations__ = {flag.name: flag.annotation for flag in shown}
    return run


class _Command(TyperCommand):
    """Typer has sections only through Rich, which would double the time that --help takes."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [str(one.metavar) for one in self.params if isinstance(one, TyperArgument)]
        return [*arguments, "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = defaultdict[str, list[Any]](list)
        for one in self.get_params(ctx):
            if isinstance(one, TyperArgument):
                sections["Arguments"].append((one.metavar, one.help))
            else:
                title = getattr(one, "rich_help_panel", None) or "Options"
                sections[title].append(one.get_help_record(ctx))
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)
