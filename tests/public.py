"""Finds polyseme's public interface. Run this file to write it to `public.txt`.

Each fact has a line of its own, so that an addition to the interface only adds lines.
"""

import ast
import dataclasses
import inspect
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import get_args, get_type_hints, is_typeddict

import typer

from polyseme import cli, tasks
from polyseme.compat.allennlp.__main__ import _parser
from polyseme.progress import Progress
from polyseme.tasks.datasets import Reading
from polyseme.tasks.settings import Settings

LISTING = Path(__file__).with_suffix(".txt")
HEADER = """\
# The public interface: see docs/development.md. To write this again: python tests/public.py
# A number is a position. An argument without one is given by keyword.
"""
MODULES = [
    "polyseme",
    *(f"polyseme.{name}" for name in ("analysis", "classify", "nn", "pipelines", "pretrain")),
    "polyseme.tasks",
    *(f"polyseme.compat.{name}" for name in ("allennlp", "elmoformanylangs", "simple_elmo")),
]
KEYWORDS = {tasks.train: (Settings, Reading)}  # where a signature's `**` doesn't say
# DataParallel needs named tuples, whose fields can't start with an underscore.
PRIVATE_FIELDS = {"Inputs": ("characters", "word_ids", "types", "lengths")}
PRIVATE_FIELDS["BiLMOutput"] = ("by_sentence",)
OPERATORS = ("__call__", "__contains__", "__getitem__", "__iter__", "__len__")
REQUIRED = " (required)"


def find_interface():
    """{heading: its lines}."""
    found = {"polyseme.__version__": []}
    for name, value in _named().items():
        if inspect.isclass(value):
            found |= _class(name, value)
        elif callable(value):
            found |= _function(name, value)
        else:
            found[name] = []
    found |= _members("progress(argument)", Progress)
    found |= _commands("polyseme", typer.main.get_command(cli.app))
    found[f"$ {_parser().prog}"] = _older_flags(_parser())
    return found


def as_text(interface):
    blocks = ("\n    ".join([heading, *lines]) for heading, lines in interface.items())
    return "\n".join([HEADER, *blocks, ""])


def from_text(text):
    interface, lines = {}, []
    for line in text.splitlines():
        if line.startswith(" "):
            lines.append(line.strip())
        elif line and not line.startswith("#"):
            lines = interface[line] = []
    return interface


def compare(promised, found):
    """What would break a program that works today, and what is merely new."""

    def lacking(interface, other):
        return [
            (heading, line)
            for heading, lines in interface.items()
            for line in ("", *lines)
            if heading not in other or (line and line not in other[heading])
        ]

    broken = [f"removed or changed: {h} {line}".strip() for h, line in lacking(promised, found)]
    added = []
    for heading, line in lacking(found, promised):
        if heading in promised and line.endswith(REQUIRED):
            broken.append(f"newly needed: {heading} {line}")
        else:
            added.append(f"added: {heading} {line}".strip())
    return broken, added


@cache
def _named():
    modules = map(import_module, MODULES)
    return {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in sorted(m.__all__)}


def _is_ours(value):
    return inspect.isclass(value) and value.__module__.partition(".")[0] == "polyseme"


def _class(name, cls):
    if issubclass(cls, BaseException):
        return {name: [f"subclass of {base.__name__}" for base in cls.__mro__[1:-2]]}
    is_built_by_users = "__init__" in _own_names(cls) and "Make one with" not in (cls.__doc__ or "")
    constructor = _function(name, cls.__init__, skip=1) if is_built_by_users else {}
    return {name: []} | constructor | _members(name, cls)


def _members(name, cls, route=()):
    """A type that has no public name goes by the route to it, so it may be renamed."""
    hidden, positions = PRIVATE_FIELDS.get(cls.__name__, ()), getattr(cls, "_fields", ())
    types = get_type_hints(cls) if positions or dataclasses.is_dataclass(cls) else {}
    attributes, below = [], {}
    for member in sorted(_own_names(cls).difference(hidden)):
        if member.startswith("_") and member not in OPERATORS:
            continue
        value, path = inspect.getattr_static(cls, member, None), f"{name}.{member}"
        if inspect.isfunction(function := getattr(value, "__func__", value)):
            skip = 0 if isinstance(value, staticmethod) else 1
            below |= _function(path, function, skip, (*route, cls))
            continue
        if isinstance(value, property | cached_property):
            getter = value.fget if isinstance(value, property) else value.func
            types[member] = _result(getter)
        place = f"{positions.index(member) + 1} " if member in positions and not hidden else ""
        attributes.append(f"{place}.{member}")
        below |= _reached(path, types.get(member), (*route, cls))
    return ({f"{name}.*": sorted(attributes)} if attributes else {}) | below


@cache
def _own_names(cls):
    """From our source, since scikit-learn, PyTorch and Python add names that vary by version."""
    names = set()
    for base in filter(_is_ours, cls.__mro__):
        tree = _classes_in(base.__module__)[base.__name__]
        for node in tree.body:
            if isinstance(node, ast.FunctionDef):
                names.add(node.name)
            else:
                names |= {name.id for name in _assigned(node, ast.Name)}
        targets = _assigned(tree, ast.Attribute)
        names |= {target.attr for target in targets if ast.unparse(target.value) == "self"}
    return names


@cache
def _classes_in(module):
    tree = ast.parse(inspect.getsource(import_module(module)))
    return {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}


def _assigned(tree, kind):
    return [n for n in ast.walk(tree) if isinstance(n, kind) and isinstance(n.ctx, ast.Store)]


def _function(name, function, skip=0, route=()):
    lines, arguments = [], list(inspect.signature(function).parameters.values())[skip:]
    for place, argument in enumerate(arguments, start=1):
        if argument.kind is argument.VAR_KEYWORD:
            groups = KEYWORDS.get(function) or get_args(argument.annotation)
            lines += [line for group in groups for line in _keywords(group)] or ["**"]
        elif argument.kind is argument.VAR_POSITIONAL:
            lines.append("*")
        elif not argument.name.startswith("_"):
            start = "" if argument.kind is argument.KEYWORD_ONLY else f"{place} "
            end = REQUIRED if argument.default is argument.empty else _default(argument.default)
            lines.append(start + argument.name + end)
    return {f"{name}()": lines} | _reached(f"{name}()", _result(function), route)


def _result(function):
    hint = inspect.signature(function).return_annotation
    return inspect.unwrap(function).__globals__.get(hint) if isinstance(hint, str) else hint


def _keywords(group):
    if is_typeddict(group):
        return [f"{name}=None" for name in get_type_hints(group)]
    return [field.name + _default(field.default) for field in dataclasses.fields(group)]


def _default(value):
    return "=..." if callable(value) or len(repr(value)) > 40 else f"={value!r}"


def _reached(path, hint, route):
    if _is_ours(hint):
        return {} if hint in route or hint in _named().values() else _members(path, hint, route)
    return {k: v for part in get_args(hint) for k, v in _reached(path, part, route).items()}


def _flags_default(value):
    return "" if value is None or value is False else f" (default {_default(value)[1:]})"


def _commands(name, command):
    lines, n_arguments = [], 0
    for flag in command.params:
        many = " ..." if flag.multiple or flag.nargs < 0 else ""
        end = REQUIRED if flag.required else _flags_default(flag.default)
        if flag.param_type_name == "argument":
            lines.append(f"{(n_arguments := n_arguments + 1)} ARGUMENT{many}{end}")
        else:
            value = "" if flag.is_flag else f" VALUE{many}"
            lines += [f"{spelling}{value}{end}" for spelling in flag.opts] + flag.secondary_opts
    found = {f"$ {name}": lines}
    for word, below in sorted(getattr(command, "commands", {}).items()):
        found |= _commands(f"{name} {word}", below)
    return found


def _older_flags(parser):
    lines = []
    for place, flag in enumerate(parser._actions[1:], start=1):  # after --help
        value = "" if flag.nargs == 0 else " VALUE"
        end = _flags_default(flag.default)
        lines += [f"{spelling}{value}{end}" for spelling in flag.option_strings]
        lines += [] if flag.option_strings else [f"{place} ARGUMENT{REQUIRED}"]
    return lines


if __name__ == "__main__":
    interface = find_interface()
    broken, added = compare(from_text(LISTING.read_text(encoding="utf-8")), interface)
    print(*added, *broken, sep="\n")
    print(f"{len(added)} additions, and {len(broken)} changes that break users' programs.")
    LISTING.write_text(as_text(interface), encoding="utf-8")
