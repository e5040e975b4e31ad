"""MkDocs hooks that add the reference made from the code: every flag, and every public name."""

import inspect
from collections.abc import Iterator
from html import escape
from importlib import import_module
from typing import Any

import typer
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

from polyseme.cli.app import app

PACKAGES = [
    "polyseme",
    *(f"polyseme.{name}" for name in ("pipelines", "analysis", "classify", "tasks", "pretrain")),
    "polyseme.nn",
    *(f"polyseme.compat.{name}" for name in ("allennlp", "simple_elmo", "elmoformanylangs")),
]
# Users read the fields of a class that a function returns, and never call its constructor.
RESULT_OPTIONS = {"merge_init_into_class": False, "show_if_no_docstring": True}


def on_files(files: Files, config: MkDocsConfig) -> None:
    pages = {package: f"api/{package}.md" for package in PACKAGES}
    for package, path in pages.items():
        files.append(File.generated(config, path, content="\n\n".join(describe_package(package))))
    entries = [{package.removeprefix("polyseme."): path} for package, path in pages.items()]
    config.nav.append({"API reference": entries})


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    if page.file.src_uri != "reference/commands.md":
        return markdown
    return "\n".join([markdown, "## Flags", *describe_command(typer.main.get_command(app), "")])


def describe_package(name: str) -> Iterator[str]:
    """Its public functions and classes, and then the classes that those functions return."""
    package = import_module(name)
    members = [getattr(package, member) for member in package.__all__]
    functions = list(filter(inspect.isfunction, members))
    classes = list(filter(inspect.isclass, members))
    results = dict.fromkeys(inspect.signature(one).return_annotation for one in functions)
    returned = [one for one in results if is_ours(one) and one not in classes]
    yield f"# {name}\n\n{inspect.getdoc(package)}"
    for title, group in ("Functions", functions), ("Classes", classes), ("Results", returned):
        if group:
            yield f"## {title}"
        for one in group:
            options = RESULT_OPTIONS if one in results else {}
            yield f"::: {one.__module__}.{one.__name__}\n    options: {options}"


def is_ours(value: object) -> bool:
    return inspect.isclass(value) and value.__module__.startswith("polyseme")


def describe_command(command: Any, name: str) -> Iterator[str]:
    if hasattr(command, "commands"):
        for word, member in command.commands.items():
            yield from describe_command(member, f"{name} {word}".strip())
        return
    yield f"\n### {name}\n\n{command.help}\n\n| Argument | Meaning |\n|---|---|"
    for flag in command.params:
        names = [one for one in (*flag.opts, *flag.secondary_opts) if one.startswith("-")]
        usage = escape(f"{', '.join(names)} {flag.metavar or ''}".strip())
        row = f"<code>{usage}</code>", escape(flag.help or "", quote=False)
        yield "| {} | {} |".format(*(cell.replace("|", "&#124;") for cell in row))
