"""How a function becomes a command: its groups of flags are spread out, and repeats refused."""

import functools
import inspect
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import typer
from typer.core import TyperCommand

from polyseme.errors import UsageError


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
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a repeated flag that takes one value, where Typer would keep only the last."""
        *_, given = self.make_parser(ctx).parse_args(args=list(args))
        for flag, n_times in Counter(given).items():
            if n_times > 1 and not flag.multiple:
                names = " or ".join(flag.opts + flag.secondary_opts)
                raise UsageError(f"{names} was given {n_times} times. Give it once.")
        return super().parse_args(ctx, args)
