"""`help()` explains all of the public API: every argument, every result and every choice."""

import inspect
import re
import sys
import typing
from functools import cached_property
from importlib import import_module

import pytest

PACKAGES = [
    *("", ".analysis", ".classify", ".nn", ".pipelines", ".pretrain", ".tasks"),
    *(".compat.allennlp", ".compat.elmoformanylangs", ".compat.simple_elmo"),
]
PRIVATE_CONSTRUCTORS = {"BiLM", "Embedder", "TaskModel"}  # users get these from functions
KEYWORDS_BY_PROTOCOL = {"set_params"}  # scikit-learn's
OPEN_CHOICES = {"device"}  # "cuda:N" can't be listed


def is_ours(value):
    return (getattr(value, "__module__", None) or "").startswith("polyseme")


def returned_classes(annotation, module):
    if isinstance(annotation, typing.ForwardRef | str):
        name = getattr(annotation, "__forward_arg__", annotation)
        annotation = getattr(sys.modules[module], name, None)
    if inspect.isclass(annotation) and is_ours(annotation):
        yield annotation
    for part in typing.get_args(annotation):
        yield from returned_classes(part, module)


def public_callables(package):
    """Its functions and constructors, and the methods of its classes and of what they return."""
    waiting, seen = [getattr(package, name) for name in package.__all__], set()
    for value in waiting:
        if inspect.isclass(value) and not issubclass(value, BaseException):
            is_private = (
                value.__name__ in PRIVATE_CONSTRUCTORS and ".compat" not in value.__module__
            )
            yield from () if is_private else [value]
    while waiting:
        if not is_ours(value := waiting.pop()) or id(value) in seen:
            continue
        seen.add(id(value))
        if inspect.isfunction(value):
            yield value
            waiting += returned_classes(value.__annotations__.get("return"), value.__module__)
        elif inspect.isclass(value):
            for name in dir(value):
                if not name.startswith("_") or name == "__call__":
                    member = inspect.getattr_static(value, name, None)
                    if not isinstance(member, property | cached_property):
                        waiting.append(inspect.unwrap(getattr(member, "__func__", member)))


def section(doc, title):
    found = re.search(rf"^{title}:\n((?: +.*\n?|\n)*)", doc, re.MULTILINE)
    return found[1] if found else ""


def faults(function):
    doc, signature = inspect.getdoc(function) or "", inspect.signature(function)
    entries = re.findall(r"^    ([*\w, ]+): (.*(?:\n {5,}.*)*)", section(doc, "Args"), re.MULTILINE)
    described = {name.strip("* "): text for names, text in entries for name in names.split(",")}
    parameters = {
        name: one
        for name, one in signature.parameters.items()
        if name not in ("self", "cls") and not name.startswith("_")
    }
    if not doc:
        yield "has no docstring"
    for name, parameter in parameters.items():
        if (
            parameter.kind is parameter.VAR_KEYWORD
            and function.__name__ not in KEYWORDS_BY_PROTOCOL
        ):
            yield f"takes **{name}"
        elif name not in described:
            yield f"doesn't describe {name}"
        elif (
            re.search(r'"[\w-]+"(,|,? or|;) .*?"[\w-]+"', " ".join(described[name].split()))
            and parameter.annotation in (str, str | None)
            and name not in OPEN_CHOICES
        ):
            yield f"lists choices for {name}, which isn't a Literal"
    for name in described.keys() - parameters.keys():
        yield f"describes {name}, which it doesn't take"
    has_result = not inspect.isclass(function) and signature.return_annotation is not None
    if has_result and not (section(doc, "Returns") or section(doc, "Yields")):
        yield "doesn't describe its result"


@pytest.mark.parametrize("package", PACKAGES)
def test_every_public_function_is_explained(package):
    functions = list(public_callables(import_module(f"polyseme{package}")))
    found = [
        f"{one.__module__}.{one.__qualname__} {fault}" for one in functions for fault in faults(one)
    ]
    assert functions
    assert not found, "\n".join(found)


def test_each_kind_of_fault_is_found():
    def careless(path: str, mode: str = "a", **more: int) -> int:
        """Do something.

        Args:
            mode: "a" or "b".
            size: no longer there.
        """

    assert list(faults(careless)) == [
        "doesn't describe path",
        "lists choices for mode, which isn't a Literal",
        "takes **more",
        "describes size, which it doesn't take",
        "doesn't describe its result",
    ]
